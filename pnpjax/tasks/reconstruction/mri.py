"""Compressed-sensing and parallel MRI in one call."""

import math

import numpy as np
from jaxtyping import ArrayLike

from pnpjax.errors import InputError, require_choice
from pnpjax.estimation import kspace
from pnpjax.restoration import DEFAULTS, Method, PreparedJob, define_job, resolve_denoiser
from pnpjax.restoration.mri import KSpaceLayout, build_mri_solve
from pnpjax.restoration.slices import Slices
from pnpjax.tasks.inputs import as_real_array, require_finite, validate_nonnegative
from pnpjax.tasks.reconstruction.masks import binarize_mask

MIN_SIDE, MAX_PIXELS, MAX_COILS = 8, 4096**2, 128

_NORM_POWERS = {"ortho": 0.0, "backward": -0.5, "forward": 0.5}


@define_job
def reconstruct_mri(
    y: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    coils: bool = False,
    norm: str = "ortho",
    dc: str = "auto",
    origin: str = "auto",
    real: bool | None = None,
    sigma: float | None = None,
    method: Method = "auto",
) -> PreparedJob:
    """Estimate x from undersampled Cartesian k-space y = mask ⊙ (Fx + noise).

    The result is real if the samples have the symmetry of a real image, and complex otherwise.
    Lustig, Donoho and Pauly, "Sparse MRI" (2007); Ryu et al., "Plug-and-play methods provably
    converge with properly trained denoisers" (2019).

    Args:
        y: Complex, (H, W) or (H, W, slices); or real, with the two parts along one more axis.
        mask: Non-zero where a frequency was measured: (H, W), like `y`, or one value per column.
            By default, the frequencies that are neither zero nor NaN.
        coils: Whether the third axis holds receiver coils: (H, W, coils) or (H, W, coils, slices).
            Their sensitivities come from the fully sampled center of k-space. The result is the
            root sum of squares of the completed coil images; `real=False` gives the complex,
            denoised SENSE image instead.
        norm: The scaling of F, as in NumPy. The default, `"ortho"`, is unitary, and `"backward"` is
            the plain `fft2` of NumPy and MATLAB. It only scales the result.
        dc: Where the zero frequency is, `"corner"` or `"centre"`. By default it is found from the
            data, and separately for the mask.
        origin: `"centre"` if `ifftshift` was applied to the image before the transform, else
            `"corner"`. By default it is found from the data. If they are ambiguous, that is an
            error, unless `dc` is at the corner.
        real: Whether the image is real, instead of finding out.
        sigma: The noise in each part of `y`, instead of the estimate.
        method: `"auto"`, or a denoiser as for `denoise`.

    Example:
        >>> import pnpjax as pj
        >>> x = np.pad(np.ones((7, 9)), [(4, 5), (3, 4)])
        >>> y = np.fft.fft2(x, norm="ortho")
        >>> y[5:12] = 0
        >>> bool(np.abs(pj.reconstruct("mri", y, method="tv") - x).max() < 0.05)
        True
    """
    require_choice("norm", norm, _NORM_POWERS)
    dc, origin = _parse_position("dc", dc), _parse_position("origin", origin)
    sigma = None if sigma is None else validate_nonnegative(sigma, "sigma")
    y, ndim = _validate_kspace(y, coils), 3 if coils else 2
    name, denoiser = resolve_denoiser(method)

    k = KSpaceLayout().convert(y)
    shape, planes = k.shape, k.reshape(*k.shape[:2], -1)
    dc = kspace.locate_dc(planes) if dc == "auto" else dc
    planes = KSpaceLayout(dc=dc).convert(planes)
    sampled, mask_dc = kspace.align_mask(planes, _validate_mask(mask, planes.shape), dc)
    if origin == "auto":
        origin = kspace.estimate_origin(planes * sampled) or ("corner" if dc == "corner" else "")
    if not origin:
        raise InputError(
            "the data do not show whether the k-space is fftshift(fft2(x)) or "
            "fftshift(fft2(ifftshift(x))); pass origin as corner for the first, or centre"
        )
    layout = KSpaceLayout(ndim, dc, origin)
    masks = [np.atleast_3d(m).any(axis=2) for m in Slices(ndim).split(sampled.reshape(shape))]
    if not all(m.any() for m in masks):
        raise InputError("a slice of the k-space holds no sample")
    slices = [(part.T * m.T).T for part, m in zip(layout.split(y), masks, strict=True)]
    levels, are_real = zip(
        *map(kspace.estimate_slice_noise, slices, masks, strict=True), strict=True
    )
    levels = levels if sigma is None else [sigma] * len(slices)
    real = (coils or all(are_real)) if real is None else real
    scale = math.prod(shape[:2]) ** _NORM_POWERS[norm]
    solves = [
        build_mri_solve(*arguments, denoiser, is_real=real, output_scale=scale)
        for arguments in zip(slices, masks, levels, strict=True)
    ]
    report = {
        "method": name,
        "image": ("magnitude" if coils else "real") if real else "complex",
        "coils": shape[2] if coils else 1,
        "norm": norm,
        "dc": dc,
        "mask_dc": mask_dc,
        "origin": origin,
        "sampled": np.mean(masks),
        "sigma_estimated": sigma is None,
        "steps": DEFAULTS["mri-coils" if coils else "mri"].steps,
    }
    return PreparedJob(y, solves, report, layout)


def _parse_position(name: str, value: str) -> str:
    value = "centre" if value == "center" else value
    require_choice(name, value, ("auto", "corner", "centre"))
    return value


def _validate_kspace(values: ArrayLike, coils: bool) -> np.ndarray:
    """Return a native complex array, or a real one with the two parts along its last axis."""
    y = np.ma.filled(values, 0) if np.ma.is_masked(values) else np.asarray(values)
    is_complex = y.dtype.kind == "c"
    y = y.astype("c16" if y.itemsize > 8 else "c8") if is_complex else as_real_array(y, "k-space")
    if not is_complex and (y.ndim < 3 or y.shape[-1] != 2):
        raise InputError(
            f"k-space is complex, or real and imaginary parts along a last axis; this is "
            f"{y.dtype.name} of shape {y.shape}. Is it an image?"
        )
    shape, axes = y.shape if is_complex else y.shape[:-1], "H, W, coils" if coils else "H, W"
    if len(shape) - coils not in (2, 3) or min(shape[:2]) < max((MIN_SIDE, *shape[2:])):
        raise InputError(
            f"k-space must have shape ({axes}) or ({axes}, slices), with sides of at least "
            f"{MIN_SIDE} and no longer axis after them, not {shape}"
        )
    if shape[0] * shape[1] > MAX_PIXELS or not y.size or (coils and shape[2] > MAX_COILS):
        raise InputError(
            f"k-space of shape {shape} is empty, or past the limit of 4096² and {MAX_COILS} coils"
        )
    known = np.where(np.isnan(y), 0, y)
    require_finite(known, "k-space")
    if not known.any():
        raise InputError("the k-space holds no sample: it is zero or NaN everywhere")
    return y


def _validate_mask(values: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray | None:
    """Return a boolean mask of `shape`. A single row or column selects whole lines."""
    if values is None:
        return None
    mask = np.asarray(values)
    if mask.ndim == 1 and len(mask) in shape[:2]:
        mask = mask[None] if len(mask) == shape[1] else mask[:, None]
    if mask.shape in ((1, shape[1]), (shape[0], 1)):
        mask = np.broadcast_to(mask, shape[:2])
    return binarize_mask(mask.reshape(*mask.shape[:2], -1) if mask.ndim > 3 else mask, shape)
