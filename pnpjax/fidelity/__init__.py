"""Data terms: how well an estimate explains the measurements."""

from pnpjax.fidelity.base import DataTerm
from pnpjax.fidelity.least_squares import LeastSquares
from pnpjax.fidelity.nonlinear import NonlinearLeastSquares
from pnpjax.fidelity.poisson import Poisson
from pnpjax.fidelity.robust import HuberLoss, LeastAbsolute

__all__ = [
    "DataTerm",
    "HuberLoss",
    "LeastAbsolute",
    "LeastSquares",
    "NonlinearLeastSquares",
    "Poisson",
]
