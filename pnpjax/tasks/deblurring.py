"""Deblurring in one call."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Float

from pnpjax._threads import limit_blas_threads
from pnpjax.errors import InputError
from pnpjax.estimation import psf_refinement
from pnpjax.models import tables
from pnpjax.restoration import ChannelGroups, Method, PreparedJob, Report
from pnpjax.restoration.blur_methods import plan_deblurring
from pnpjax.restoration.linear import LINEAR_METHODS
from pnpjax.restoration.methods import get_method_name
from pnpjax.restoration.pipeline import make_convergent
from pnpjax.tasks.inputs import as_real_array, validate_image, validate_nonnegative
from pnpjax.tasks.psf import has_psf_per_channel, prepare_psf
from pnpjax.tasks.volume_deblurring import prepare_volume_deblur

Image = Float[np.ndarray, "h w *c"]

METHODS = tables.DEBLUR_METHODS

_MIN_SIDE = 8


def deblur(
    y: ArrayLike,
    psf: ArrayLike,
    *,
    method: Method = "auto",
    lam: float | None = None,
    sigma: float | None = None,
    spatial_dims: int = 2,
    spacing: Sequence[float] | None = None,
    refine_psf: bool = False,
) -> Image:
    """Estimate x from y = psf ⊛ x + noise, with no parameter to set.

    The result is a float array with the size and units of `y`, unclipped, and scaling `y` scales
    it. The border beyond the frame, signal-dependent noise, hot and dead pixels and clipping
    are modeled.

    Args:
        y: The image, (H, W) or (H, W, C), of any real type.
        psf: The blur, with any positive sum: (kh, kw), or (kh, kw, C) for one per channel. See
            `pnpjax.tasks.psf.prepare_psf` for its center.
        method: One of

            - `"auto"`: `"pnp"`, or on a dark or point-like scene whichever of that, TV and a
              sparse prior, with or without x ≥ 0, best predicts withheld pixels;
            - `"pnp"`: HQS (Zhang et al., 2021) with the `"restoration"` network;
            - `"convergent"`: a certified solve, whose certificate is in the report;
            - any denoiser, or its name or file: the same with that denoiser;
            - `"tv"`: total variation, with `lam` chosen on withheld pixels;
            - `"tikhonov"`: a linear filter, with `lam` chosen from the spectrum;
            - `"self-regularized"`: Yoo's (2016) periodic filter, whose `lam` is fragile.
        lam: For the last three methods, the weight to use instead of choosing one.
        sigma: For the others and `"tv"`, the noise level in the units of `y`, instead of the
            estimate. A larger one gives a smoother result.
        spatial_dims: 3 for a volume (H, W, D) or (H, W, D, C), with a PSF (kh, kw, kd).
        spacing: A volume's voxel size along (H, W, D), in any unit. The priors of `"auto"` and
            `"tv"` then smooth alike in all directions of space.
        refine_psf: Whether to first fit the width and orientation of a 2-D PSF to the image.

    Example:
        >>> y = np.tile(np.clip(np.arange(32) - 14, 0, 3) * 50, (32, 1))
        >>> abs(deblur(y, np.ones((1, 3)), method="tv")[0, 14:18]).round(-1).tolist()
        [0.0, 0.0, 150.0, 150.0]
    """
    options = {"spatial_dims": spatial_dims, "spacing": spacing, "refine_psf": refine_psf}
    return deblur_with_report(y, psf, method=method, lam=lam, sigma=sigma, **options)[0]


def deblur_with_report(
    y: ArrayLike,
    psf: ArrayLike,
    *,
    method: Method = "auto",
    lam: float | None = None,
    sigma: float | None = None,
    spatial_dims: int = 2,
    spacing: Sequence[float] | None = None,
    refine_psf: bool = False,
) -> tuple[Image, Report]:
    """`deblur`, and what it chose. A `"residual"` well above `"sigma"` indicates a wrong PSF.

    Where bands are restored separately, each per-band entry of the report is a list.
    """
    options = {"spatial_dims": spatial_dims, "spacing": spacing, "refine_psf": refine_psf}
    return prepare_deblur(y, psf, method=method, lam=lam, sigma=sigma, **options).run()


@limit_blas_threads()
def prepare_deblur(
    y: ArrayLike,
    psf: ArrayLike,
    *,
    method: Method = "auto",
    lam: float | None = None,
    sigma: float | None = None,
    spatial_dims: int = 2,
    spacing: Sequence[float] | None = None,
    refine_psf: bool = False,
) -> PreparedJob:
    """The estimation of `deblur`, as a function `y -> x` that takes `jit`, `vmap` and `grad`.

    Example:
        >>> import jax
        >>> y = np.random.default_rng(0).random((16, 16))
        >>> job = prepare_deblur(y, np.ones((1, 3)), method="tikhonov")
        >>> jax.vmap(job)(np.stack([y, y[::-1]])).shape
        (2, 16, 16)
    """
    name = _validate_method(method, lam, sigma)
    lam = None if lam is None else validate_nonnegative(lam, "lam")
    sigma = None if sigma is None else validate_nonnegative(sigma, "sigma")
    if spatial_dims not in (2, 3) or (refine_psf and spatial_dims == 3):
        raise InputError(f"spatial_dims must be 2, or 3 without refine_psf; got {spatial_dims}")
    if spatial_dims == 3:
        return prepare_volume_deblur(y, psf, method, name, lam, sigma, spacing)
    if spacing is not None:
        raise InputError("spacing is a volume's voxel size, and needs spatial_dims=3")
    if method == "convergent":
        return make_convergent(
            prepare_deblur(y, psf, method="pnp", sigma=sigma, refine_psf=refine_psf)
        )
    y = validate_image(y)
    layout, kernels = _assign_kernels(y, psf, refine_psf)
    if min(y.shape[:2]) < _MIN_SIDE:
        raise InputError(
            f"an image of shape {y.shape} is too small to deblur: it needs {_MIN_SIDE} rows "
            "and columns, with channels last"
        )
    plan = LINEAR_METHODS.get(name, plan_deblurring)
    parts = zip(layout.split(y), itertools.cycle(kernels))
    plans = [plan(part, kernel.astype(y.dtype), method, lam, sigma) for part, (kernel, _) in parts]
    psf_report = Report.stack([{"psf": report} for _, report in kernels])
    report = Report.stack([report for *_, report in plans]) | {"method": name} | psf_report
    return PreparedJob(y, [(problem, solve) for problem, solve, _ in plans], report, layout)


def _assign_kernels(y: Image, psf: ArrayLike, refine: bool) -> tuple[ChannelGroups, list[Any]]:
    """The groups of channels, and a kernel with its report for all groups or for each."""
    psf = as_real_array(psf, "PSF")
    if has_psf_per_channel(psf, y.shape):
        varied = np.flatnonzero(np.ptp(y, axis=(0, 1))).tolist()
        layout = ChannelGroups(tuple((index,) for index in varied), tuple(range(y.shape[2])))
        pairs = [(y[..., index], psf[..., index]) for index in varied]
    else:
        layout, pairs = ChannelGroups.from_image(y, joint=False), [(y, psf)]
    kernels = []
    for image, raw in pairs:
        kernel, report = prepare_psf(raw, y.shape)
        if refine:
            refined = psf_refinement.refine_psf(image, kernel)
            kernel = np.asarray(refined.psf, float)
            report |= {"warp": refined.params, "shape": kernel.shape}
        kernels.append((kernel, report))
    return layout, kernels


def _validate_method(method: Method, lam: float | None, sigma: float | None) -> str:
    name = get_method_name(method, METHODS)
    if lam is not None and name not in ("tv", *LINEAR_METHODS):
        raise InputError(f"the method {name} takes no lam; give sigma, or use tv or tikhonov")
    if sigma is not None and name in LINEAR_METHODS:
        raise InputError(f"the method {name} takes no sigma; give lam instead")
    return name
