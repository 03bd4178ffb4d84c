"""Denoising without a noise level, by a network that was trained on many kinds of noise."""

from typing import Any

import numpy as np
from jaxtyping import Float

from pnpjax._arrays import get_namespace

_BLOCK_SIZE = 4
_GEOMETRIC_MEAN_OF_ABS_NORMAL = 0.5298


def estimate_scale(y: Float[Any, "h w *c"]) -> Any:
    """The `sigma` at which the `"blind"` network is called on the NumPy or JAX image `y`.

    It is the geometric mean of the non-zero diagonal Haar details of level 2, and equals σ on white
    noise alone. It only sets the network's units: training perturbed it, and the noise may be of
    any kind, or absent.

    >>> round(float(estimate_scale(np.random.default_rng(0).normal(0, 3, (256, 256)))))
    3
    """
    xp = get_namespace(y)
    image = xp.atleast_3d(y)
    padding = [(0, max(_BLOCK_SIZE - side, 0)) for side in image.shape[:2]]
    image = xp.pad(image, [*padding, (0, 0)], "reflect") if np.any(padding) else image
    details = image
    for _ in range(2):
        a, b, c, d = (details[k::_BLOCK_SIZE][: len(details) // _BLOCK_SIZE] for k in range(4))
        details = (a + b - c - d).swapaxes(0, 1) / 2
    is_valid = abs(details) > 1e-6 * abs(image).max()
    log_sum = xp.log(xp.where(is_valid, abs(details), 1)).sum()
    log_mean = log_sum / xp.maximum(is_valid.sum(dtype=image.dtype), 1)
    return is_valid.any() * xp.exp(log_mean) / _GEOMETRIC_MEAN_OF_ABS_NORMAL
