"""The filters that turn a fine grid into a coarser one."""

import numpy as np
from jaxtyping import Float

KERNELS = ("bicubic", "box", "point")


def compute_taps(kernel: str, factor: int) -> Float[np.ndarray, " n"]:
    """Weights that sum to 1, symmetric about the center of a run of `factor` pixels.

    The cubic is that of Keys (1981), widened by `factor`, as in MATLAB's and Pillow's resizing.

    >>> (32 * compute_taps("bicubic", 2)).round(2).tolist()
    [-0.38, -1.12, 3.62, 13.88, 13.88, 3.62, -1.12, -0.38]
    """
    if kernel == "box":
        return np.full(factor, 1 / factor)
    if kernel == "point":
        return np.full(2 - factor % 2, 1 / (2 - factor % 2))
    count = 4 * factor + factor % 2
    t = np.abs(np.arange(count) - (count - 1) / 2) / factor
    weights = np.where(t <= 1, (1.5 * t - 2.5) * t**2 + 1, ((2.5 - 0.5 * t) * t - 4) * t + 2)
    return weights / weights.sum()
