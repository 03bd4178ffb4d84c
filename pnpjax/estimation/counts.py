"""The value of one count, and the settings of the denoiser for counts."""

import numpy as np
from jaxtyping import Float

from pnpjax._arrays import as_inexact
from pnpjax.denoisers.bm3d import BM3D
from pnpjax.denoisers.counts import CountsDenoiser, compute_coarse_weight
from pnpjax.denoisers.noise_level import estimate_sample_sigma
from pnpjax.estimation.noise import estimate_noise
from pnpjax.estimation.sampling import crop_center
from pnpjax.linalg.patches import Search
from pnpjax.tiling.windowed import sample_mosaic

Image = Float[np.ndarray, "h w c"]

_MAX_COUNT = 1e8
_MAX_LOW_COUNT = 3.0  # up to this mean count, texture is negligible beside the noise
# The step between values is the gain if the noise model's gain is within these multiples of it.
_MIN_STEP_RATIO, _MAX_STEP_RATIO = 0.2, 2.5
# The same for the gain in flat patches, which texture raises while it lowers the model's.
_MIN_PATCH_RATIO, _MAX_PATCH_RATIO = 0.6, 6.0
_MIN_BINS_PER_SIDE = 8
_MIN_COARSE_FLUX = 0.02  # the fraction of the flux that larger bins must affect
_WIDE_SEARCH = Search(step=4, radius=19, count=32)
_HOLDOUT_FRACTION, _HOLDOUT_WINDOW_SIZE = 0.15, 256
_MIN_BM3D_WEIGHT = 0.2


def estimate_gain(y: Image) -> float:
    """The value of one count: the variance over the mean, or the step between values if close.

    >>> estimate_gain(0.25 * np.random.default_rng(0).poisson(3.0, (64, 64, 1)))
    0.25
    """
    peak = float(y.max())
    sample = sample_mosaic(y, side=512) / peak
    sample = sample if sample.any() else y / peak
    step = float(np.diff(np.union1d(sample_mosaic(y, side=512), [0, peak])).min()) / peak
    mean = float(sample.mean(dtype=float))
    # Differences between neighbors include the texture, so this is an upper bound.
    gain = min(float(np.sum(np.diff(sample, axis=k) ** 2)) or np.inf for k in (0, 1))
    gain = min(gain / (2 * sample.size * mean), 1.0)
    if mean <= _MAX_LOW_COUNT * gain and gain < _MAX_STEP_RATIO * step:
        return peak * step
    root = 2 * np.sqrt(sample + 3 / 8 * min(gain, mean / 10))
    patch_gain = estimate_sample_sigma(root) ** 2
    measured = min(float(estimate_noise(root).level) ** 2, gain)
    gain = gain if mean <= _MAX_LOW_COUNT * measured else measured
    if patch_gain < _MIN_PATCH_RATIO * step and mean > _MAX_LOW_COUNT * step:
        gain = min(gain, patch_gain)  # several counts were rounded into each step
    elif gain < _MAX_STEP_RATIO * step and (
        gain > _MIN_STEP_RATIO * step or patch_gain < _MAX_PATCH_RATIO * step
    ):
        gain = step
    return peak * max(gain, 1 / _MAX_COUNT)


def select_bin_sizes(counts: Image) -> tuple[int, ...]:
    """The sizes of the bins, doubling while a part of the flux falls where they are too dark."""
    from scipy import ndimage

    sizes, gray = [1], sample_mosaic(counts, side=512).mean(axis=2)
    while _fits_image(2 * sizes[-1], counts):
        level = ndimage.uniform_filter(gray, 4 * sizes[-1] + 1)
        flux = np.sum(compute_coarse_weight(level, sizes[-1]) * level)
        if not flux > _MIN_COARSE_FLUX * level.sum():
            break
        sizes.append(2 * sizes[-1])
    return tuple(sizes)


def build_bm3d_denoiser(counts: Image) -> CountsDenoiser:
    """BM3D with a wide search on bins of about one count; it pools repeated patterns."""
    size = 2
    while size**2 * counts.mean() < 1 and _fits_image(2 * size, counts):
        size *= 2
    return CountsDenoiser(BM3D(first=_WIDE_SEARCH, second=_WIDE_SEARCH), (size,))


def estimate_blend_weight(counts: Image, first: CountsDenoiser, second: CountsDenoiser) -> float:
    """The weight of `second` in a blend with `first`, validated on held-out photons.

    Counts that are split at random are two independent Poisson images of one scene.
    """
    window = crop_center(counts, _HOLDOUT_WINDOW_SIZE)
    held_out = np.random.default_rng(0).binomial(window.round().astype(int), _HOLDOUT_FRACTION)
    kept = as_inexact(np.maximum(window - held_out, 0).astype(np.float32))
    x = np.asarray(first(kept))
    change, error = np.asarray(second(kept)) - x, held_out * (1 / _HOLDOUT_FRACTION - 1) - x
    weight = np.vdot(change, error) / (np.vdot(change, change) or 1)
    return min(float(weight), 1.0) if weight > _MIN_BM3D_WEIGHT else 0.0


def _fits_image(bin_size: int, counts: Image) -> bool:
    return bin_size * _MIN_BINS_PER_SIDE <= min(counts.shape[:2])
