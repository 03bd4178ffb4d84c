"""The linear methods of `deblur`. They load no network, so they model only a level and outliers."""

from typing import Any

import numpy as np
from jaxtyping import Array, Float

from pnpjax import deconvolution
from pnpjax._module import Module
from pnpjax.deconvolution.boundary import CG_STEPS
from pnpjax.deconvolution.noise_model import estimate_from_sample
from pnpjax.denoisers.impulses import replace_impulses
from pnpjax.denoisers.noise_level import estimate_sample_sigma
from pnpjax.denoisers.noise_model import NoiseModel
from pnpjax.errors import InputError
from pnpjax.estimation.outliers import has_impulse_noise
from pnpjax.estimation.psf import STOP_BAND_GAIN, Kernel, compute_weak_gain
from pnpjax.restoration.blur import BlurProblem, pad_psf_to_grid
from pnpjax.restoration.defects import find_defects
from pnpjax.restoration.pipeline import Plan
from pnpjax.restoration.scaling import Scaling, compute_peak
from pnpjax.tiling.windowed import sample_mosaic

Image = Float[np.ndarray, "h w c"]

_MAX_SIGMA_RATIO = 0.8


def plan_tikhonov(
    y: Image, psf: Kernel, method: Any, lam: float | None, sigma: float | None
) -> Plan:
    """Laplacian smoothing with an unknown boundary; `lam` comes from the image's spectrum."""
    problem, estimated_lam = _build_problem(y, psf, Scaling.from_image(y, shared=True), "unknown")
    report = {"steps": CG_STEPS, "noise_correlation": problem.noise.correlation}
    if lam is None:
        lam, (low, high) = estimated_lam, deconvolution.LAM_BOUNDS
        if lam < 1.01 * low:
            report["warning"] = "lam is at its lower limit: the image shows almost no noise"
        if lam > 0.99 * high:
            report["warning"] = "lam is at its upper limit: the image shows almost no detail"
    return _build_plan(problem, lam, report)


def plan_self_regularized(
    y: Image, psf: Kernel, method: Any, lam: float | None, sigma: float | None
) -> Plan:
    """Yoo's SRH1: the periodic Tikhonov filter, with the Laplacian, at the `lam` of the bias."""
    scaling, report = Scaling(0.0, compute_peak(y)), {}  # its stopping rule depends on the offset
    if lam is None:
        image = scaling.normalize(y[..., 0] if y.shape[2] == 1 else y)
        result = deconvolution.self_regularize(image, psf)
        lam, report["steps"] = float(result.lam), result.solution.steps
        low, high = deconvolution.LAM_BOUNDS
        if not low <= lam <= high:
            raise InputError(
                f"self-regularization gives a degenerate lam, {lam:.1e}, from the first pixel of "
                'the image and the center of the PSF; use the method "tikhonov"'
            )
    return _build_plan(_build_problem(y, psf, scaling, "periodic")[0], lam, report)


LINEAR_METHODS = {"tikhonov": plan_tikhonov, "self-regularized": plan_self_regularized}


def _build_problem(
    y: Image, psf: Kernel, scaling: Scaling, boundary: str
) -> tuple[BlurProblem, float]:
    """The problem, and the `lam` that its spectrum suggests."""
    sample = sample_mosaic(y)
    sample = replace_impulses(sample) if has_impulse_noise(sample) else sample
    patch_noise = NoiseModel(estimate_sample_sigma(sample))
    repaired, weights, _ = find_defects(y, patch_noise, psf)
    normalized = scaling.normalize(repaired)
    spectrum = estimate_from_sample(normalized, psf)
    sigma, lam = float(spectrum.sigma), float(spectrum.lam)
    # Without a stop band the spectrum cannot separate fine texture from noise; flat patches can.
    if compute_weak_gain(psf) > STOP_BAND_GAIN:
        patch_sigma = patch_noise.sigma / scaling.contrast
        if patch_sigma < _MAX_SIGMA_RATIO * sigma:
            lam = max(lam * (patch_sigma / spectrum.white_sigma) ** 2, deconvolution.LAM_BOUNDS[0])
            sigma = patch_sigma
    noise = NoiseModel(sigma * scaling.contrast, correlation=float(spectrum.correlation))
    psf = pad_psf_to_grid(psf, y.shape, boundary)
    return BlurProblem(y, scaling, noise, psf, boundary, weights=weights, margin=None), float(lam)


def _build_plan(problem: BlurProblem, lam: float, report: dict[str, Any]) -> Plan:
    report = {"smoother": "laplacian", "boundary": problem.boundary, "lam": lam, **report}
    return problem, _Tikhonov(np.asarray(lam, problem.y.dtype)), report


class _Tikhonov(Module):
    lam: Any

    def __call__(self, data: Any, start: Array) -> Array:
        return deconvolution.tikhonov_beyond_frame(data.operator, data.y, self.lam)
