"""Unrolled networks: solver steps with learned parameters."""

from pnpjax.unrolled.block_sensing import BlockSensing
from pnpjax.unrolled.ista_net import ISTANet
from pnpjax.unrolled.learned import Unrolled
from pnpjax.unrolled.lista import LISTA
from pnpjax.unrolled.lista_coupled import ALISTA, LISTACP, analytic_dual
from pnpjax.unrolled.rcild import RCILD
from pnpjax.unrolled.star import STAR, star
from pnpjax.unrolled.star_net import STARNet
from pnpjax.unrolled.star_released import ReleasedSTARNet

__all__ = [
    "ALISTA",
    "LISTA",
    "LISTACP",
    "RCILD",
    "STAR",
    "BlockSensing",
    "ISTANet",
    "ReleasedSTARNet",
    "STARNet",
    "Unrolled",
    "analytic_dual",
    "star",
]
