"""Linear deconvolution, and rules that choose its weight from the data.

`y` is an image, (H, W) or (H, W, C), or with `spatial_dims=3` a volume, (H, W, D) or (H, W, D, C).
`psf` has one axis per spatial axis, and a last axis of length C if each channel has its own. It is
used as given, with its origin at `shape // 2`.
"""

from pnpjax.deconvolution.boundary import padded_tikhonov, tikhonov, tikhonov_beyond_frame
from pnpjax.deconvolution.filters import inverse_filter, tikhonov_filter, wiener_filter
from pnpjax.deconvolution.noise_model import Estimate, estimate
from pnpjax.deconvolution.power import Spectrum, spectrum
from pnpjax.deconvolution.rules import (
    LAM_BOUNDS,
    RULES,
    choose_lam,
    gcv,
    l_curve_curvature,
    negative_log_likelihood,
)
from pnpjax.deconvolution.self_regularization import (
    SelfRegularization,
    self_regularize,
    self_regularize_spatial,
)

__all__ = [
    "LAM_BOUNDS",
    "RULES",
    "Estimate",
    "SelfRegularization",
    "Spectrum",
    "choose_lam",
    "estimate",
    "gcv",
    "inverse_filter",
    "l_curve_curvature",
    "negative_log_likelihood",
    "padded_tikhonov",
    "self_regularize",
    "self_regularize_spatial",
    "spectrum",
    "tikhonov",
    "tikhonov_beyond_frame",
    "tikhonov_filter",
    "wiener_filter",
]
