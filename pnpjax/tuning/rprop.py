"""The default optimizer of `fit`."""

from typing import Any

import jax.numpy as jnp
import optax
from jaxtyping import Array

_INITIAL_STEP, _MAX_STEP = 0.5, 1.5
_GROWTH, _SHRINKAGE = 1.2, 0.5


def make_rprop() -> optax.GradientTransformation:
    """Return Rprop: each entry steps against its gradient's sign; a sign change halves the step.

    Far from the best weight a loss is nearly flat, which does not slow a sign step. Riedmiller
    and Braun, "A direct adaptive method for faster backpropagation learning" (1993).
    `optax.rprop` applies each step one iteration late, and so overshoots.
    """

    def init(params: Any) -> tuple[Array, Array]:
        return jnp.full_like(params, _INITIAL_STEP), jnp.zeros_like(params)

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Array, tuple[Array, Array]]:
        step_sizes, previous_sign = state
        sign = jnp.sign(updates)
        factor = jnp.select(
            [sign * previous_sign > 0, sign * previous_sign < 0], [_GROWTH, _SHRINKAGE], 1.0
        )
        step_sizes = jnp.minimum(step_sizes * factor, _MAX_STEP)
        # A stored sign of zero keeps the step after a sign change from growing.
        return -sign * step_sizes, (step_sizes, jnp.where(sign * previous_sign < 0, 0, sign))

    return optax.GradientTransformation(init, update)
