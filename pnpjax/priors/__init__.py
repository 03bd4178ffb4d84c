"""Priors: regularizers, constraints, and denoisers that stand in for a proximal map."""

from pnpjax.priors.analysis import Analysis
from pnpjax.priors.complex_parts import ComplexParts
from pnpjax.priors.constraints import Box, Constrained, NonNegative
from pnpjax.priors.cycled import Cycled
from pnpjax.priors.potts import Potts
from pnpjax.priors.qggmrf import QGGMRF
from pnpjax.priors.regularizers import L0, L1, TV, GroupL0, GroupL1, Huber, Smoothness, Wavelet
from pnpjax.priors.slicewise import Slicewise
from pnpjax.prox.term import Denoiser, PlugAndPlay, Prior, Term, as_term

__all__ = [
    "L0",
    "L1",
    "QGGMRF",
    "TV",
    "Analysis",
    "Box",
    "ComplexParts",
    "Constrained",
    "Cycled",
    "Denoiser",
    "GroupL0",
    "GroupL1",
    "Huber",
    "NonNegative",
    "PlugAndPlay",
    "Potts",
    "Prior",
    "Slicewise",
    "Smoothness",
    "Term",
    "Wavelet",
    "as_term",
]
