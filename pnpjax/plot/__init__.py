"""Figures. Each function returns a matplotlib `Figure`, and `save` writes it."""

from pnpjax.plot.anomalies import detection
from pnpjax.plot.cubes import bands, spectra
from pnpjax.plot.figures import save
from pnpjax.plot.histories import convergence, tuning
from pnpjax.plot.restoration import compare
from pnpjax.plot.rules import gcv_curve, l_curve

__all__ = [
    "bands",
    "compare",
    "convergence",
    "detection",
    "gcv_curve",
    "l_curve",
    "save",
    "spectra",
    "tuning",
]
