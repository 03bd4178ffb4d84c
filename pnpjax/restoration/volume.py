"""The deblurring problem of a volume, and the estimation that chooses its solve."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pnpjax._arrays import Scalar, get_namespace
from pnpjax._module import Module
from pnpjax.deconvolution.noise_model import estimate_from_sample
from pnpjax.denoisers.noise_model import NoiseModel
from pnpjax.estimation import estimate_noise
from pnpjax.estimation.volume_psf import crop_center
from pnpjax.operators import Composition, Convolution, Crop, fourier
from pnpjax.priors import Slicewise
from pnpjax.restoration.defaults import DEFAULTS
from pnpjax.restoration.defects import Defects, find_defects
from pnpjax.restoration.layout import Layout
from pnpjax.restoration.methods import Method, load_prior
from pnpjax.restoration.pipeline import Plan
from pnpjax.restoration.problem import Problem
from pnpjax.restoration.scaling import Scaling
from pnpjax.solvers import iterate
from pnpjax.solvers.masked_admm import MaskedADMM

Volume = Float[np.ndarray, "h w d"]
Kernel = Float[np.ndarray, "kh kw kd"]

VOLUME_METHODS = ("auto", "tv", "tikhonov")

_STEPS = 16
_MIN_BORDER = 16  # opposite faces share one border, of half the PSF but at least this
_TILE_MARGIN = 8
_MAX_SPECTRUM_SIDE = 128
_MIN_NOISE = 1e-3  # fraction of the range
_RHO_PER_NOISE = 0.2
_LAM_FACTOR, _SLOPE_RANGE = 0.08, (2.0, 6.0)  # lam = factor · slope · noise · √(Tikhonov's lam)
_NEGATIVE_THRESHOLD = 3.0  # noise levels, for the mean of 27 voxels


class VolumeProblem(Problem):
    """y = crop(psf ⊛ x) + noise in three dimensions, with an unknown border."""

    psf: Kernel

    def build_operator(self) -> Composition:
        grid = tuple(
            fourier.fast_length(max(side + min(size - 1, max(size // 2, _MIN_BORDER)), size))
            for side, size in zip(self.y.shape, self.psf.shape, strict=True)
        )
        transfer = fourier.transfer_function(jnp.asarray(self.psf), grid, 3)
        return Composition(Crop(grid, self.y.shape, (0, 0, 0)), Convolution(transfer, grid, 3))

    def extract_image(self, x: Array) -> Array:
        return self.build_operator().outer.apply(x)


class VolumeChannels(Layout):
    """Splits an (H, W, D) or (H, W, D, C) array into one volume per channel."""

    def split(self, y: Any) -> Sequence[Any]:
        return [y] if y.ndim == 3 else [y[..., index] for index in range(y.shape[3])]

    def merge(self, results: Sequence[Any], y: Any) -> Any:
        return results[0] if y.ndim == 3 else get_namespace(y).stack(results, axis=3)


class DerivativeSolve(Module):
    """`MaskedADMM` on the data term of a `VolumeProblem`."""

    lam: Scalar
    rho: Scalar
    lower: Scalar
    spacing: Float[np.ndarray, " 3"]
    order: int = eqx.field(static=True)
    steps: int = eqx.field(static=True, default=_STEPS)

    def __call__(self, data: Any, start: Array) -> Array:
        embed, clipping = data.operator.outer.apply_adjoint, getattr(data, "clipping", None)
        solver = MaskedADMM(
            data.operator.inner,
            embed(data.y),
            embed(getattr(data, "weights", jnp.ones_like(data.y))),
            None if clipping is None else embed(clipping.astype(start.dtype)),
            self.lower,
            self.order,
            jnp.asarray(self.spacing),
        )
        params = {"lam": self.lam, "rho": self.rho}
        return iterate(solver, solver.init(start), params, steps=self.steps).x


class _TikhonovSolve(Module):
    lam: Scalar

    def __call__(self, data: Any, start: Array) -> Array:
        laplacian = fourier.smoother_spectrum("laplacian", start.shape, start.dtype, 3)
        mean = jnp.full_like(start, start.mean())
        return data.warm_prox(mean, 1 / (self.lam * (laplacian + 1e-3) + 1e-9), start)[0]


def plan_volume_deblurring(
    y: Volume,
    psf: Kernel,
    method: Method,
    lam: float | None,
    sigma: float | None,
    spacing: Float[np.ndarray, " 3"],
) -> Plan:
    """The problem, its solve and their report, for one validated channel."""
    from scipy import ndimage

    defects = _estimate_defects(y, psf, sigma, is_linear=method == "tikhonov")
    scaling = Scaling.from_image(defects.repaired.reshape(len(y), -1, 1), shared=True)
    normalized = scaling.normalize(defects.repaired)
    center = crop_center(normalized, [_MAX_SPECTRUM_SIDE] * 3)
    spectrum = estimate_from_sample(center, crop_center(psf, center.shape), spatial_dims=3)
    level = max(float(spectrum.sigma) if sigma is None else sigma / scaling.contrast, _MIN_NOISE)
    tikhonov_lam = float(spectrum.lam) * (level / max(float(spectrum.sigma), _MIN_NOISE)) ** 2
    noise = NoiseModel(level * scaling.contrast, correlation=float(spectrum.correlation))
    margin = _TILE_MARGIN + max(psf.shape[:2]) // 2
    problem = VolumeProblem(y, scaling, noise, psf, margin=margin, **defects.fields)

    if method == "tikhonov":
        lam = tikhonov_lam if lam is None else lam
        return problem, _TikhonovSolve(np.asarray(lam, y.dtype)), {"lam": lam}
    if method not in VOLUME_METHODS:
        name, denoiser = load_prior("default" if method == "pnp" else method)
        defaults = DEFAULTS["deblur-denoiser"]
        solve = defaults.build_solve(Slicewise(denoiser), level)
        return problem, solve, {"prior": name, "steps": defaults.steps} | defects.report

    if lam is None:
        # A steep spectrum marks smooth objects, which tolerate more smoothing than fine ones.
        slope = float(np.clip(spectrum.slope, *_SLOPE_RANGE))
        lam = _LAM_FACTOR * slope * level * tikhonov_lam**0.5
    zero = float(scaling.normalize(np.zeros(1))[0])
    is_signed = ndimage.uniform_filter(normalized, 3).min() < zero - _NEGATIVE_THRESHOLD * level
    weight, rho, lower = np.array(
        [lam, _RHO_PER_NOISE * level, -np.inf if is_signed else zero], y.dtype
    )
    # Lengths are in units of the cube with a voxel's volume, for which the rule for lam holds.
    relative_spacing = (spacing / np.cbrt(spacing).prod()).astype(y.dtype)
    order = 1 if method == "tv" else 2
    solve = DerivativeSolve(
        np.asarray(weight), np.asarray(rho), np.asarray(lower), relative_spacing, order
    )
    report: dict[str, Any] = {
        "prior": "tv" if method == "tv" else "hessian",
        "nonnegative": not is_signed,
    }
    report |= {"spacing": spacing.tolist()}
    return problem, solve, report | {"lam": lam, "steps": solve.steps} | defects.report


def _estimate_defects(y: Volume, psf: Kernel, sigma: float | None, is_linear: bool) -> Defects:
    """The weights, outliers and clipping, from the slices laid side by side as one image."""
    if is_linear:
        return Defects(y, None, None)
    slices = y.swapaxes(1, 2).reshape(len(y), -1, 1)
    noise = estimate_noise(slices, sigma=sigma)
    focus = psf[..., psf.max((0, 1)).argmax()]
    repaired, weights, clipping = (
        None if array is None else array.reshape(len(y), -1, y.shape[1]).swapaxes(1, 2)
        for array in find_defects(slices, noise, focus / focus.sum())
    )
    # Tempered, since the same weights also set how strongly the prior smooths each voxel.
    weights = None if weights is None else np.sqrt(weights)
    return Defects(np.asarray(repaired), weights, clipping)
