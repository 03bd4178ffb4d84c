"""Denoising in one call."""

from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Float

from pnpjax._threads import limit_blas_threads
from pnpjax.errors import InputError
from pnpjax.restoration import Method, Report, resolve_denoiser
from pnpjax.restoration.denoiser_selection import DenoisingPlan
from pnpjax.restoration.denoising import PreparedDenoiser
from pnpjax.tasks.inputs import as_real_array, require_finite, validate_nonnegative
from pnpjax.tasks.large_inputs import validate_grid
from pnpjax.tiling.windowed import Grid, Windowed


def denoise(
    y: ArrayLike, *, sigma: float | None = None, method: Method = "auto", spatial_dims: int = 2
) -> Float[np.ndarray, "h w ..."]:
    """Remove noise from a gray, color or multi-channel image, or from a volume.

    The result is a float array in the units of `y`, unclipped, and scaling `y` scales it. The
    last of two or four channels is taken for opacity, and left as it is, if it has almost no
    noise. Large images are denoised in tiles.

    Args:
        y: The image, (H, W) or (H, W, C), of any real type.
        sigma: The standard deviation of white Gaussian noise, in the units of `y`. Without it,
            `"auto"` removes noise of any kind, and other methods get each channel's estimate.
        method: `"auto"` for the networks that ship with pnpjax, `"tv"`, `"wavelet"`, or anything
            that `load_denoiser` takes or returns. A denoiser sees the image mapped to [0, 1].
        spatial_dims: 3 for a volume, (H, W, D) or (H, W, D, C). The slices along the other two
            axes are then blended in, as far as that lowers the estimated error.

    >>> y = 100 + 5 * np.random.default_rng(0).standard_normal((64, 64))
    >>> bool(np.abs(denoise(y) - 100).mean() < 1)
    True
    """
    name, plan, job = _plan_job(y, sigma, method, spatial_dims)
    return np.asarray(_run_job(name, job, plan.y)[0])


def denoise_with_report(
    y: ArrayLike | Windowed,
    *,
    sigma: float | None = None,
    method: Method = "auto",
    spatial_dims: int = 2,
) -> tuple[Any, Report]:
    """`denoise`, and a report of the method, the noise model and the RMS of what was removed.

    It reads a `Windowed` image by windows, and within `spilling_to` its result is one too.
    """
    name, plan, job = _plan_job(y, sigma, method, spatial_dims)
    result, residual = _run_job(name, job, plan.y)
    levels = np.append(plan.get_levels(), 0)[list(job.sources)]
    report = Report(
        method=name,
        sigma=levels if np.ptp(levels) else levels[0],
        sigma_estimated=sigma is None,
        noise=plan.get_noise().to_dict(),
        residual=residual,
    )
    if plan.is_bayer or plan.upsampling_factor > 1:
        report = report | {"bayer": plan.is_bayer, "upsampling_factor": plan.upsampling_factor}
    return result, report


def prepare_denoise(
    y: ArrayLike, *, sigma: float | None = None, method: Method = "auto", spatial_dims: int = 2
) -> PreparedDenoiser:
    """The estimation step of `denoise`: a pytree callable `y -> x` for `jit`, `vmap` and `grad`.

    The scaling, the noise level and the choice of denoiser stay those of this `y`, on which the
    callable equals `denoise`.

    >>> import jax
    >>> frames = np.random.default_rng(0).normal(100, 5, (3, 32, 32))
    >>> jax.vmap(prepare_denoise(frames[0], sigma=5, method="tv"))(frames).shape
    (3, 32, 32)
    """
    return _plan_job(y, sigma, method, spatial_dims)[2]


@limit_blas_threads()
def _plan_job(
    y: ArrayLike | Windowed, sigma: float | None, method: Method, spatial_dims: int
) -> tuple[str, DenoisingPlan, PreparedDenoiser]:
    sigma = None if sigma is None else validate_nonnegative(sigma, "sigma")
    plan = DenoisingPlan(_validate_input(y, spatial_dims), sigma, spatial_dims)
    if method == "auto":
        name, job = plan.prepare_default()
    else:
        name, denoiser = resolve_denoiser(method)
        job = plan.prepare_blind() if method == "blind" else plan.prepare_gaussian(denoiser)
    return name, plan, job


def _validate_input(y: ArrayLike | Windowed, spatial_dims: int) -> Grid:
    if spatial_dims not in (2, 3):
        raise InputError(f"spatial_dims must be 2 or 3, got {spatial_dims}")
    if spatial_dims == 3 and np.ndim(y) not in (3, 4):  # pyright: ignore[reportArgumentType]
        shape = np.shape(y)  # pyright: ignore
        raise InputError(f"a volume must have shape (H, W, D) or (H, W, D, C), not {shape}")
    if spatial_dims == 2 or (isinstance(y, Windowed) and y.ndim == 3):
        return validate_grid(y)
    volume = as_real_array(y, "volume")  # pyright: ignore[reportArgumentType]
    require_finite(volume, "volume")
    return volume


def _run_job(name: str, job: PreparedDenoiser, y: Grid) -> tuple[Any, float]:
    result, residual = job.apply_to_grid(y)
    if not np.isfinite(residual):
        raise InputError(f"the denoiser {name} returned NaN or infinity")
    return result, residual
