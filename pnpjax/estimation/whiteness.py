"""A test for white Gaussian noise of one level, on the DCT of 8×8 patches."""

import math
from typing import Literal

import numpy as np
from jaxtyping import Float

from pnpjax.linalg.cosines import build_dct_matrix

Image = Float[np.ndarray, "h w c"]
NoiseClass = Literal["white", "uneven", "correlated"]

_PATCH_SIZE = 8
_MIN_PATCH_COUNT, _MAX_PATCH_COUNT = 32, 2048
_MAX_FLAT_SLOPE = 0.25  # the log ratio of a flat patch's energy at middle and high frequencies
_MIN_FLAT_FRACTION = 0.2
# The statistics of white noise alone, and the tolerances, which grow with the texture.
_WHITE_FLAT_FRACTION, _WHITE_DEVIATION, _WHITE_LOWER_SPREAD = 0.76, 0.23, 0.44
_DEVIATION_TOLERANCE, _TEXTURE_TOLERANCE, _SPREAD_TOLERANCE = 0.025, 0.17, 0.11
_MAX_TOTAL_DEVIATION = 0.75  # unlike the quantiles, it reveals sparse impulses
_MAX_CHANNEL_CORRELATION = 0.25


def classify_noise(image: Image) -> NoiseClass:
    """The class of what dominates the high frequencies of `image`.

    It is `"correlated"`, which includes texture without noise, if few patches have a flat
    spectrum. It is `"white"` if the flat patches have one energy, no patch has much less, and the
    channels are independent. Otherwise it is `"uneven"`.

    >>> noise = np.random.default_rng(0).standard_normal((128, 128, 1))
    >>> classify_noise(noise), classify_noise(noise * (1 + np.tri(128)[..., None]))
    ('white', 'uneven')
    >>> classify_noise(noise.cumsum(0).cumsum(1))
    'correlated'
    """
    if min(image.shape[:2]) < _PATCH_SIZE:
        return "uneven"
    # An odd stride does not lock on to the blocks of JPEG.
    stride = max(3, math.isqrt(image.shape[0] * image.shape[1] // _MAX_PATCH_COUNT) | 1)
    views = np.lib.stride_tricks.sliding_window_view(image, (_PATCH_SIZE, _PATCH_SIZE), (0, 1))
    patches = views[::stride, ::stride].reshape(-1, image.shape[2], _PATCH_SIZE**2)
    patches = patches - patches[..., :1]
    patches = patches[patches.any(axis=2).all(axis=1)]
    if len(patches) < _MIN_PATCH_COUNT:
        return "uneven"
    patches = np.float32(patches / abs(patches).max(axis=(0, 2), keepdims=True))
    basis = np.float32(build_dct_matrix(_PATCH_SIZE).T)
    coefficients = patches.reshape(-1, _PATCH_SIZE**2) @ np.kron(basis, basis)
    frequency = np.add.outer(np.arange(_PATCH_SIZE), np.arange(_PATCH_SIZE)).ravel()
    high, middle = (
        coefficients[:, band].reshape(*patches.shape[:2], -1)
        for band in (frequency >= 8, (frequency >= 4) & (frequency < 8))
    )
    energy = np.log(np.mean(high**2, axis=2) + 1e-30)
    is_flat = np.log(np.mean(middle**2, axis=2) + 1e-30) - energy < _MAX_FLAT_SLOPE
    if is_flat.mean() < _MIN_FLAT_FRACTION:
        return "correlated"
    if not is_flat.any(axis=0).all():
        return "uneven"
    texture = max(_WHITE_FLAT_FRACTION - is_flat.mean(), 0)
    max_deviation = _WHITE_DEVIATION + _DEVIATION_TOLERANCE + _TEXTURE_TOLERANCE * texture
    lower_spread = np.diff(np.quantile(energy, [0.03, 0.35], axis=0), axis=0).mean()
    ranges = [np.quantile(e[f], [0.05, 0.8]) for e, f in zip(energy.T, is_flat.T, strict=True)]
    is_white = (
        np.diff(ranges).mean() / 2.486 < max_deviation  # that range of a normal distribution
        and energy.std(axis=0, where=is_flat).mean() < _MAX_TOTAL_DEVIATION
        and lower_spread < _WHITE_LOWER_SPREAD + _SPREAD_TOLERANCE
        and _compute_channel_correlation(high[is_flat[:, 0]]) < _MAX_CHANNEL_CORRELATION
    )
    return "white" if is_white else "uneven"


def _compute_channel_correlation(coefficients: Float[np.ndarray, "patches c k"]) -> float:
    """The mean magnitude of the correlation between adjacent channels."""
    if coefficients.shape[1] == 1:
        return 0.0
    values = coefficients / np.sqrt(np.sum(coefficients**2, axis=(0, 2), keepdims=True) + 1e-30)
    return float(abs(np.sum(values[:, 1:] * values[:, :-1], axis=(0, 2))).mean())
