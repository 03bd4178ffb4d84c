"""Super-resolution in one call."""

from typing import Any

import numpy as np
from jaxtyping import ArrayLike

from pnpjax.errors import InputError, require_choice
from pnpjax.estimation import estimate_noise
from pnpjax.estimation.boundary import has_periodic_boundary
from pnpjax.estimation.psf import subsample_psf
from pnpjax.operators import resampling
from pnpjax.restoration import (
    DEFAULTS,
    ChannelGroups,
    Method,
    PreparedJob,
    Scaling,
    define_job,
    load_prior,
)
from pnpjax.restoration.defects import find_defects
from pnpjax.restoration.methods import is_solver_trained
from pnpjax.restoration.pipeline import plan_tiles
from pnpjax.restoration.super_resolution import SuperResolutionProblem
from pnpjax.tasks.inputs import require_result_size, validate_image, validate_nonnegative
from pnpjax.tasks.psf import prepare_psf

MAX_FACTOR = 16
_TILE_MARGIN = 16  # fine pixels


@define_job
def super_resolve(
    y: ArrayLike,
    factor: int = 2,
    *,
    psf: str | ArrayLike = "bicubic",
    sigma: float | None = None,
    method: Method = "auto",
) -> PreparedJob:
    """Estimate x, with `factor` times as many rows and columns, from its blurred samples.

    Args:
        y: The image, (H, W) or (H, W, C), of any real type.
        factor: A whole number, up to 16.
        psf: How a coarse pixel was made. `"bicubic"`, the default, is the resizing of MATLAB and
            Pillow; `"box"` is the mean of the pixels that it covers, and `"point"` the value at its
            centre. An array is a PSF on the fine grid, for y = (psf ⊛ x)[::factor, ::factor].
        sigma: The noise level in the units of `y`, instead of the estimate.
        method: `"auto"`, or a denoiser as for `denoise`.

    Example:
        >>> import pnpjax as pj
        >>> y = np.tile([0, 0, 0, 50, 100, 100, 100, 100], (8, 1))
        >>> x = pj.reconstruct("super-resolution", y, 2, psf="box", method="tv")
        >>> abs(x[0, 5:9]).round(-2).tolist()
        [0.0, 0.0, 100.0, 100.0]
    """
    y = validate_image(y)
    shape = compute_fine_shape(y.shape, factor)
    factor = int(factor)
    sigma = None if sigma is None else validate_nonnegative(sigma, "sigma")
    kernel, psf_report = _build_kernel(psf, factor, shape)
    name, denoiser = load_prior(method, "restoration")

    layout = ChannelGroups.from_image(y)
    (image,) = layout.split(y)
    coarse_psf = None if isinstance(psf, str) else subsample_psf(kernel, factor)
    noise = estimate_noise(image, psf=coarse_psf, sigma=sigma)
    defects = find_defects(image, noise, coarse_psf)
    scaling = Scaling.from_image(defects.repaired)
    boundary = "mirror" if isinstance(psf, str) else "unknown"
    problem = SuperResolutionProblem(
        image, scaling, noise, kernel, factor, boundary, **defects.fields
    )
    problem = problem.replace(margin=problem.border + _TILE_MARGIN // factor)
    is_one_tile = len(plan_tiles(problem).windows) == 1
    normalized = scaling.normalize(defects.repaired)
    if is_one_tile and coarse_psf is not None and has_periodic_boundary(normalized, coarse_psf):
        problem = problem.replace(boundary="periodic")

    if method == "auto" or is_solver_trained(method):
        solve = DEFAULTS["super-resolution"].build_solve(denoiser, problem.unit_sigma)
    else:
        solve = DEFAULTS["super-resolution-denoiser"].build_solve(denoiser, problem.unit_sigma)
    report = {
        "method": name,
        "factor": factor,
        "psf": psf_report,
        "boundary": problem.boundary,
        "sigma_estimated": sigma is None,
        "steps": solve.steps,
    }
    return PreparedJob(y, [(problem, solve)], report | defects.report, layout)


def compute_fine_shape(shape: tuple[int, ...], factor: int) -> tuple[int, ...]:
    """The shape of the result, or an `InputError` if the factor or the size is out of bounds."""
    if factor not in range(1, MAX_FACTOR + 1):
        raise InputError(f"the factor must be a whole number from 1 to {MAX_FACTOR}, not {factor}")
    fine = (*(side * int(factor) for side in shape[:2]), *shape[2:])
    require_result_size(fine)
    return fine


def _build_kernel(
    psf: str | ArrayLike, factor: int, shape: tuple[int, ...]
) -> tuple[np.ndarray, Any]:
    if not isinstance(psf, str):
        kernel, report = prepare_psf(psf, shape)
        return kernel.astype(np.float32), report
    require_choice("psf", psf, resampling.KERNELS)
    # Zeros at the end move the filter from the first pixel of its run to the middle.
    taps = np.pad(resampling.compute_taps(psf, factor), (0, factor - 1))
    return np.outer(taps, taps).astype(np.float32), psf
