"""The dual variable u of one block in `primal_dual`.

For TV, K includes the differences, and u is the weight times a field in the unit ball. For any
other term the dual prox follows from Moreau's identity.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from pnpjax._arrays import Scalar, Signal, cast_to_precision_of
from pnpjax.priors import TV
from pnpjax.solvers.blocks import Block, sum_squares


class Dual(NamedTuple):
    variable: Any
    warm: Any


class DualStep(NamedTuple):
    dual: Dual
    energy: Float[Array, ""]  # ‖Δu‖² over the dual step, before relaxation
    estimate: Signal | None  # the output of the term's prox


def init_dual(block: Block, x: Signal) -> Dual:
    """A dual variable of zero."""
    output = block.operator(x)
    warm = block.term.warm_start(output)
    return Dual(warm, None) if isinstance(block.term, TV) else Dual(jnp.zeros_like(output), warm)


def compute_gain(block: Block, dual: Dual) -> Scalar:
    """‖K‖², or for TV a bound on it."""
    if isinstance(block.term, TV):
        gain = block.term.variation.compute_gain(len(dual.variable))
        return block.gain * cast_to_precision_of(block.gain, gain)
    return block.gain


def apply_dual_adjoint(block: Block, dual: Dual, lam: Scalar, like: Signal) -> Signal:
    """Kᴴu."""
    u = dual.variable
    if isinstance(block.term, TV):
        weight = cast_to_precision_of(like, block.term.apply_weights(block.get_weight(lam), u[0]))
        u = -block.term.variation.compute_divergence(tuple(weight * p for p in u))
    return block.apply_adjoint(u, like)


def update_dual(
    block: Block, dual: Dual, x: Signal, lam: Scalar, rate: Scalar, relaxation: float, scale: Scalar
) -> DualStep:
    """Move u by `relaxation` times its distance to prox_{rate·g*}(u + rate·Kx)."""
    output, u, z, warm = block.operator.apply(x), dual.variable, None, None
    if isinstance(term := block.term, TV):
        weight = term.apply_weights(block.get_weight(lam), output)
        variation, weight = cast_to_precision_of(x, (term.variation, weight))
        # The floor gives the one-sided derivative at a weight of zero.
        ratio = 1 / jnp.maximum(weight / (rate * scale), jnp.finfo(x.dtype).eps ** 1.5) / scale
        field = variation.ascend(u, variation.compute_slopes(output), ratio)
        change = jax.tree.map(jnp.subtract, field, u)
        if jnp.ndim(weight):
            squared_change = sum_squares(*(weight * part for part in change))
        else:  # XLA would fill an array with the scalar at each step
            squared_change = weight**2 * sum_squares(*change)
    else:
        z, warm = block.apply_prox(output + u / rate, lam, 1 / rate, dual.warm)
        change = jnp.multiply(rate, output - z)
        squared_change = sum_squares(change)
    u = jax.tree.map(lambda part, delta: part + relaxation * delta, u, change)
    return DualStep(Dual(u, warm), squared_change / rate, z)
