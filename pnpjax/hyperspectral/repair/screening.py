"""The test of whether a scene has impulses or stripes, which a few narrow features do not pass."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from pnpjax.denoisers.impulses import compute_median, list_shifts
from pnpjax.denoisers.noise_model import NoiseModel
from pnpjax.hyperspectral.repair import spikes
from pnpjax.hyperspectral.scene import PixelMask, fill_invalid_pixels, reduce_to_float32
from pnpjax.tiling.progress import track
from pnpjax.tiling.windowed import Grid, Window

_SPIKE_THRESHOLD = 5.0  # standard deviations
_MIN_SPIKE_RATE = 0.002  # of a band: real scenes have fewer isolated values
_MIN_HOT_COUNT, _MIN_HOT_BANDS = 8, 4
_STRIPE_THRESHOLD = 10.0  # standard errors of a line's mean
_MIN_STRIPE_COUNT = 4
_MIN_IMPULSE_BAND_FRACTION = 0.3


def find_faulty_bands(
    cube: Grid, valid: PixelMask, windows: list[Window], noise: NoiseModel
) -> dict[Window, Bool[np.ndarray, " bands"]]:
    """For each of the `windows`, the bands with impulses or stripes.

    A band has impulses if 0.2% of its values are isolated spikes. Rarer spikes count if the scene
    has eight of over 10 standard deviations, in four or more bands. Offset rows and columns count
    as stripes if the scene has four that are not adjacent.
    """
    shape = len(windows), cube.shape[2]
    has_impulses, has_stripes = np.zeros((2, *shape), bool)
    hot_counts = np.zeros(shape, int)
    striped_lines = [np.zeros(length, bool) for length in valid.shape]
    noise = NoiseModel(noise.sigma, noise.gain, noise.dark_level)
    for index, window in enumerate(track(windows, "Screening")):
        mask = valid[window]
        if shape[1] < spikes.MIN_BANDS or mask.sum() < 2 * shape[1]:
            continue
        tile, offset, scale = reduce_to_float32(fill_invalid_pixels(cube[window], mask))
        regression = spikes.regress_bands(tile)
        counts, *sums = jax.device_get(_sum_residuals(regression.residual, regression.sigma, mask))
        min_count = _MIN_SPIKE_RATE * mask.sum()
        if counts.max() > min_count or np.asarray(regression.peak).max() > spikes.HOT_THRESHOLD:
            model = jax.tree.map(np.float32, noise.rescale(scale, offset))
            counts, hot_counts[index] = jax.device_get(_count_spikes(regression, mask, model))
            has_impulses[index] = counts > min_count
            # In the noisiest bands, impulses do not stand out until the others are repaired.
            has_impulses[index] |= has_impulses[index].mean() > _MIN_IMPULSE_BAND_FRACTION
        for axis, span in enumerate(window):
            is_stripe = _find_stripes(sums[axis], mask.sum(1 - axis))
            striped_lines[axis][span] |= is_stripe.any(1)
            has_stripes[index] |= is_stripe.any(0)
    is_hot = hot_counts.sum() >= _MIN_HOT_COUNT and hot_counts.any(0).sum() >= _MIN_HOT_BANDS
    stripe_count = sum(np.sum(np.diff(lines, prepend=0) > 0) for lines in striped_lines)
    is_striped = stripe_count >= _MIN_STRIPE_COUNT or max(map(np.mean, striped_lines)) > 0.5
    is_faulty = has_impulses | ((hot_counts > 0) & is_hot) | (has_stripes & is_striped)
    return dict(zip(windows, is_faulty, strict=True))


@jax.jit
def _sum_residuals(residual: Array, sigma: Array, valid: Array) -> tuple[Array, Array, Array]:
    """Each band's count of possible spikes, and the sums along its rows and its columns."""
    standard = residual / sigma * valid[..., None]
    counts = jnp.sum(abs(standard) > _SPIKE_THRESHOLD, (0, 1), dtype=standard.dtype)
    # Clipping keeps impulses, and features that only cross a line, out of its mean.
    clipped = jnp.clip(standard, -3, 3)
    return counts, clipped.sum(1), clipped.sum(0)


@jax.jit
def _count_spikes(regression: spikes.Regression, valid: Array, noise: NoiseModel) -> Array:
    """Each band's number of spikes, and of hot values."""
    noise = noise.rescale(jnp.where(regression.scale > 0, regression.scale, 1), regression.mean)
    size = spikes.measure_spikes(regression, noise) * valid[..., None]
    limits = _SPIKE_THRESHOLD, spikes.HOT_THRESHOLD
    return jnp.stack([jnp.sum(size > limit, (0, 1), dtype=size.dtype) for limit in limits])


def _find_stripes(sums: np.ndarray, lengths: np.ndarray) -> Bool[np.ndarray, "lines bands"]:
    """The lines whose standardized sum differs from the median of it and its two neighbors."""
    scores = sums / np.sqrt(np.maximum(lengths, 1), dtype=sums.dtype)[:, None]
    return abs(scores - compute_median(*list_shifts(scores, 0, 1))) > _STRIPE_THRESHOLD
