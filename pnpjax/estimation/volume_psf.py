"""The background, origin and support of a three-dimensional point spread function."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from pnpjax.errors import InputError
from pnpjax.estimation.psf import clean_psf

_MIN_MEASURED_SIDE = 12  # a narrower kernel is used as given


def clean_volume_psf(
    raw: Float[np.ndarray, "kh kw kd"], volume_shape: Sequence[int]
) -> tuple[Float[np.ndarray, "rows columns depth"], dict[str, Any]]:
    """A kernel that sums to 1, with its origin at `shape // 2`, and a report.

    The background is that of the brightest slice. A spot whose half-maximum region misses the
    center, such as the image of a bead, is centered on its peak.
    """
    from scipy import ndimage

    raw, origin, background = raw.astype(float), np.array(raw.shape) // 2, 0.0
    if min(raw.shape[:2]) >= _MIN_MEASURED_SIDE and raw.sum() > 0:
        peak = np.array(np.unravel_index(raw.argmax(), raw.shape))
        if (focus := raw[..., peak[2]]).sum() > 0:
            background = clean_psf(focus, focus.shape)[1]["background"]
        raw = raw - background
        is_bright = raw >= raw.max() / 2
        labels: Any = ndimage.label(is_bright, np.ones((3, 3, 3)))
        if labels[1] == 1 and not is_bright[*origin]:
            origin = peak
    if (total := raw.sum()) <= 1e-6 * np.abs(raw).sum():
        raise InputError(f"the PSF sums to {total:.3g}, but a blur must have a positive sum")
    offsets = 2 * (origin - np.array(raw.shape) // 2)
    centered = np.pad(raw, np.maximum(np.transpose([-offsets, offsets]), 0))
    # Taps farther from the origin than the volume is long link no two of its voxels.
    kernel = crop_center(centered, 2 * np.array(volume_shape[:3]) - 1)
    report = {"shape": list(kernel.shape), "origin": origin.tolist(), "background": background}
    return kernel / kernel.sum(), report | {"sum": total, "light_kept": kernel.sum() / total}


def crop_center(array: np.ndarray, max_shape: Any) -> np.ndarray:
    """The largest part within `max_shape` that keeps index `shape // 2` as its own center."""
    sizes = np.minimum(array.shape, max_shape)
    starts = np.array(array.shape) // 2 - sizes // 2
    return array[*map(slice, starts, starts + sizes, strict=True)]
