"""Inpainting in one call."""

import numpy as np
from jaxtyping import ArrayLike, Bool, Float

from pnpjax.denoisers.noise_model import NoiseModel
from pnpjax.errors import InputError
from pnpjax.estimation import estimate_noise
from pnpjax.estimation.outliers import has_impulse_noise
from pnpjax.estimation.scattered_noise import estimate_scattered_sigma
from pnpjax.restoration import (
    DEFAULTS,
    ChannelGroups,
    Method,
    PreparedJob,
    Scaling,
    define_job,
    load_prior,
)
from pnpjax.restoration.inpainting import InpaintingProblem
from pnpjax.tasks.inputs import as_real_array, validate_image, validate_nonnegative
from pnpjax.tasks.reconstruction.masks import binarize_mask

Image = Float[np.ndarray, "h w *c"]
Known = Bool[np.ndarray, "h w c"]

_MIN_REMOVED_NOISE = 0.02  # fraction of the range; less could be grain that belongs to the image


@define_job
def inpaint(
    y: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    holes: ArrayLike | None = None,
    sigma: float | None = None,
    method: Method = "auto",
) -> PreparedJob:
    """Fill in the missing pixels of an image: those that are NaN, and those that `mask` is zero at.

    Measured pixels come back unchanged, unless they are salt-and-pepper impulses or their noise is
    above 2% of the image's range. The report's `"sigma"` is zero if they were kept.

    Args:
        y: The image, (H, W) or (H, W, C), of any real type.
        mask: Non-zero where a pixel was measured: (H, W), or like `y`. One that is non-zero
            where the image is blank is taken the other way round.
        holes: Instead of `mask`, one that is non-zero where a pixel is to be replaced.
        sigma: The noise level in the units of `y`, instead of the estimate. Zero keeps the measured
            pixels as they are.
        method: `"auto"`, or a denoiser as for `denoise`.

    Example:
        >>> import pnpjax as pj
        >>> y, mask = np.tile(np.arange(16.0), (16, 1)), 1 - np.eye(16)
        >>> x = pj.reconstruct("inpaint", y * mask, mask, method="tv")
        >>> x.diagonal()[4:8].round().tolist()
        [4.0, 5.0, 6.0, 7.0]
    """
    y = as_real_array(y, "image")
    sigma = None if sigma is None else validate_nonnegative(sigma, "sigma")
    is_finite = np.isfinite(y)
    image = np.atleast_3d(validate_image(np.where(is_finite, y, 0)))
    known, marks = _find_known_pixels(image, np.atleast_3d(is_finite), mask, holes)
    name, denoiser = load_prior(method)

    layout = ChannelGroups.from_image(np.where(known, image, np.inf))
    (image,), (known,) = layout.split(image), layout.split(known)
    measured = np.where(known, image, np.nan)
    scaling = Scaling.from_image(measured)
    noise = _estimate_evident_noise(measured, scaling, sigma)
    problem = InpaintingProblem.from_mask(image, scaling, noise, known)
    if noise.level or (sigma is None and has_impulse_noise(measured)):
        problem = problem.add_defects()
    defaults = DEFAULTS["inpaint"]
    report = {
        "method": name,
        "mask_marks": marks,
        "missing": 1 - known.mean(),
        "sigma_estimated": sigma is None,
        "steps": defaults.steps,
    }
    return PreparedJob(
        y, [(problem, defaults.build_solve(denoiser, problem.unit_sigma))], report, layout
    )


def _estimate_evident_noise(measured: Image, scaling: Scaling, sigma: float | None) -> NoiseModel:
    """The noise model, or zero noise unless two estimators exceed `_MIN_REMOVED_NOISE`.

    The first can take text for noise, and the second fine texture.
    """
    if sigma is not None:
        return estimate_noise(measured, sigma=sigma) if sigma else NoiseModel(0.0)
    if estimate_scattered_sigma(scaling.normalize(measured)) > _MIN_REMOVED_NOISE:
        noise = estimate_noise(measured)
        if noise.level > _MIN_REMOVED_NOISE * scaling.contrast:
            return noise
    return NoiseModel(0.0)


def _find_known_pixels(
    image: Image, is_finite: Known, mask: ArrayLike | None, holes: ArrayLike | None
) -> tuple[Known, str | None]:
    if mask is not None and holes is not None:
        raise InputError("give a mask of the measured pixels or one of the holes, not both")
    if holes is not None:
        known, marks = ~binarize_mask(holes, image.shape, "mask of holes"), "holes"
        if known.all():
            raise InputError("the mask of holes is zero everywhere, so it names nothing to replace")
    elif mask is not None:
        known, marks = _orient_mask(image, binarize_mask(mask, image.shape))
    elif is_finite.all():
        raise InputError("no pixel is missing: give a mask, or mark the gaps as NaN or no-data")
    else:
        known, marks = is_finite, None
    known = known & is_finite
    if not known.any(axis=(0, 1)).all():
        raise InputError("no pixel is measured, in the image or in one of its channels")
    return known, marks


def _orient_mask(image: Image, mask: Known) -> tuple[Known, str]:
    """The measured pixels. Other tools mark the holes, so `mask` may have to be inverted."""

    def is_blank(part: Known) -> bool:
        planes = zip(np.moveaxis(image, 2, 0), np.moveaxis(part, 2, 0), strict=True)
        spans = [np.ptp(plane[on]) for plane, on in planes if on.any()]
        return bool(spans) and not any(spans)

    if is_blank(~mask) or mask.all():
        return mask, "measured pixels"
    if is_blank(mask):
        return ~mask, "holes"
    adjacent_count = min(np.sum(mask[1:] & mask[:-1]), np.sum(mask[:, 1:] & mask[:, :-1]))
    if mask.mean() < 0.3 and adjacent_count > 0.55 * mask.sum():
        raise InputError(
            f"the mask keeps only {mask.mean():.1%} of the image, in patches; if it marks what "
            "is to be replaced, give it as holes"
        )
    return mask, "measured pixels"
