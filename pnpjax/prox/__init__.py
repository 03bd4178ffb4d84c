"""Proximal maps: `f(v, t)` returns argmin ½‖x − v‖² + t·g(x), with no hidden factor."""

from pnpjax.prox.singular import svt, tensor_svt
from pnpjax.prox.smoothing import smoothness, wavelet_l1
from pnpjax.prox.sparsity import box, group_l0, group_l1, huber, l0, l1, nonnegative, weighted_l1
from pnpjax.prox.total_variation import tv

__all__ = [
    "box",
    "group_l0",
    "group_l1",
    "huber",
    "l0",
    "l1",
    "nonnegative",
    "smoothness",
    "svt",
    "tensor_svt",
    "tv",
    "wavelet_l1",
    "weighted_l1",
]
