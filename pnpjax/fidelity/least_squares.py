"""The data term for Gaussian noise."""

import copy
from collections.abc import Callable
from typing import NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import cast_to_precision_of
from pnpjax.fidelity.base import DataTerm, check_measurements
from pnpjax.operators.base import DataStep, LinearOperator, Misfit
from pnpjax.prox.sparsity import Weight
from pnpjax.prox.term import Signal


class _Maps(NamedTuple):
    misfit: Misfit
    gradient: Callable[[Signal], Signal]
    data_step: DataStep


class LeastSquares(DataTerm):
    """f(x) = ½‖Ax − y‖², the data term for Gaussian noise.

    Its prox is exact where the operator's structure allows, and otherwise uses conjugate
    gradients, started from the previous step's result.

    Args:
        operator: The forward model A.
        y: The measurements. Their precision is the precision of the solve.
        cg_steps: Where conjugate gradients are needed, take this many per step instead of
            iterating to convergence. A few are faster, and lead to the same fixed point.

    Example:
        >>> import pnpjax as pj
        >>> data = LeastSquares(pj.operators.Identity((2,)), jnp.array([2.0, 4.0]))
        >>> float(data.value(jnp.zeros(2))), data.prox(jnp.zeros(2), 1.0).tolist()
        (10.0, [1.0, 2.0])
    """

    operator: LinearOperator
    y: Signal
    cg_steps: int | None = eqx.field(static=True)
    _maps: _Maps | None = eqx.field(static=True, repr=False)

    def __init__(
        self, operator: LinearOperator, y: ArrayLike, *, cg_steps: int | None = None
    ) -> None:
        self.operator, self.y = operator, check_measurements(operator, y)
        self.cg_steps, self._maps = cg_steps, None

    def value(self, x: Signal) -> Float[Array, ""]:
        return (self._maps.misfit if self._maps else self.operator.build_misfit(self.y))(x) / 2

    def gradient(self, x: Signal) -> Signal:
        return (self._maps or self._build_maps()).gradient(x)

    def prox(self, v: Signal, t: Weight) -> Signal:
        is_zero = jnp.asarray(t) == 0  # where rho would be infinite
        x = self.warm_prox(v, jnp.where(is_zero, 1, t), v)[0]
        return lax.cond(
            is_zero.all(), lambda: (v - t * self.gradient(v)).astype(x.dtype), lambda: x
        )

    def warm_start(self, x: Signal) -> Signal:
        return x

    def warm_prox(self, v: Signal, t: Weight, warm: Signal) -> tuple[Signal, Signal]:
        x = (self._maps or self._build_maps()).data_step(v, 1 / t, warm)
        return x, x

    def initial_guess(self) -> Signal:
        return cast_to_precision_of(self.y, self.operator.initial_guess(self.y))

    @property
    def lipschitz(self) -> Float[Array, ""]:
        """‖A‖², exact if `operator.spectrum_bounds()` is known and otherwise an estimate."""
        return self.operator.norm() ** 2

    @property
    def strong_convexity(self) -> Float[Array, ""]:
        """The smallest eigenvalue of AᴴA where the operator's structure gives it, else zero."""
        bounds = self.operator.spectrum_bounds()
        return jnp.zeros(()) if bounds is None else bounds[0]

    def prepare(self) -> Self:
        prepared = copy.copy(self)
        object.__setattr__(prepared, "_maps", self._build_maps())
        return prepared

    def _build_maps(self) -> _Maps:
        operator = cast_to_precision_of(self.y, self.operator).prepare()
        back = operator.apply_adjoint(self.y)
        data_step = operator.data_step(self.y, self.cg_steps)
        return _Maps(operator.build_misfit(self.y), lambda x: operator.normal(x) - back, data_step)
