"""Hot pixels, dead pixels and dead lines, which are narrower than the PSF allows."""

from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Bool, Float

from pnpjax.denoisers.impulses import (
    compute_local_range,
    compute_neighbor_bounds,
    filter_median,
    find_impulses,
)
from pnpjax.denoisers.noise_model import NoiseModel
from pnpjax.estimation.sampling import crop_center

_THRESHOLD = 6.0  # standard deviations
_SHARPNESS_MARGIN = 2.0  # scenes sharper than a point source, such as gratings, need it
_MIN_SHARPNESS = 0.2
_MAX_SHARPNESS = 1e6
_IMPULSE_WINDOW_SIZE = 192
_MIN_IMPULSE_FRACTION, _MAX_CHANCE_COUNT = 0.001, 3
_MIN_SHARED_FRACTION = 0.1
_IMPULSE_CONTRAST = 3.0  # to the distance from the lowest neighbor to the median
_MIN_ISOLATED_RATIO = 0.15


def find_outliers(
    y: Float[ArrayLike, "h w *c"], noise: NoiseModel, psf: ArrayLike | None = None
) -> Bool[np.ndarray, "h w *c"]:
    """The mask of the values of `y` that neither the noise nor a blurred scene explains.

    A value is an outlier if it differs from a rank filter of its neighbors by more than
    6 σ + s · r. Here r is the local range of the filtered image, and s is twice the largest such
    ratio in the image of a point or a line, so stars are kept.

    Args:
        y: The image.
        noise: Its noise model.
        psf: The blur. Without one, an isolated pixel may belong to the scene, and is an outlier
            only in salt-and-pepper noise, or if `noise.outlier_fraction` is positive.

    >>> y = np.zeros((16, 16))
    >>> y[2:7, 2:7] = y[12, 12] = 1
    >>> np.argwhere(find_outliers(y, NoiseModel(0.01), np.ones((5, 5)))).tolist()
    [[12, 12]]
    """
    image = np.asarray(y, np.result_type(np.asarray(y), np.float32))

    def exceeds_threshold(filtered: np.ndarray, threshold: float, sharpness: float) -> np.ndarray:
        deviation = abs(image - filtered)
        if np.all(deviation <= threshold * np.minimum(noise.dark_sigma, noise.sigma)):
            return np.zeros(image.shape, bool)
        # The larger of the two keeps the skewed tail of low counts, and dips in bright areas.
        sigma = (
            noise.compute_sigma(np.maximum(image, filtered)) if np.any(noise.gain) else noise.sigma
        )
        return deviation > threshold * sigma + sharpness * compute_local_range(filtered, 3)

    is_outlier = np.zeros(image.shape, bool)
    if has_impulse_noise(np.atleast_3d(image)):
        is_outlier = find_impulses(image)
        # A value that many impulses share identifies the others at a lower contrast.
        values, counts = np.unique(image[is_outlier], return_counts=True)
        is_shared = np.isin(image, values[counts > _MIN_SHARED_FRACTION * counts.sum()])
        is_outlier |= is_shared & exceeds_threshold(filter_median(image), _THRESHOLD / 2, 0)
    if psf is None:
        if np.any(has_outliers := np.asarray(noise.outlier_fraction) > 0):
            is_outlier |= has_outliers & exceeds_threshold(_clip_to_neighbors(image), _THRESHOLD, 1)
        return is_outlier
    responses = _build_responses(np.asarray(psf, np.float32))
    for apply_filter, images in [
        (_clip_to_neighbors, responses[..., :1]),
        (filter_median, responses),
    ]:
        filtered = apply_filter(images)
        contrast = np.maximum(filtered.max((0, 1)), 1 / _MAX_SHARPNESS)
        sharpness = _SHARPNESS_MARGIN * (abs(images - filtered).max((0, 1)) / contrast).max()
        if sharpness < _MAX_SHARPNESS / 100:
            is_outlier |= exceeds_threshold(
                apply_filter(image), _THRESHOLD, max(sharpness, _MIN_SHARPNESS)
            )
    return is_outlier


def has_impulse_noise(image: Float[np.ndarray, "h w c"]) -> bool:
    """Whether many pixels lie far below all their neighbors, as in salt-and-pepper noise.

    Bright pixels are no evidence, since sparse counts and star fields have them too. Pixels
    beside a NaN are not tested.

    >>> y = np.random.default_rng(0).normal(1, 0.05, (64, 64, 1))
    >>> has_impulse_noise(y), has_impulse_noise(y * (np.arange(4096) % 53 > 0).reshape(y.shape))
    (False, True)
    """
    window = crop_center(image, _IMPULSE_WINDOW_SIZE)
    if min(window.shape[:2]) < 16:
        return False
    (low, high), median = compute_neighbor_bounds(window), filter_median(window)
    is_complete = ~np.isnan(median + window)
    if not is_complete.any():
        return False
    typical_range = np.median((high - low)[is_complete][::7])
    depth = median - window
    is_impulse = low - window > _IMPULSE_CONTRAST * (median - low) + typical_range
    if is_impulse.sum() <= max(_MIN_IMPULSE_FRACTION * is_complete.sum(), _MAX_CHANCE_COUNT):
        return False
    # The dots of small print are isolated too, but most of its dark pixels form strokes.
    dark_count = np.count_nonzero(depth > np.median(depth[is_impulse]))
    return bool(is_impulse.sum() > _MIN_ISOLATED_RATIO * dark_count)


def fill_gaps(image: Float[np.ndarray, "h w c"]) -> Float[np.ndarray, "h w c"]:
    """`image` with each NaN replaced by the nearest known value of its channel."""
    if not np.isnan(image).any():
        return image
    from scipy import ndimage

    planes = np.moveaxis(image, 2, 0)
    nearest: Any = (ndimage.distance_transform_edt(np.isnan(p), None, False, True) for p in planes)
    return np.dstack([plane[*index] for plane, index in zip(planes, nearest, strict=True)])


def _build_responses(psf: np.ndarray) -> Float[np.ndarray, "_ _ 3"]:
    """The blurred images of a point, a column and a row, each with a peak of 1."""
    point = np.pad(psf.reshape(*psf.shape[:2], -1).mean(2), 2)
    lines = point.sum(0, keepdims=True), point.sum(1, keepdims=True)
    images = np.stack(np.broadcast_arrays(point, *lines), -1)
    return images / images.max((0, 1))


def _clip_to_neighbors(y: np.ndarray) -> np.ndarray:
    return np.clip(y, *compute_neighbor_bounds(y))
