"""From a point spread function as it was saved to a kernel that the solvers can use."""

from typing import Any

import numpy as np
from jaxtyping import Float

from pnpjax.errors import InputError
from pnpjax.estimation.psf import Kernel, clean_psf
from pnpjax.restoration.layout import find_distinct_channels
from pnpjax.tasks.inputs import as_real_array, require_finite


def prepare_psf(psf: Any, image_shape: tuple[int, ...]) -> tuple[Kernel, dict[str, Any]]:
    """A float64 kernel that sums to 1, with its origin at `shape // 2`, and what was done to it.

    The origin stays at `shape // 2` of the given array, as motion kernels need, except that:

    - a round spot, such as the image of a star, is centered on its peak;
    - a kernel that lies wholly to one side of that point is centered on its centroid;
    - an image-sized array with its flux in the corners is taken to be in FFT order.

    A flat, positive border is a background, and is subtracted. A PSF whose border then scatters
    about zero is taken to be measured, and its noise is removed. A large array is trimmed
    to the part that holds its flux.

    Example:
        >>> star = np.zeros((100, 100), np.uint8)
        >>> star[19:22, 69:72] = np.outer([1, 2, 1], [1, 2, 1])
        >>> kernel, report = prepare_psf(star, (100, 100))
        >>> kernel[1].tolist(), report["origin"], report["sum"]
        ([0.125, 0.25, 0.125], [20, 70], 16.0)
    """
    raw = _validate_psf(psf)
    kernel, report = clean_psf(raw, image_shape)
    if kernel.shape[0] > image_shape[0] or kernel.shape[1] > image_shape[1]:
        raise InputError(
            f"the PSF ({raw.shape[0]}×{raw.shape[1]}) is larger than the image "
            f"({image_shape[0]}×{image_shape[1]}); are the two swapped?"
        )
    return kernel, report


def has_psf_per_channel(psf: np.ndarray, image_shape: tuple[int, ...]) -> bool:
    """Whether `psf` has the image's channels, and is not gray saved as color or with alpha."""
    if psf.ndim != 3 or psf.shape[2:] != image_shape[2:]:
        return False
    distinct = psf[..., find_distinct_channels(psf)[0]]
    return bool(np.count_nonzero(np.ptp(distinct, axis=(0, 1))) > 1)


def _validate_psf(psf: Any) -> Kernel:
    psf = as_real_array(psf, "PSF").astype(np.float64)
    require_finite(psf, "PSF")
    if psf.ndim > 2 and psf.squeeze().ndim == 2:
        psf = psf.squeeze()
    if psf.ndim == 3 and 1 <= psf.shape[2] <= 4:
        psf = _convert_to_gray(psf)
    if psf.ndim != 2:
        raise InputError(f"the PSF must be a 2-D array, but its shape is {psf.shape}")
    if psf.sum() <= 1e-6 * np.abs(psf).sum():
        total = "zero" if psf.sum() >= -1e-6 * np.abs(psf).sum() else f"{psf.sum():.3g}"
        raise InputError(f"the PSF sums to {total}, but a blur must have a positive sum")
    return psf


def _convert_to_gray(psf: Float[np.ndarray, "rows columns channels"]) -> Kernel:
    """A grey PSF that was saved as a colour picture, perhaps with an opaque alpha channel."""
    psf = psf[..., find_distinct_channels(psf)[0]]
    is_opaque_gray = psf.shape[2] == 2 and np.ptp(psf[..., 1]) == 0
    if psf.shape[2] > 1 and not is_opaque_gray:
        raise InputError(
            "the PSF's channels differ; save it as opaque gray, or give one for each image channel"
        )
    return psf[..., 0]
