"""Undersampled k-space."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Inexact

from pnpjax._arrays import Shape, as_inexact, safe_divide
from pnpjax.errors import InputError
from pnpjax.operators import fourier
from pnpjax.operators.base import Bounds, DataStep, LinearOperator, Signal
from pnpjax.operators.sampling import Mask


class MaskedFourier(LinearOperator):
    """Ax = mask ⊙ Fx, with F the unitary 2-D DFT: single-coil Cartesian MRI.

    The zero frequency is at index [0, 0], as `fft2(x, norm="ortho")` leaves it. The data step is
    exact. Over real images a sample at k also measures −k, and the step accounts for that.
    Lustig, Donoho and Pauly, "Sparse MRI" (2007).

    Args:
        mask: True or 1 where a frequency is measured, or any weight per frequency.
        shape: The image's shape, if it has channels that share an (H, W) mask.
        real: Whether the unknown is real. Priors for real images need that.

    Example:
        >>> MaskedFourier(jnp.eye(2))(jnp.ones((2, 2))).real.tolist()
        [[2.0, 0.0], [0.0, 0.0]]
    """

    sampling: Mask
    real: bool = eqx.field(static=True)
    input_shape: Shape = eqx.field(static=True)
    output_shape: Shape = eqx.field(static=True)

    def __init__(self, mask: ArrayLike, shape: Shape | None = None, *, real: bool = False) -> None:
        self.sampling, self.real = Mask(mask, shape), real
        self.input_shape = self.output_shape = self.sampling.input_shape
        if jnp.ndim(mask) < 2:
            raise InputError(f"a mask of k-space needs two axes, not shape {jnp.shape(mask)}")

    @property
    def complex_input(self) -> bool:
        return not self.real

    def apply(self, x: Signal) -> Signal:
        return self.sampling.apply(_apply_fft(x))

    def apply_adjoint(self, y: Signal) -> Signal:
        x = _apply_ifft(self.sampling.apply_adjoint(y))
        return x.real if self.real else x

    def normal(self, x: Signal) -> Signal:
        return self._to_image(self._compute_eigenvalues() * self._to_spectrum(x))

    def fuse(self, outer: LinearOperator) -> LinearOperator | None:
        if not isinstance(outer, Mask):
            return None
        mask = jnp.broadcast_to(outer.mask * self.sampling.mask, self.input_shape)
        return MaskedFourier(mask, real=self.real)

    def spectrum_bounds(self) -> Bounds:
        power = self._compute_eigenvalues()
        return power.min(), power.max()

    def data_step(self, y: Signal, cg_steps: int | None = None) -> DataStep:
        power = self._compute_eigenvalues()
        # Rounding in unmeasured frequencies would otherwise be divided by a tiny rho.
        back = jnp.where(power > 0, self._to_spectrum(self.apply_adjoint(y)), 0)

        def solve_data_step(v: Signal, rho: Float[ArrayLike, "..."], _: Signal) -> Signal:
            misfit = back - power * self._to_spectrum(v)
            return v + self._to_image(misfit * safe_divide(1, power + rho))

        return solve_data_step

    def _compute_eigenvalues(self) -> Float[Array, "..."]:
        """The eigenvalues of AᴴA, laid out like `_to_spectrum`."""
        power = self.sampling.gram_diagonal()
        if not self.real:
            return power
        mirrored = jnp.roll(power[::-1, ::-1], (1, 1), (0, 1))
        return ((power + mirrored) / 2)[:, : power.shape[1] // 2 + 1]

    def _to_spectrum(self, x: Signal) -> Signal:
        return fourier.forward(x) if self.real else _apply_fft(x)

    def _to_image(self, spectrum: Signal) -> Signal:
        return fourier.inverse(spectrum, self.input_shape) if self.real else _apply_ifft(spectrum)


class Sense(LinearOperator):
    """(Ax)_c = mask ⊙ F(s_c ⊙ x), with s_c the sensitivity of coil c: multi-coil Cartesian MRI.

    F is that of `MaskedFourier`. The data step uses conjugate gradients. Pruessmann et al.,
    "SENSE: sensitivity encoding for fast MRI" (1999).

    Args:
        sensitivities: Complex, (H, W, coils), as from `pj.estimation.estimate_sensitivities`.
        mask: True or 1 where a frequency is measured, or any weight per frequency, (H, W).

    Example:
        >>> A = Sense(jnp.ones((2, 2, 1)) * jnp.array([1, 1j]), jnp.eye(2))
        >>> A(jnp.ones((2, 2)))[0, 0].tolist()
        [(2+0j), 2j]
    """

    sensitivities: Inexact[Array, "h w coils"]
    transform: MaskedFourier
    input_shape: Shape = eqx.field(static=True)
    output_shape: Shape = eqx.field(static=True)

    def __init__(self, sensitivities: ArrayLike, mask: ArrayLike) -> None:
        self.sensitivities = as_inexact(sensitivities)
        self.output_shape = self.sensitivities.shape
        self.input_shape = self.output_shape[:2]
        if len(self.output_shape) != 3 or jnp.shape(mask) != self.input_shape:
            raise InputError(
                "sensitivities must have shape (H, W, coils) and mask (H, W), not "
                f"{self.output_shape} and {jnp.shape(mask)}"
            )
        self.transform = MaskedFourier(mask, self.output_shape)

    @property
    def complex_input(self) -> bool:
        return True

    def apply(self, x: Signal) -> Signal:
        return self.transform.apply(self.sensitivities * x[..., None])

    def apply_adjoint(self, y: Signal) -> Signal:
        return jnp.sum(self.sensitivities.conj() * self.transform.apply_adjoint(y), axis=2)


def _apply_fft(x: Signal) -> Signal:
    return jnp.fft.fft2(x, axes=(0, 1), norm="ortho")


def _apply_ifft(spectrum: Signal) -> Signal:
    return jnp.fft.ifft2(spectrum, axes=(0, 1), norm="ortho")
