"""The estimator of an image's noise model."""

from typing import Any

import jax
import numpy as np
from jaxtyping import ArrayLike, Float

from pnpjax.deconvolution.noise_model import estimate_from_sample
from pnpjax.denoisers.impulses import filter_median, find_impulses
from pnpjax.denoisers.noise_level import estimate_patch_levels, estimate_sample_sigma
from pnpjax.denoisers.noise_model import NoiseModel
from pnpjax.errors import InputError
from pnpjax.estimation.outliers import fill_gaps, find_outliers, has_impulse_noise
from pnpjax.estimation.psf import STOP_BAND_GAIN, compute_weak_gain
from pnpjax.estimation.residual import MAX_WHITE_CORRELATION, measure_noise
from pnpjax.estimation.sampling import crop_center, sample_blocks
from pnpjax.estimation.scattered_noise import estimate_scattered_sigma
from pnpjax.estimation.whiteness import classify_noise
from pnpjax.tiling.windowed import Windowed, sample_mosaic

Image = Float[np.ndarray, "h w c"]

_MIN_CLIPPED_COUNT = 4
_CLIPPING_EXCESS = 3.0  # the count at a limit, over the count at each of the next values
_MAX_SPECTRUM_SIZE = 1024
_MILD_BLUR_GAIN = 0.3
_SCATTERED_FACTOR, _MIN_LEVEL_FRACTION = 0.85, 0.15
_MAX_DISAGREEMENT = 0.75


def estimate_noise(
    y: ArrayLike | Windowed,
    *,
    psf: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    sigma: float | None = None,
) -> NoiseModel:
    """The noise model of an image, with no ground truth.

    If the flat patches show white noise of one level, that level is the model. Otherwise the
    `"blind"` network denoises a 128×128 sample of blocks, and the model is fitted to its residual
    r. Since the network keeps some noise, each power of r is divided by the mean of ∂r/∂y,
    measured with a random probe as in Ramani, Blu and Unser, "Monte-Carlo SURE", IEEE TIP 2008.
    Noise that is too faint to tell from the image's texture is underestimated.

    Args:
        y: The image, (H, W) or (H, W, C), of any real type and scale. NaN marks unknown values.
        psf: The blur of `y`. The frequencies that it suppresses then refine the level.
        mask: True where a pixel is known. Without dense areas, only the level is estimated.
        sigma: A known level of white noise. Only clipping is then estimated.

    >>> scene = 20 + 200 * np.tri(128)
    >>> noise = estimate_noise(np.random.default_rng(0).poisson(scene))
    >>> round(float(noise.gain)), float(noise.correlation)
    (1, 0.0)
    """
    grid = y if isinstance(y, Windowed) else np.asarray(y)
    if grid.ndim not in (2, 3) or grid.dtype.kind not in "biuf" or not grid.size:
        raise InputError(
            f"y must be a real (H, W) or (H, W, C) image, got {grid.dtype} of shape {grid.shape}"
        )
    if sigma is not None and not 0 <= sigma < np.inf:
        raise InputError(f"sigma must be finite and not negative, got {sigma}")
    image = np.atleast_3d(sample_mosaic(grid)).astype(float)
    if mask is not None:
        if np.shape(mask) not in (grid.shape, grid.shape[:2]):
            raise InputError(f"mask has shape {np.shape(mask)}, but y has shape {grid.shape}")
        image = np.where(np.atleast_3d(sample_mosaic(np.asarray(mask, bool))), image, np.nan)
    image[np.isinf(image)] = np.nan
    if np.isnan(image).all(axis=(0, 1)).any():
        raise InputError("y has a channel without any known finite value")
    channels = np.moveaxis(image, 2, 0)
    clip_low = np.array([-_find_upper_limit(-channel) for channel in channels])
    clip_high = np.array([_find_upper_limit(channel) for channel in channels])
    if sigma is None:
        offset = np.array([np.nanmin(channel) for channel in channels])
        scale = float(np.nanmax(image - offset)) or 1.0
        is_unclipped = (clip_low < image) & (image < clip_high)
        unit = (image - offset) / scale
        repaired, fraction = unit, 0.0
        if has_impulse_noise(unit):
            filled, is_known = fill_gaps(unit), ~np.isnan(unit)
            is_impulse = find_impulses(filled) & is_known
            repaired = np.where(is_impulse, filter_median(filled), unit)
            fraction = is_impulse.mean((0, 1), where=is_known)
        noise = _measure_image(repaired, is_unclipped)
        noise = NoiseModel(**vars(noise) | {"outlier_fraction": noise.outlier_fraction + fraction})
        if psf is not None:
            window = np.atleast_3d(crop_center(grid, _MAX_SPECTRUM_SIZE)).astype(float)
            noise = _refine_with_psf(noise, (window - offset) / scale, np.asarray(psf, float))
        fields = vars(noise.rescale(1 / scale, -offset / scale))
    else:
        fields = vars(NoiseModel(np.full(len(channels), float(sigma))))
    noise = NoiseModel(**fields | {"clip_low": clip_low, "clip_high": clip_high})
    return jax.tree.map(lambda field: _reshape_field(field, grid.shape[2:]), noise)


def _measure_image(image: Image, is_unclipped: np.ndarray) -> NoiseModel:
    """The model of an image in [0, 1], in which NaN marks gaps."""
    if not np.isnan(image).any() and classify_noise(image) == "white":
        return NoiseModel(estimate_patch_levels(image))
    from scipy import ndimage

    channel_count = image.shape[2]
    stacked = sample_blocks(np.dstack([image, np.where(np.isnan(image), np.nan, is_unclipped)]))
    if stacked is None:
        return NoiseModel(np.full(channel_count, estimate_scattered_sigma(image)))
    sample, is_known = fill_gaps(stacked[..., :channel_count]), ~np.isnan(stacked).any(axis=2)
    # Saturated areas hide their noise; isolated values at a limit are impulses or zero counts.
    is_saturated = ndimage.minimum_filter(stacked[..., channel_count:] == 0, (3, 3, 1))
    is_valid = is_known[..., None] & ~ndimage.maximum_filter(is_saturated, (3, 3, 1))
    is_valid |= is_known[..., None] & (is_valid.mean((0, 1)) < 0.25)
    return measure_noise(sample, is_valid)


def _refine_with_psf(noise: NoiseModel, image: Image, psf: np.ndarray) -> NoiseModel:
    """`noise` at the level of a spectral fit, unless that fit mistakes something else for noise."""
    if np.isnan(image).any() or not np.less_equal(psf.shape[:2], image.shape[:2]).all():
        return noise
    y, psf = np.float32(image), np.float32(psf / psf.sum((0, 1)))
    if (is_outlier := find_outliers(y, noise, psf)).any():
        y = np.where(is_outlier, filter_median(y), y)
    spectral = estimate_from_sample(y, psf)
    weak_gain = compute_weak_gain(psf)
    # Flat patches bound white noise from above, also when it is too faint for the network.
    patch_level = estimate_sample_sigma(y)
    bound = max(noise.level, patch_level)
    if weak_gain > _MILD_BLUR_GAIN:
        # Fine texture survives such a blur, and a level that is too low amplifies little noise.
        scattered = _SCATTERED_FACTOR * estimate_scattered_sigma(y.astype(float))
        bound = min(noise.level, patch_level, max(scattered, _MIN_LEVEL_FRACTION * noise.level))
    # Flat patches underestimate correlated noise, which a stop band reveals, unless the edges of
    # clipped areas leak into it.
    is_revealed = spectral.correlation > MAX_WHITE_CORRELATION and np.isinf(
        _find_upper_limit(image)
    )
    is_white = not (np.any(noise.correlation) or is_revealed)
    if bound < _MAX_DISAGREEMENT * spectral.sigma and (is_white or weak_gain > STOP_BAND_GAIN):
        spectral = spectral._replace(sigma=bound, white_sigma=bound, correlation=0.0)
    if not noise.level:
        noise = NoiseModel(np.ones_like(noise.sigma))
    factor = spectral.sigma / noise.level
    changes = {
        "sigma": factor * noise.sigma,
        "gain": factor**2 * noise.gain,
        "dark_sigma": factor * noise.dark_sigma,
        "white_sigma": spectral.white_sigma / noise.level * noise.sigma,
        "correlation": spectral.correlation,
    }
    return NoiseModel(**vars(noise) | changes)


def _find_upper_limit(channel: np.ndarray) -> float:
    """The maximum of `channel` if values accumulate there, else infinity."""
    top = np.nanmax(channel)
    count = np.count_nonzero(channel == top)
    below = channel[channel < top]
    if count < _MIN_CLIPPED_COUNT or not below.size:
        return np.inf
    next_count = np.count_nonzero(below == below.max())
    return top if count > _CLIPPING_EXCESS * next_count else np.inf


def _reshape_field(field: Any, channel_shape: tuple[int, ...]) -> Any:
    values = np.asarray(field, float)
    if values.ndim == 2:
        return values
    return np.broadcast_to(values, channel_shape).copy() if channel_shape else values.ravel()[0]
