"""Video snapshot compressive imaging."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from pnpjax._arrays import Shape, as_inexact, safe_divide
from pnpjax.errors import InputError
from pnpjax.operators.base import Bounds, DataStep, LinearOperator, Signal, as_shape


class Snapshot(LinearOperator):
    """Ax = Σ_b mask_b ⊙ x_b: frames, each behind its own mask, add up in one exposure.

    AAᵀ is diagonal, so the data step is exact, also for `rho` = 0. Llull et al., "Coded aperture
    compressive temporal imaging" (2013).

    Args:
        mask: What share of each pixel of each frame reaches the sensor, (H, W, frames).

    Example:
        >>> Snapshot(jnp.array([[[1, 0, 1]]]))(jnp.array([[[2.0, 3.0, 4.0]]])).tolist()
        [[6.0]]
    """

    mask: Float[Array, "h w frames"]
    input_shape: Shape = eqx.field(static=True)
    output_shape: Shape = eqx.field(static=True)

    def __init__(self, mask: ArrayLike) -> None:
        self.mask = as_inexact(mask)
        if self.mask.ndim != 3 or jnp.iscomplexobj(self.mask):
            raise InputError(
                f"the mask must be real, of shape (H, W, frames), not {self.mask.dtype} of shape "
                f"{self.mask.shape}"
            )
        self.input_shape = as_shape(self.mask.shape)
        self.output_shape = self.input_shape[:2]

    @property
    def power(self) -> Float[Array, "h w"]:
        """Σ_b mask_b², the diagonal of AAᵀ."""
        return jnp.sum(self.mask**2, axis=2)

    @property
    def is_exposed(self) -> Bool[Array, "h w"]:
        """Where the masks are neither shut nor cancel, so that a still scene is measured."""
        return 2 * self.mask.sum(axis=2) ** 2 > self.power

    def apply(self, x: Signal) -> Signal:
        return jnp.sum(self.mask * x, axis=2)

    def apply_adjoint(self, y: Signal) -> Signal:
        return self.mask * y[..., None]

    def initial_guess(self, y: Signal) -> Signal:
        """The still scene that explains `y`, with its mean where the masks are shut or cancel."""
        exposure = self.mask.sum(axis=2)
        mean = safe_divide(jnp.sum(exposure * y), jnp.sum(exposure**2))
        still = jnp.where(self.is_exposed, safe_divide(y, exposure), mean)
        return jnp.broadcast_to(still[..., None], self.input_shape)

    def spectrum_bounds(self) -> Bounds:
        return self.power.min() * (self.input_shape[2] == 1), self.power.max()

    def data_step(self, y: Signal, cg_steps: int | None = None) -> DataStep:
        power = self.power
        return lambda v, rho, _: v + self.apply_adjoint(safe_divide(y - self.apply(v), power + rho))
