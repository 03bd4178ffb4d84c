"""The penalty of an augmented Lagrangian: its schedule, and its value."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pnpjax._arrays import Scalar
from pnpjax.linalg.tensor import Tensor


def make_geometric_schedule(start: float, factor: float, steps: int) -> Float[np.ndarray, " steps"]:
    """A geometric schedule for the penalty, which levels off at 1e8."""
    return np.exp(np.minimum(np.log(start) + np.log(factor) * np.arange(steps), np.log(1e8)))


def compute_augmentation(gap: Tensor, dual: Tensor, rho: Scalar) -> Float[Array, ""]:
    """⟨dual, gap⟩ + (rho/2)‖gap‖²: what one constraint adds to the Lagrangian."""
    return jnp.sum((dual + rho / 2 * gap) * gap)
