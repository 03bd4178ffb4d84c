"""Random scalars for a simulation that runs inside a compiled program."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray

_SCALAR_COUNT = 160


class ScalarSampler:
    """Scalars that are drawn in one operation, since each draw would launch a GPU kernel."""

    def __init__(self, key: PRNGKeyArray) -> None:
        self._values, self._index = jax.random.uniform(key, (_SCALAR_COUNT,), jnp.float32), 0

    def uniform(self, low: float = 0.0, high: float = 1.0, count: int | None = None) -> Array:
        """One value in [low, high), or a vector of `count` values."""
        start, self._index = self._index, self._index + (count or 1)
        if self._index > _SCALAR_COUNT:
            raise IndexError(f"a sampler holds {_SCALAR_COUNT} scalars, requested {self._index}")
        values = self._values[start : self._index] if count else self._values[start]
        return low + (high - low) * values

    def log_uniform(self, low: float, high: float, count: int | None = None) -> Array:
        """Like `uniform`, with a uniform logarithm."""
        return jnp.exp(self.uniform(float(np.log(low)), float(np.log(high)), count))

    def choose(self, probability: ArrayLike, if_true: ArrayLike, if_false: ArrayLike) -> Array:
        """`if_true` with this probability, and otherwise `if_false`."""
        return jnp.where(self.uniform() < probability, if_true, if_false)
