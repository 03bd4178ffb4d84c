"""Data terms for noise with outliers."""

from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from pnpjax import prox
from pnpjax._arrays import (
    Scalar,
    Signal,
    as_inexact,
    cast_to_precision_of,
    get_concrete_values,
)
from pnpjax.errors import InputError
from pnpjax.fidelity.base import DataTerm, check_measurements
from pnpjax.operators.base import LinearOperator
from pnpjax.priors.analysis import Analysis
from pnpjax.prox.sparsity import Weight, compute_group_lengths, compute_huber
from pnpjax.prox.term import Summand, Term


class _Misfit(Term):
    """Σ |z − y|, or Huber's function of it if `delta` is set."""

    y: Signal
    delta: Float[Array, ""] | None

    def value(self, x: Signal) -> Float[Array, ""]:
        lengths = compute_group_lengths(x - self.y, ())
        if self.delta is None:
            return lengths.sum()
        return self.delta * compute_huber(lengths, self.delta).sum()

    def prox(self, v: Signal, t: Weight) -> Signal:
        if self.delta is None:
            return self.y + prox.l1(v - self.y, t)
        return self.y + prox.huber(v - self.y, t * self.delta, self.delta)


class _Robust(DataTerm):
    """A function of Ax − y whose own prox is exact."""

    term: Analysis

    @property
    def operator(self) -> LinearOperator:
        """The forward model A."""
        return self.term.operator

    @property
    def y(self) -> Signal:
        """The measurements."""
        return self._misfit.y

    @property
    def _misfit(self) -> _Misfit:
        return self.term.prior  # pyright: ignore[reportReturnType]

    def value(self, x: Signal) -> Float[Array, ""]:
        return self.term.value(x)

    def prox(self, v: Signal, t: Weight) -> Signal:
        return self.term.prox(v, t)

    def warm_start(self, x: Signal) -> Any:
        return self.term.warm_start(x)

    def warm_prox(self, v: Signal, t: Weight, warm: Any) -> tuple[Signal, Any]:
        return self.term.warm_prox(v, t, warm)

    def initial_guess(self) -> Signal:
        return cast_to_precision_of(self.y, self.operator.initial_guess(self.y))

    def prepare(self) -> Self:
        return eqx.tree_at(lambda data: data.term, self, self.term.prepare())

    def get_summands(self) -> tuple[Summand, ...]:
        return self.term.get_summands()


class LeastAbsolute(_Robust):
    """f(x) = ‖Ax − y‖₁, the data term for impulse noise.

    It is not differentiable, so use `primal_dual` or `admm`. Nikolova, "A variational approach to
    remove outliers and impulse noise" (2004).

    Example:
        >>> import pnpjax as pj
        >>> data = LeastAbsolute(pj.operators.Identity((2,)), jnp.array([1.0, -3.0]))
        >>> float(data.value(jnp.zeros(2)))
        4.0
    """

    def __init__(self, operator: LinearOperator, y: ArrayLike) -> None:
        y = check_measurements(operator, y)
        self.term = Analysis(_Misfit(y, None), cast_to_precision_of(y, operator))

    @property
    def lipschitz(self) -> Float[Array, ""]:
        """Infinity, since the gradient is discontinuous."""
        return np.float32(np.inf)  # pyright: ignore[reportReturnType]


class HuberLoss(_Robust):
    """f(x) = Σ h(|Ax − y|), with h(r) = r²/2 up to `delta` and delta·(r − delta/2) beyond.

    It equals `LeastSquares` on small residuals, so `lam` keeps its meaning. For Gaussian noise with
    outliers, set `delta` to 1.345 times the noise level. Huber, "Robust estimation of a location
    parameter" (1964).

    Example:
        >>> import pnpjax as pj
        >>> data = HuberLoss(pj.operators.Identity((2,)), jnp.array([1.0, -5.0]), delta=2.0)
        >>> float(data.value(jnp.zeros(2)))
        8.5
    """

    def __init__(self, operator: LinearOperator, y: ArrayLike, delta: Scalar) -> None:
        y, delta = check_measurements(operator, y), as_inexact(delta)
        if delta.ndim or (
            (known := get_concrete_values(delta)) is not None and not 0 < known < np.inf
        ):
            raise InputError(f"delta must be a positive, finite scalar, got {delta}")
        operator, threshold = cast_to_precision_of(y, (operator, delta))
        self.term = Analysis(_Misfit(y, threshold), operator)

    def gradient(self, x: Signal) -> Signal:
        residual, delta = self.operator(x) - self.y, jnp.asarray(self._misfit.delta)
        lengths = jnp.maximum(compute_group_lengths(residual, ()), delta)
        return self.operator.apply_adjoint(residual * (delta / lengths))

    @property
    def lipschitz(self) -> Float[Array, ""]:
        """‖A‖², as for `LeastSquares`."""
        return self.operator.norm() ** 2
