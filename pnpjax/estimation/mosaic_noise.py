"""The noise of a raw color mosaic.

Its phases are aliased, and the blind network takes aliasing for noise. But raw noise is white,
while a scene leaves some principal components of the mosaic's patches almost empty. After Pyatykh,
Hesser and Zheng, "Image noise level estimation by principal component analysis" (2013).
"""

import numpy as np
from jaxtyping import Float

from pnpjax.denoisers.noise_model import NoiseModel

Phases = Float[np.ndarray, "h w 4"]

_PATCH_SIZE, _MAX_PATCH_COUNT = 4, 2**14  # the size is in 2×2 cells
_WEAK, _STRONG = slice(4, 12), slice(40, None)  # the first four components are the means
_SMOOTH_FRACTION = 0.3
_MIN_VARIANCE_RATIO = 1.4  # between the bright and the dark half, for shot noise to be assumed
_MIN_OFFSET, _MAX_OFFSET = 0.02, 10.0


def estimate_mosaic_noise(phases: Phases) -> tuple[NoiseModel, float, float]:
    """The model of `phases` in [0, 1], an offset c, and the noise level of √(phases + c)."""
    (low, dark), (high, bright) = _measure_halves(phases)
    offset = _MAX_OFFSET
    if bright > _MIN_VARIANCE_RATIO * dark:
        offset = np.clip(dark * (high - low) / (bright - dark) - low, _MIN_OFFSET, _MAX_OFFSET)
    gain = (dark + bright) / (low + high + 2 * offset)
    sigma, dark_sigma = (gain * (phases.mean() + offset)) ** 0.5, (gain * offset) ** 0.5
    noise = NoiseModel(sigma, gain, 0.0, dark_sigma) if offset < _MAX_OFFSET else NoiseModel(sigma)
    return noise, float(offset), float(gain**0.5 / 2)


def _measure_halves(phases: Phases) -> list[tuple[float, float]]:
    """The intensity and the noise variance of the smooth patches, dark and then bright."""
    views = np.lib.stride_tricks.sliding_window_view(phases, (_PATCH_SIZE,) * 2, (0, 1))
    stride = 1 + int((phases[..., 0].size / _MAX_PATCH_COUNT) ** 0.5)
    patches = views[::stride, ::stride].reshape(-1, 4, _PATCH_SIZE**2)
    patches = patches[np.ptp(patches, axis=2).any(axis=1)]  # saturated areas hide their noise
    if len(patches) < 4:
        return [(0.0, 0.0)] * 2
    intensity = patches.mean((1, 2))
    folds = np.array_split((patches - patches.mean(2, keepdims=True)).reshape(len(patches), -1), 2)
    # Each fold is measured in the basis of the other, whose weakest components fit its own noise.
    bases = [np.linalg.eigh(fold.T @ fold)[1] for fold in folds]
    energy = np.vstack([folds[0] @ bases[1], folds[1] @ bases[0]]) ** 2
    weak, strong, results = energy[:, _WEAK].mean(1), energy[:, _STRONG].mean(1), []
    for half in np.array_split(intensity.argsort(), 2):
        smooth = half[strong[half] <= np.quantile(strong[half], _SMOOTH_FRACTION)]
        results.append((intensity[smooth].mean(), weak[smooth].mean()))
    return results
