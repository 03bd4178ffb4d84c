"""Minimization of a smooth function, differentiated at the minimizer."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from pnpjax._arrays import Scalar, Signal, norm, safe_divide
from pnpjax.linalg.cg import MAX_STEPS, Map, compute_inner_product, solve_tangent

_REFERENCE_DECAY = 0.85
_BACKTRACK_FACTOR = 0.25


class _State(NamedTuple):
    x: Signal
    gradient: Signal
    reference: Float[Array, ""]  # a moving average of the accepted values
    step: Float[Array, ""]
    step_count: Array


def minimize_smooth(
    value: Callable[[Signal], Array], gradient: Map, start: Signal, max_step: Scalar
) -> Signal:
    """A local minimizer of `value` near `start`, by gradient steps of at most `max_step`.

    The step sizes are those of Barzilai and Borwein (1988), with the non-monotone backtracking of
    Zhang and Hager (2004). It stops when the gradient has shrunk by the factor that `cg` uses.
    """
    eps = jnp.finfo(start.dtype).eps

    def take_descent_step(gradient: Map, x: Signal) -> Signal:
        initial = _State(
            x, gradient(x), value(x), jnp.asarray(max_step, x.real.dtype), jnp.array(0)
        )
        threshold = eps**0.7 * norm(initial.gradient)

        def is_unfinished(state: _State) -> Array:
            size = norm(state.gradient)
            is_moving = state.step * size > eps * norm(state.x)
            return (state.step_count < MAX_STEPS) & (size > threshold) & is_moving

        def run_step(state: _State) -> _State:
            x = state.x - state.step * state.gradient
            new_value, new_gradient = value(x), gradient(x)
            change = state.gradient - new_gradient
            curvature = compute_inner_product(state.gradient, change)
            secant = state.step * safe_divide(curvature, compute_inner_product(change, change))
            step = jnp.minimum(jnp.where(curvature > 0, secant, 2 * state.step), max_step)
            reference = new_value + _REFERENCE_DECAY * (state.reference - new_value)
            accepted = _State(
                x, new_gradient, reference, step.astype(secant.dtype), state.step_count + 1
            )
            rejected = state._replace(
                step=_BACKTRACK_FACTOR * state.step, step_count=state.step_count + 1
            )
            is_accepted = new_value <= state.reference + 10 * eps * abs(state.reference)
            return lax.cond(is_accepted, lambda: accepted, lambda: rejected)

        end = lax.while_loop(is_unfinished, run_step, initial)
        return jnp.where(jnp.isfinite(end.reference + norm(end.gradient)), end.x, jnp.nan)

    return lax.custom_root(gradient, start, take_descent_step, solve_tangent)
