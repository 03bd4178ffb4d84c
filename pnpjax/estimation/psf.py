"""The background, noise, origin and support of a point spread function."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from pnpjax.errors import InputError

Kernel = Float[np.ndarray, "_ _"]

STOP_BAND_GAIN = 0.07  # frequencies of a lower gain hold only noise
_MAX_UNTRIMMED_SIDE = 64  # kernels up to this side cost little, so they are never trimmed
_MIN_MEASURED_SIDE = 12  # a smaller kernel has too little border to show noise or a background
_MAX_TRIMMED_FLUX = 1e-4
_MIN_SPOT_SYMMETRY = 0.9
_SIGNIFICANCE_THRESHOLD = 4.0  # standard deviations


def clean_psf(raw: Kernel, image_shape: Sequence[int]) -> tuple[Kernel, dict[str, Any]]:
    """The normalized, centered and trimmed kernel of a valid 2-D PSF, and a report."""
    background = _estimate_background(raw)
    raw = raw - background
    total = raw.sum()
    kernel = raw / total
    in_fft_order = kernel.shape == tuple(image_shape[:2]) and _is_in_fft_order(kernel)
    if in_fft_order:
        kernel = np.fft.fftshift(kernel)
    noise = _estimate_noise_level(kernel)
    if noise:
        kernel = _denoise_kernel(kernel)
    origin = _find_origin(kernel)
    kernel = _center_kernel(kernel, origin, np.maximum(image_shape[:2], raw.shape).tolist())
    if max(kernel.shape) > _MAX_UNTRIMMED_SIDE or np.greater(kernel.shape, image_shape[:2]).any():
        kernel = _trim_kernel(kernel, noise)
    if in_fft_order:
        origin = (origin - np.array(raw.shape) // 2) % raw.shape
    return kernel / kernel.sum(), {
        "shape": list(kernel.shape),
        "origin": origin.tolist(),
        "background": background,
        "sum": float(total),
        "noise": noise * float(total),
        "light_kept": float(kernel.sum()),
    }


def pad_psf(psf: Kernel, shape: Sequence[int]) -> Kernel:
    """`psf` with zeros around it, up to these rows and columns, and its center at `shape // 2`."""
    old, new = np.array(psf.shape), np.maximum(psf.shape, shape[:2])
    before = new // 2 - old // 2
    return np.pad(psf, np.transpose([before, new - old - before]))


def compute_weak_gain(psf: Float[np.ndarray, "_ _ *c"]) -> float:
    """The gain that a tenth of the frequencies fall below. See `STOP_BAND_GAIN`."""
    gains = abs(np.fft.rfft2(psf, np.maximum(psf.shape[:2], 32).tolist(), (0, 1)))
    return float(np.quantile(gains, 0.1))


def subsample_psf(psf: Kernel, factor: int) -> Kernel | None:
    """The normalized PSF on a grid `factor` times coarser, or `None` if it has no flux there."""
    coarse = psf[len(psf) // 2 % factor :: factor, psf.shape[1] // 2 % factor :: factor]
    return coarse / coarse.sum() if coarse.sum() > 0 else None


def _estimate_background(psf: Kernel) -> float:
    """The level of a flat, positive border, such as a camera's offset; or zero if there is none."""
    if min(psf.shape) < _MIN_MEASURED_SIDE:
        return 0.0
    border, rim = _get_border(psf), np.r_[psf[[0, -1]].ravel(), psf[:, [0, -1]].ravel()]
    level, inside = float(border.mean()), _get_border(psf[1:-1, 1:-1])
    # Real wings fall towards the rim, and towards the corners.
    is_flat = border.std() < 0.25 * level and abs(inside.mean() - rim.mean()) < 0.02 * level
    if not is_flat or np.ptp(psf) < max(0.5 * level, 10 * border.std()):
        return 0.0
    if psf.mean() <= level:
        raise InputError(
            "the PSF is no brighter than its border; if it is dark on white, invert it"
        )
    return level


def _is_in_fft_order(kernel: Kernel) -> bool:
    rows, columns = kernel.shape
    middle = np.s_[rows // 4 : rows - rows // 4, columns // 4 : columns - columns // 4]
    energy = np.fft.fftshift(kernel) ** 2
    return min(rows, columns) >= 8 and energy[middle].sum() > 0.9 * energy.sum()


def _get_border(array: Kernel) -> Float[np.ndarray, " pixels"]:
    rows, columns = (max(1, side // 8) for side in array.shape)
    outside = np.ones(array.shape, bool)
    outside[rows:-rows, columns:-columns] = False
    return array[outside]


def _estimate_noise_level(kernel: Kernel) -> float:
    """The noise of a measured PSF, or zero. Negative lobes are told from noise by symmetry."""
    border = _get_border(kernel)
    if min(kernel.shape) < _MIN_MEASURED_SIDE or np.mean(border < 0) < 0.1:
        return 0.0
    odd = kernel[1 - kernel.shape[0] % 2 :, 1 - kernel.shape[1] % 2 :]
    if any(np.allclose(part, part[::-1, ::-1], atol=1e-7 * kernel.max()) for part in (kernel, odd)):
        return 0.0
    return float(border.std())


def _denoise_kernel(kernel: Kernel) -> Kernel:
    """Keep, at each scale, the detail that stands out from the border's noise.

    Clipping the negative values instead would turn the noise into a false halo, and a plain
    threshold would lose the faint wings, which can hold half of the flux.
    """
    from scipy import ndimage

    kept, width = np.zeros_like(kernel), 1
    while width <= min(16, min(kernel.shape) / 12):
        smooth = ndimage.gaussian_filter(kernel, width)
        detail = kernel - smooth
        significant = np.abs(detail) > _SIGNIFICANCE_THRESHOLD * _get_border(detail).std()
        density = ndimage.gaussian_filter(significant.astype(float), 1.5 * width)
        kept += detail * np.clip(8 * density - 0.6, 0, 1)  # lone outliers get little weight
        kernel, width = smooth, 2 * width
    return kept + kernel


def _find_origin(kernel: Kernel) -> np.ndarray:
    middle = np.array(kernel.shape) // 2
    spot = _find_spot_center(kernel)
    if spot is not None:
        # An even-sized kernel is often symmetric about the corner between four pixels.
        return np.where(np.abs(spot - middle) < 0.75, middle, np.rint(spot)).astype(int)
    bright = np.argwhere(kernel > 0.02 * kernel.max())
    first, last = bright.min(axis=0), bright.max(axis=0)
    margin = np.maximum(2, (last - first) // 2)
    if np.all((first - margin <= middle) & (middle <= last + margin)):
        return middle
    return np.rint(np.average(bright, axis=0, weights=kernel[tuple(bright.T)])).astype(int)


def _find_spot_center(kernel: Kernel) -> np.ndarray | None:
    """The center, to half a pixel, of a kernel that is round and bright in the middle."""
    flux = np.where(kernel > 0.005 * kernel.max(), kernel, 0)
    points = np.argwhere(flux)
    flux = flux[tuple(map(slice, points.min(axis=0), points.max(axis=0) + 1, strict=True))]
    # Entry 2c of the self-convolution is the overlap of the kernel with its reflection in c.
    shape = [2 * side for side in flux.shape]
    overlap = np.fft.irfft2(np.fft.rfft2(flux, shape) ** 2, shape) / np.sum(flux**2)
    center = np.array(np.unravel_index(overlap.argmax(), shape)) / 2 + points.min(axis=0)
    weights = kernel[tuple(points.T)] / flux.sum()
    offsets = points - center
    minor, major = np.linalg.eigvalsh((offsets.T * weights) @ offsets)
    is_spot = (
        overlap.max() > _MIN_SPOT_SYMMETRY
        and minor > 0.2 * major
        and np.linalg.norm(weights @ offsets) < 0.25 * np.sqrt(minor + major)
    )
    return center if is_spot else None


def _center_kernel(kernel: Kernel, origin: np.ndarray, image_shape: Sequence[int]) -> Kernel:
    """Pad until `origin` is in the middle, but not beyond the size of the image."""
    for axis, (side, position, limit) in enumerate(
        zip(kernel.shape, origin, image_shape, strict=False)
    ):
        if position != side // 2:
            size = min(2 * max(position, side - 1 - position) + 1, limit)
            index = np.arange(size) - size // 2 + position
            inside = np.expand_dims((index >= 0) & (index < side), 1 - axis)
            kernel = kernel.take(index, axis, mode="clip") * inside
    return kernel


def _trim_kernel(kernel: Kernel, noise: float) -> Kernel:
    """The smallest centered square outside which the flux is negligible, or lost in noise."""
    rows, columns = (np.abs(np.arange(side) - side // 2) for side in kernel.shape)
    ring = np.maximum(rows[:, None], columns).ravel()
    if noise:  # wings fainter than this cannot be told from an error in the background
        radius = np.cumsum(np.bincount(ring, kernel.ravel() - 0.05 * noise)).argmax()
    else:
        enclosed = np.cumsum(np.bincount(ring, np.abs(kernel).ravel()))
        radius = np.argmax(enclosed >= enclosed[-1] - _MAX_TRIMMED_FLUX)
    return kernel[np.ix_(rows <= radius, columns <= radius)]
