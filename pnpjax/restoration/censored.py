"""The data term for measurements with unequal variances, outliers and clipping."""

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import Signal, squared_magnitude
from pnpjax.fidelity import DataTerm, LeastSquares
from pnpjax.operators import LinearOperator, Mask

_ACTIVE_SET_STEPS = 3


class CensoredLeastSquares(DataTerm):
    """f(x) = ½ Σ w · |Ax − y|², without the clipped measurements that Ax already exceeds.

    Its prox repeats a weighted least-squares prox on the active set (a semismooth Newton method).

    Attributes:
        operator: The forward model A.
        y: The measurements.
        weights: w, the relative inverse variances, shaped like `y`. Zero rejects a measurement.
        clipping: 1 where the constraint is Ax ≥ y, −1 where it is Ax ≤ y, and 0 elsewhere.
        cg_steps: As for `LeastSquares`.
    """

    operator: LinearOperator
    y: Signal
    weights: Float[Array, "..."]
    clipping: Array | None = None
    cg_steps: int | None = eqx.field(static=True, default=None)

    def value(self, x: Signal) -> Float[Array, ""]:
        return jnp.sum(self._compute_weights(x) * squared_magnitude(self.operator(x) - self.y)) / 2

    def gradient(self, x: Signal) -> Signal:
        return self.operator.adjoint(self._compute_weights(x) * (self.operator(x) - self.y))

    def prox(self, v: Signal, t: ArrayLike) -> Signal:
        return self._descend(v, t, v, 10 * _ACTIVE_SET_STEPS)

    def warm_start(self, x: Signal) -> Signal:
        return x

    def warm_prox(self, v: Signal, t: ArrayLike, warm: Signal) -> tuple[Signal, Signal]:
        x = self._descend(v, t, warm, _ACTIVE_SET_STEPS)
        return x, x

    def initial_guess(self) -> Signal:
        return self.operator.initial_guess(self.y)

    @property
    def lipschitz(self) -> Float[Array, ""]:
        return self.weights.max() * self.operator.norm() ** 2

    def prepare(self) -> CensoredLeastSquares:
        return eqx.tree_at(lambda term: term.operator, self, self.operator.prepare())

    def _compute_weights(self, x: Signal) -> Float[Array, "..."]:
        if self.clipping is None:
            return self.weights
        return self.weights * (self.clipping * (self.operator(x) - self.y) <= 0)

    def _descend(self, v: Signal, t: ArrayLike, x: Signal, steps: int) -> Signal:
        def solve_active_set(_: int, x: Signal) -> Signal:
            roots = jnp.sqrt(lax.stop_gradient(self._compute_weights(x)))
            data = LeastSquares(Mask(roots) @ self.operator, roots * self.y, cg_steps=self.cg_steps)
            return data.warm_prox(v, t, x)[0]

        return lax.fori_loop(0, 1 if self.clipping is None else steps, solve_active_set, x)
