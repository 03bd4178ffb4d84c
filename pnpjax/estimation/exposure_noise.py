"""The noise of a coded exposure, y = Σ_b mask_b ⊙ x_b + noise."""

import math

import numpy as np
from jaxtyping import Float

from pnpjax.estimation.scattered_noise import estimate_white_variance

_MIN_DARK_PIXELS, _MIN_BOUNDING_PIXELS = 16, 4
_PIXELS_PER_FRAME, _SAMPLE_COUNT = 6, 2**14  # in a window, and in all windows


def estimate_exposure_noise(
    y: Float[np.ndarray, "h w"], mask: Float[np.ndarray, "h w frames"]
) -> float:
    """Return the noise's standard deviation, from the pixels that are never exposed if any.

    If they are few, they only bound the estimate from windows, which is too high under fast motion.
    """
    dark = y[~mask.any(axis=2)]
    if len(dark) >= _MIN_DARK_PIXELS:
        return float(np.std(dark))
    level = _estimate_from_windows(y, mask)
    if len(dark) < _MIN_BOUNDING_PIXELS:
        return level
    # The factor approximates the 99% confidence limit of a standard deviation.
    return min(level, float(np.std(dark, ddof=1)) * (1 + 12 / (len(dark) - 1)))


def _estimate_from_windows(
    y: Float[np.ndarray, "h w"], mask: Float[np.ndarray, "h w frames"]
) -> float:
    """The noise in windows of `y`, in a basis where a coded texture is uncorrelated."""
    frame_count = mask.shape[2]
    side = min(max(math.isqrt(_PIXELS_PER_FRAME * frame_count) + 1, 6), *y.shape)
    stride = max(side // 2, math.isqrt(y.size * side**2 // _SAMPLE_COUNT))
    values, planes = (
        np.lib.stride_tricks.sliding_window_view(a, (side, side), (0, 1))[::stride, ::stride]
        for a in (y, mask)
    )
    is_used = np.ptp(values, axis=(2, 3)) > 0  # clipped areas have no noise
    if side**2 < 2 * frame_count or not is_used.any():
        return 0.0
    planes = planes[is_used].reshape(-1, frame_count, side**2).astype(float)
    positions = np.add.outer(1j * np.arange(side), np.arange(side)).ravel()
    texture = 1e4 - abs(positions[:, None] - positions)  # the constant models each frame's mean
    exposure = planes.sum(axis=1, keepdims=True)
    variances, bases = np.linalg.eigh(texture * (planes.mT @ planes + exposure.mT @ exposure))
    mixed = bases.mT @ values[is_used].reshape(-1, side**2, 1)
    return estimate_white_variance(mixed[:, :-frame_count], variances[:, :-frame_count]) ** 0.5
