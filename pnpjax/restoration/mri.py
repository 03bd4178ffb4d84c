"""The MRI problems, for one coil and for several."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Complex, Float

from pnpjax._arrays import Scalar, get_namespace, safe_divide, safe_sqrt, squared_magnitude
from pnpjax._module import Module
from pnpjax.denoisers.noise_model import NoiseModel
from pnpjax.estimation.sensitivities import estimate_sensitivities
from pnpjax.fidelity import DataTerm, LeastSquares
from pnpjax.operators import LinearOperator, MaskedFourier
from pnpjax.operators.mri import Sense
from pnpjax.priors import Denoiser
from pnpjax.priors.phase_aligned import PhaseAligned
from pnpjax.restoration.defaults import DEFAULTS
from pnpjax.restoration.pipeline import Solve
from pnpjax.restoration.problem import Problem
from pnpjax.restoration.scaling import Scaling
from pnpjax.restoration.slices import Slices

Sampled = Bool[np.ndarray, "h w"]

_AXES = (0, 1)
_MAX_UNDERSHOOT = 0.1  # of the peak, in the zero-filled image of a non-negative object
_DENSITY_WIDTH, _MIN_DENSITY = 6 / 256, 0.05  # cycles per pixel; a fraction of the frequencies
_CG_STEPS, _START_RHO = 4, 0.01


class KSpaceLayout(Slices):
    """Converts k-space as saved to complex slices in the layout of `MaskedFourier`."""

    dc: str = eqx.field(default="corner", static=True)
    origin: str = eqx.field(default="corner", static=True)

    def convert(self, y: Any) -> Any:
        """Return complex k-space with zero for NaN, and both origins at index [0, 0]."""
        xp = get_namespace(y)
        y = y if y.dtype.kind == "c" else y[..., 0] + 1j * y[..., 1]
        y = xp.where(xp.isnan(y), 0, y)
        y = xp.fft.ifftshift(y, _AXES) if self.dc == "centre" else y
        if self.origin == "corner":
            return y
        rows, columns = (np.fft.fftfreq(side) * (side // 2) for side in y.shape[:2])
        phase = np.exp(-2j * np.pi * np.add.outer(rows, columns))
        return (y.T * phase.T.astype(y.dtype)).T

    def split(self, y: Any) -> Sequence[Any]:
        return super().split(self.convert(y))

    def merge(self, results: Sequence[Any], y: Any) -> Any:
        return super().merge(results, y if y.dtype.kind == "c" else y[..., 0])


class SingleCoilProblem(Problem):
    """y = mask ⊙ (Fx + noise), with `gains` as the mask and the square roots of the weights."""

    gains: Any
    output_scale: Any
    is_real: bool = eqx.field(static=True)

    def build_operator(self) -> LinearOperator:
        return MaskedFourier(self.gains, real=self.is_real)

    def build_data_term(self) -> DataTerm:
        return LeastSquares(self.build_operator(), self.gains * self.y)

    def compute_start(self, data: DataTerm) -> Array:
        return self.build_operator().apply_adjoint(safe_divide(self.y, self.gains))

    def compute_levels(self, data: DataTerm, x: Array) -> dict[str, Array]:
        count = jnp.sum(self.gains > 0) * self.values_per_pixel
        return {"residual": safe_sqrt(data.value(x) / count)}

    def normalize(self) -> Any:
        return ((self.gains > 0).T * (self.y / self.scaling.scale).T).T.astype(np.complex64)

    def denormalize(self, x: Any) -> Any:
        dtype = self.y.dtype if x.dtype.kind == "c" else self.y.real.dtype
        return self.scaling.denormalize(x * self.output_scale, dtype)


class MultiCoilProblem(SingleCoilProblem):
    """y_c = mask ⊙ (F(s_c ⊙ x) + noise). If `is_real`, the result is a root sum of squares.

    That is over the coil images, with the frequencies that were not measured taken from x. It
    retains what the sensitivities do not explain.
    """

    sensitivities: Any

    def build_operator(self) -> LinearOperator:
        return Sense(self.sensitivities, self.gains)

    def build_data_term(self) -> DataTerm:
        return LeastSquares(self.build_operator(), self.y, cg_steps=_CG_STEPS)

    def compute_start(self, data: DataTerm) -> Array:
        zero_filled = self.build_operator().apply_adjoint(self.y)
        return data.warm_prox(zero_filled, 1 / _START_RHO, zero_filled)[0]

    def extract_image(self, x: Array) -> Array:
        if not self.is_real:
            return x
        residual = jnp.fft.ifft2(self.y - self.build_operator().apply(x), axes=_AXES, norm="ortho")
        return safe_sqrt(squared_magnitude(self.sensitivities * x[..., None] + residual).sum(2))


def build_mri_solve(
    y: Complex[np.ndarray, "h w *coils"],
    sampled: Sampled,
    sigma: float,
    denoiser: Denoiser,
    *,
    is_real: bool,
    output_scale: float,
) -> tuple[Problem, Solve]:
    """Return the problem and the solve of one slice, whose `y` is zero where not `sampled`."""
    from scipy import fft, ndimage

    peak = float(np.abs(y).max())
    zero_filled: Any = fft.ifft2(y / peak, axes=_AXES, norm="ortho")
    contrast = float(np.linalg.norm(np.atleast_3d(zero_filled), axis=2).max())
    shared = y, Scaling(0.0, peak * contrast), NoiseModel(sigma)
    noise, prior = sigma / (peak * contrast), PhaseAligned(denoiser)
    if y.ndim == 3:
        fields = np.float32(sampled), np.float32(output_scale), is_real, estimate_sensitivities(y)
        problem = MultiCoilProblem(*shared, *fields, margin=None)
        return problem, DEFAULTS["mri-coils"].build_solve(prior, noise)
    if is_real:
        smooth = ndimage.uniform_filter(zero_filled.real / contrast, 5, mode="wrap")
        # Without the zero frequency the image's offset is unknown, and a bound would invent one.
        is_signed = smooth.min() < -_MAX_UNDERSHOOT * smooth.max() - noise or not sampled[0, 0]
        prior = _LowerBounded(denoiser, np.float32(-np.inf if is_signed else 0))
    fields = _compute_gains(sampled), np.float32(output_scale), is_real
    problem = SingleCoilProblem(*shared, *fields, margin=None)
    return problem, DEFAULTS["mri"].build_solve(prior, noise)


def _compute_gains(sampled: Sampled) -> Float[np.ndarray, "h w"]:
    """Gains that favor sparse regions, so that the noise at the denoiser's input is white.

    Its power at a frequency goes as the density of samples times the fourth power of their gain.
    """
    from scipy import ndimage

    widths = _DENSITY_WIDTH * np.array(sampled.shape)
    density = ndimage.gaussian_filter(np.float32(sampled), widths, mode="wrap") + _MIN_DENSITY
    return sampled * (density * np.mean(1 / density[sampled])) ** -0.25


class _LowerBounded(Module):
    denoiser: Denoiser
    lower: Scalar

    def __call__(self, x: Array, sigma: Array) -> Array:
        return jnp.maximum(self.denoiser(x, sigma), self.lower)
