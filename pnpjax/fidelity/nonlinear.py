"""Least squares with a non-linear forward model."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import (
    Signal,
    as_inexact,
    cast_to_precision_of,
    get_concrete_values,
    squared_magnitude,
)
from pnpjax._callables import as_pytree
from pnpjax.errors import InputError
from pnpjax.fidelity.base import DataTerm, estimate_lipschitz


class NonlinearLeastSquares(DataTerm):
    """f(x) = ½‖function(x) − y‖², for any differentiable function written with JAX.

    f need not be convex, so a solve finds a local minimum near `x0`.

    Args:
        function: The forward model. Bind its arrays with `jax.tree_util.Partial`, so that new
            values do not recompile.
        y: The measurements. Their precision is the precision of the solve.
        x0: The start, which also gives the unknown its shape and makes it real or complex.

    Example:
        >>> import pnpjax as pj
        >>> data = NonlinearLeastSquares(jnp.square, jnp.array([4.0, 9.0]), x0=jnp.ones(2))
        >>> x = pj.admm(data, pj.priors.NonNegative(), lam=1.0, rho=1.0, steps=9).x
        >>> [round(value, 3) for value in x.tolist()]
        [2.0, 3.0]
    """

    function: Callable[[Signal], Signal]
    y: Signal
    x0: Signal

    def __init__(self, function: Callable[[Signal], Signal], y: ArrayLike, x0: ArrayLike) -> None:
        self.function, self.y = as_pytree(function), as_inexact(y)
        self.x0 = cast_to_precision_of(self.y, as_inexact(x0))
        shape = jax.eval_shape(lambda x: function(x), self.x0).shape
        if shape != self.y.shape:
            raise InputError(f"y has shape {self.y.shape} but function(x0) has shape {shape}")
        for name, array in {"y": self.y, "x0": self.x0}.items():
            if (values := get_concrete_values(array)) is not None and not np.isfinite(values).all():
                raise InputError(f"{name} contains NaN or infinite values")

    def value(self, x: Signal) -> Float[Array, ""]:
        return jnp.sum(squared_magnitude(self.function(x) - self.y)) / 2

    def initial_guess(self) -> Signal:
        return self.x0

    @property
    def lipschitz(self) -> Float[Array, ""]:
        """Twice ‖J‖² for the Jacobian J at `x0`: an estimate, not a bound."""
        _, apply_jacobian = jax.linearize(lambda x: self.function(x), self.x0)
        transpose = jax.linear_transpose(apply_jacobian, self.x0)
        return estimate_lipschitz(lambda x: transpose(apply_jacobian(x).conj())[0].conj(), self.x0)
