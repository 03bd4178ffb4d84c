"""Periodic convolution, and the data steps of operators that start with one."""

import math

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Inexact

from pnpjax._arrays import Shape, safe_divide, safe_sqrt, squared_magnitude
from pnpjax.linalg.cg import cg
from pnpjax.operators import fourier
from pnpjax.operators.base import (
    Bounds,
    Composition,
    DataStep,
    LinearOperator,
    Misfit,
    Signal,
    refine,
)
from pnpjax.operators.sampling import Downsample


class Convolution(LinearOperator):
    """Ax = F⁻¹(transfer ⊙ Fx), given the filter's half spectrum. `Blur` builds it from a PSF.

    In its data steps `rho` may be a spectrum R, for the penalty ½ (x − v)ᵀ F⁻¹ R F (x − v).
    """

    transfer: Inexact[Array, "..."]
    input_shape: Shape = eqx.field(static=True)
    output_shape: Shape = eqx.field(static=True)
    spatial_dims: int = eqx.field(static=True)

    def __init__(
        self, transfer: Inexact[Array, "..."], shape: Shape, spatial_dims: int = 2
    ) -> None:
        self.transfer, self.spatial_dims = transfer, spatial_dims
        self.input_shape = self.output_shape = shape

    @property
    def power(self) -> Float[Array, "..."]:
        """|transfer|², the eigenvalues of AᵀA."""
        return squared_magnitude(self.transfer)

    def to_spectrum(self, x: Signal) -> Signal:
        """Fx, laid out like `transfer`."""
        return fourier.forward(x, self.spatial_dims)

    def to_image(self, spectrum: Signal) -> Signal:
        """The inverse of `to_spectrum`."""
        return fourier.inverse(spectrum, self.input_shape, self.spatial_dims)

    def apply(self, x: Signal) -> Signal:
        return self._apply_filter(self.transfer, x)

    def apply_adjoint(self, y: Signal) -> Signal:
        return self._apply_filter(self.transfer.conj(), y)

    def normal(self, x: Signal) -> Signal:
        return self._apply_filter(self.power, x)

    def fuse(self, outer: LinearOperator) -> LinearOperator | None:
        if isinstance(outer, Convolution) and outer.spatial_dims == self.spatial_dims:
            return Convolution(outer.transfer * self.transfer, self.input_shape, self.spatial_dims)
        if isinstance(outer, Downsample) and self.spatial_dims == 2:
            is_divisible = all(side % outer.factor == 0 for side in self.input_shape[:2])
            return DownsampledConvolution(outer, self) if is_divisible else None
        return None

    def initial_guess(self, y: Signal) -> Signal:
        """`y` divided by the gain at zero frequency, or zeros if that gain is small."""
        gain = self.transfer[(0,) * self.spatial_dims].real
        return y * jnp.where(gain**2 > 0.01 * self.power.max(), safe_divide(1, gain), 0)

    def spectrum_bounds(self) -> Bounds:
        return self.power.min(), self.power.max()

    def build_misfit(self, y: Signal) -> Misfit:
        """By Parseval's theorem, which saves the inverse transform."""
        shape, dims, spectrum = self.input_shape, self.spatial_dims, self.to_spectrum(y)
        weights = fourier.parseval_weights(shape, y.dtype, dims) / math.prod(shape[:dims])
        return lambda x: jnp.sum(
            weights * squared_magnitude(self.transfer * self.to_spectrum(x) - spectrum)
        )

    def data_step(self, y: Signal, cg_steps: int | None = None) -> DataStep:
        power, back = self.power, self.transfer.conj() * self.to_spectrum(y)

        def solve_data_step(v: Signal, rho: Float[ArrayLike, "..."], _: Signal) -> Signal:
            spectrum = (back + rho * self.to_spectrum(v)) * safe_divide(1, power + rho)
            return self.to_image(spectrum)

        return solve_data_step

    def weighted_data_step(
        self, weights: Float[Array, "..."], back: Signal, cg_steps: int | None
    ) -> DataStep:
        """The data step of S·A, given the diagonal `weights` of SᵀS and `back` = Sᵀy.

        Conjugate gradients run on the spectrum. There the periodic solve, which preconditions
        them, is a division, so each step costs one pair of transforms.
        """
        shape, dims = self.input_shape, self.spatial_dims
        counts = fourier.parseval_weights(shape, back.dtype, dims)
        isometry = jnp.sqrt(counts / math.prod(shape[:dims]))
        blur, blur_adjoint = self.transfer / isometry, self.transfer.conj() * isometry
        periodic_power = self.power * weights.max()
        back = blur_adjoint * self.to_spectrum(back)

        def apply_normal(spectrum: Array) -> Array:
            return blur_adjoint * self.to_spectrum(weights * self.to_image(blur * spectrum))

        def solve_data_step(v: Signal, rho: Float[ArrayLike, "..."], guess: Signal) -> Signal:
            inverse = safe_divide(1, periodic_power + rho)
            v, guess = isometry * self.to_spectrum(v), isometry * self.to_spectrum(guess)
            spectrum = refine(apply_normal, back, v, rho, guess, cg_steps, lambda r: inverse * r)
            return self.to_image(spectrum / isometry)

        return solve_data_step

    def downsampled_power(self, factor: int) -> Float[Array, "h half *c"]:
        """The eigenvalues of S·A·Aᵀ·Sᵀ, where S keeps every `factor`-th row and column.

        That map is a convolution on the coarse grid with the subsampled autocorrelation.
        """
        autocorrelation = fourier.inverse(self.power, self.input_shape)
        return jnp.maximum(fourier.forward(autocorrelation[::factor, ::factor]).real, 0)

    def _apply_filter(self, spectrum: Array, x: Signal) -> Signal:
        return fourier.inverse(spectrum * self.to_spectrum(x), x.shape, self.spatial_dims)


class DownsampledConvolution(Composition):
    """Downsampling after a periodic convolution, by a factor that divides the sides.

    The data step is x = v + Aᵀ(AAᵀ + rho)⁻¹(y − Av), where AAᵀ is a convolution on the coarse grid.
    Zhao et al., "Fast single image super-resolution using a new analytical solution" (2016).
    """

    outer: Downsample  # pyright: ignore[reportIncompatibleVariableOverride]
    inner: Convolution  # pyright: ignore[reportIncompatibleVariableOverride]

    def __init__(self, downsample: Downsample, convolution: Convolution) -> None:
        super().__init__(downsample, convolution)

    @property
    def coarse_power(self) -> Float[Array, "h half *c"]:
        """The eigenvalues of AAᵀ."""
        return self.inner.downsampled_power(self.outer.factor)

    def spectrum_bounds(self) -> Bounds:
        return jnp.zeros(()), self.coarse_power.max()

    def data_step(self, y: Signal, cg_steps: int | None = None) -> DataStep:
        power = self.coarse_power

        def solve_data_step(v: Signal, rho: Float[ArrayLike, "..."], _: Signal) -> Signal:
            misfit = fourier.forward(y - self.apply(v)) * safe_divide(1, power + rho)
            return v + self.apply_adjoint(fourier.inverse(misfit, y.shape))

        return solve_data_step

    def weighted_data_step(
        self, weights: Float[Array, "..."], back: Signal, cg_steps: int | None
    ) -> DataStep:
        """Conjugate gradients on the coarse grid, preconditioned by the unweighted solve."""
        if cg_steps is not None:  # a truncated solve needs a warm start, so it runs on x
            return super().weighted_data_step(weights, back, cg_steps)
        power, roots = self.coarse_power, safe_sqrt(weights)
        inverse_roots = safe_divide(1, roots)

        def apply_filter(spectrum: Array, scale: Array, w: Signal) -> Signal:
            return scale * fourier.inverse(spectrum * fourier.forward(scale * w), w.shape)

        def solve_data_step(v: Signal, rho: Float[ArrayLike, "..."], _: Signal) -> Signal:
            inverse = safe_divide(1, power + rho / weights.max())
            dual = cg(
                lambda w: apply_filter(power, roots, w) + rho * w,
                inverse_roots * back - roots * self.apply(v),
                precondition=lambda r: apply_filter(inverse, inverse_roots, r),
            )
            return v + self.apply_adjoint(roots * dual)

        return solve_data_step
