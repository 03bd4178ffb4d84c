"""A prior on a linear transform of the unknown."""

from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from pnpjax._arrays import Signal, cast_to_precision_of
from pnpjax.errors import InputError
from pnpjax.operators.base import LinearOperator
from pnpjax.prox.maps import align_map
from pnpjax.prox.sparsity import Weight
from pnpjax.prox.term import Prior, Summand, Term, as_term

_COLD_STEPS = 1000


class Analysis(Term):
    """g(x) = prior(operator(x)). Elad, Milanfar and Rubinstein, "Analysis versus synthesis in
    signal priors" (2007).

    `admm` and `primal_dual` give operator(x) a variable of its own. For other solvers each step
    improves the prox by `inner_steps` of FISTA on its dual, from where the last one ended.

    Example:
        >>> import pnpjax as pj
        >>> tv = Analysis(pj.priors.GroupL1(), pj.operators.FiniteDifference((2, 2)))
        >>> float(tv.value(jnp.array([[0.0, 3.0], [0.0, 3.0]])))
        6.0
    """

    prior: Term
    operator: LinearOperator
    inner_steps: int = eqx.field(static=True)
    _squared_norm: Float[Array, ""] | None = eqx.field(repr=False)

    def __init__(self, prior: Prior, operator: LinearOperator, *, inner_steps: int = 10) -> None:
        if not isinstance(operator, LinearOperator):
            raise InputError(
                f"operator must be a LinearOperator, got {type(operator).__name__}; wrap a "
                "function in pj.operators.Function and an array in pj.operators.Matrix"
            )
        self.prior, self.operator = as_term(prior), operator
        self.inner_steps, self._squared_norm = inner_steps, None

    def value(self, x: Signal) -> Float[Array, ""]:
        return self.prior.value(self.operator(x))

    def prox(self, v: Signal, t: Weight) -> Signal:
        v = jnp.asarray(v)
        return self._ascend_dual(v, t, self.warm_start(v), _COLD_STEPS)[0]

    def warm_start(self, x: Signal) -> Any:
        transformed = cast_to_precision_of(x, self.operator)(x)
        return jnp.zeros_like(transformed), self.prior.warm_start(transformed)

    def warm_prox(self, v: Signal, t: Weight, warm: Any) -> tuple[Signal, Any]:
        return self._ascend_dual(v, t, warm, self.inner_steps)

    def prepare(self) -> Self:
        if self._squared_norm is not None:
            return self
        prepared = type(self)(
            self.prior.prepare(), self.operator.prepare(), inner_steps=self.inner_steps
        )
        object.__setattr__(prepared, "_squared_norm", compute_squared_norm(self.operator))
        return prepared

    def get_summands(self) -> tuple[Summand, ...]:
        return tuple(summand.compose(self.operator) for summand in self.prior.get_summands())

    def _ascend_dual(self, v: Signal, t: Weight, warm: Any, steps: int) -> tuple[Signal, Any]:
        term = cast_to_precision_of(v, self.prepare())
        operator, gain = term.operator, term._squared_norm
        weight = cast_to_precision_of(v, align_map("the weight", t, operator.output_shape)) * gain

        def run_step(index: Array, state: Any) -> Any:
            dual, extrapolated, inner = state
            point = gain * extrapolated + operator.apply(
                v - apply_adjoint_like(operator, extrapolated, v)
            )
            shrunk, inner = term.prior.warm_prox(point, weight, inner)
            updated = (point - shrunk) / gain
            momentum = (index / (index + 3)).astype(v.real.dtype)
            return updated, updated + momentum * (updated - dual), inner

        dual, _, inner = lax.fori_loop(0, steps, run_step, (warm[0], *warm))
        return v - apply_adjoint_like(operator, dual, v), (dual, inner)


def apply_adjoint_like(operator: LinearOperator, u: Signal, like: Signal) -> Signal:
    """The adjoint of `operator` restricted to unknowns of the dtype of `like`."""
    back = operator.apply_adjoint(u)
    return (back if jnp.iscomplexobj(like) else back.real).astype(like.dtype)


def compute_squared_norm(operator: LinearOperator) -> Float[Array, ""]:
    """‖operator‖² for use in a step size: 1 if the operator is zero."""
    squared = operator.norm() ** 2
    return jnp.where(squared == 0, 1, squared)
