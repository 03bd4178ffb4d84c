"""The data term for counts."""

from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import (
    as_inexact,
    cast_to_precision_of,
    get_concrete_values,
    safe_divide,
    safe_sqrt,
)
from pnpjax.errors import InputError
from pnpjax.fidelity.base import DataTerm, check_measurements
from pnpjax.operators.base import LinearOperator
from pnpjax.prox.sparsity import Weight
from pnpjax.prox.term import Signal

_COLD_EM_STEPS = 500


class Poisson(DataTerm):
    """f(x) = Σ (m − y log m) with m = Ax + background and x ≥ 0, the data term for counts.

    For pixelwise A, such as `Identity` or `Mask`, the prox is the root of a quadratic, and exact.
    Behind any other operator, which must have no negative entries, it takes EM steps, started
    from the previous step's result. Each lowers the prox's objective, and they have its minimum
    as their fixed point (De Pierro, "A modified expectation maximization algorithm for penalized
    likelihood estimation in emission tomography", 1995).

    The gradient has no Lipschitz constant, so `ista` and `fista` need a `step`.

    Args:
        operator: The forward model A.
        y: The counts.
        background: The expected counts from other sources: a number, or an array like `y`.
        em_steps: The number of EM steps in each step of a solver. `prox` alone takes 500.

    Example:
        >>> import pnpjax as pj
        >>> data = Poisson(pj.operators.Identity((2,)), jnp.array([4, 0]))
        >>> data.prox(jnp.array([1.0, 0.5]), 1.0).tolist()
        [2.0, 0.0]
    """

    operator: LinearOperator
    y: Float[Array, "..."]
    background: Float[Array, "..."]
    em_steps: int = eqx.field(static=True)

    def __init__(
        self,
        operator: LinearOperator,
        y: ArrayLike,
        *,
        background: ArrayLike = 0.0,
        em_steps: int = 5,
    ) -> None:
        self.y, self.em_steps = check_measurements(operator, y), em_steps
        self.operator, self.background = cast_to_precision_of(
            self.y, (operator, as_inexact(background))
        )
        if self.background.shape not in ((), self.y.shape):
            raise InputError(
                f"the background has shape {self.background.shape} but the counts {self.y.shape}"
            )
        for name, array in {"counts": self.y, "background": self.background}.items():
            values = get_concrete_values(array)
            if jnp.iscomplexobj(array) or (values is not None and not (values >= 0).all()):
                raise InputError(f"the {name} must be real, and non-negative")

    def value(self, x: Signal) -> Float[Array, ""]:
        """f(x). Counts that no x could explain, such as masked ones, are left out."""
        mean = self.operator(x) + self.background
        is_observed = (self.y > 0) & (self.operator(jnp.ones_like(x)) + self.background > 0)
        return jnp.sum(mean - self.y * jnp.log(jnp.where(is_observed, jnp.maximum(mean, 0), 1)))

    def gradient(self, x: Signal) -> Signal:
        return self.operator.apply_adjoint(1 - self._compute_ratio(x))

    def prox(self, v: Signal, t: Weight) -> Signal:
        return self._descend(v, t, self.warm_start(v), _COLD_EM_STEPS)

    def warm_start(self, x: Signal) -> Signal:
        return x

    def warm_prox(self, v: Signal, t: Weight, warm: Signal) -> tuple[Signal, Signal]:
        x = self._descend(v, t, warm, self.em_steps)
        return x, x

    def initial_guess(self) -> Signal:
        return jnp.maximum(self.operator.initial_guess(self.y - self.background), 0)

    @property
    def lipschitz(self) -> Float[Array, ""]:
        """Infinity, since the curvature y/m² has no bound."""
        return np.float32(np.inf)  # pyright: ignore[reportReturnType]

    def prepare(self) -> Self:
        return eqx.tree_at(lambda term: term.operator, self, self.operator.prepare())

    def _compute_ratio(self, x: Signal) -> Signal:
        return safe_divide(self.y, jnp.maximum(self.operator.apply(x) + self.background, 0))

    def _descend(self, v: Signal, t: Weight, x: Signal, steps: int) -> Signal:
        back = self.operator.apply_adjoint
        sensitivity = back(jnp.ones_like(self.y))
        target = v - t * sensitivity
        if self.operator.gram_diagonal() is not None:
            counts = safe_divide(back(self.y), sensitivity)
            shift = safe_divide(back(self.background + 0 * self.y), sensitivity**2)
            return jnp.maximum(_compute_positive_root(target + shift, t * counts) - shift, 0)
        # EM multiplies, so a pixel at zero could never leave it.
        floor = jnp.finfo(v.dtype).eps ** 0.5 * safe_divide(self.y.sum(), sensitivity.sum())

        def apply_em_step(_: int, x: Signal) -> Signal:
            x = jnp.maximum(x, floor)
            return _compute_positive_root(
                target, t * x * jnp.maximum(back(self._compute_ratio(x)), 0)
            )

        return lax.fori_loop(0, steps, apply_em_step, x)


def _compute_positive_root(b: Signal, c: ArrayLike) -> Signal:
    """The larger root of x² − bx − c for c ≥ 0, in a form that does not cancel."""
    root = safe_sqrt(b * b + 4 * c)
    return jnp.where(b >= 0, (b + root) / 2, safe_divide(2 * c, root - b))
