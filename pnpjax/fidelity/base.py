"""The base class of data terms, and the terms that its arithmetic returns."""

import abc
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import (
    as_inexact,
    get_concrete_values,
    norm,
    safe_divide,
    squared_magnitude,
)
from pnpjax.errors import InputError
from pnpjax.linalg.cg import Map
from pnpjax.linalg.minimize import minimize_smooth
from pnpjax.operators.base import LinearOperator
from pnpjax.prox.sparsity import Weight
from pnpjax.prox.term import Prior, ScaledTerm, Signal, Term, TermSum

_POWER_STEPS = 30
_CURVATURE_MARGIN = 2.0


class DataTerm(Term):
    """A term f that also has a gradient, and knows where a solve should start.

    A subclass needs `value` and `initial_guess`. If `value` is differentiable the rest is derived;
    override `prox`, `gradient` or `lipschitz` where a closed form is known. Sums and multiples of
    data terms are data terms.

    Example:
        >>> class LogCosh(DataTerm):
        ...     y: Array
        ...     def value(self, x):
        ...         return jnp.sum(jnp.logaddexp(x - self.y, self.y - x))
        ...     def initial_guess(self):
        ...         return self.y
        >>> round(float(LogCosh(jnp.zeros(1)).prox(jnp.array([9.0]), 2.0)[0]), 3)
        7.0
    """

    @abc.abstractmethod
    def initial_guess(self) -> Signal:
        """The default `x0`. It also fixes the shape and precision of the unknown."""

    def gradient(self, x: Signal) -> Signal:
        """∇f(x)."""
        return jax.grad(lambda x: self.value(x))(x).conj()

    def prox(self, v: Signal, t: Weight) -> Signal:
        """argmin ½‖x − v‖² + t·f(x). By default a local minimizer, found by gradient steps."""
        v = as_inexact(v)
        return self._minimize(v, t, v)

    def warm_start(self, x: Signal) -> Any:
        return x if type(self).prox is DataTerm.prox else None

    def warm_prox(self, v: Signal, t: Weight, warm: Any) -> tuple[Signal, Any]:
        if type(self).prox is not DataTerm.prox:
            return self.prox(v, t), warm
        x = self._minimize(v, t, warm)
        return x, x

    @property
    def lipschitz(self) -> Float[Array, ""]:
        """L, the gradient's Lipschitz constant. By default twice the curvature at the start."""
        start = self.initial_guess()
        return estimate_lipschitz(jax.linearize(lambda x: self.gradient(x), start)[1], start)

    @property
    def strong_convexity(self) -> Float[Array, ""]:
        """A mu for which f is mu-strongly convex."""
        return jnp.zeros(())

    def __add__(self, other: Prior) -> Term:
        return DataSum((self, other)) if isinstance(other, DataTerm) else super().__add__(other)

    def __mul__(self, weight: Weight) -> DataTerm:
        if jnp.ndim(weight):
            raise InputError(
                f"a data term's weight must be a scalar, got shape {jnp.shape(weight)}; weight "
                "single measurements with pj.operators.Mask"
            )
        return ScaledData(weight, self)

    def _minimize(self, v: Signal, weight: Weight, start: Signal) -> Signal:
        t = jnp.asarray(weight)
        return minimize_smooth(
            lambda x: (t * self.value(x) + jnp.sum(squared_magnitude(x - v)) / 2).astype(
                v.real.dtype
            ),
            lambda x: (t * self.gradient(x) + (x - v)).astype(v.dtype),
            start,
            1.0,
        )


class ScaledData(ScaledTerm, DataTerm):
    """f(x) = weight · term(x), written `weight * term`."""

    term: DataTerm  # pyright: ignore[reportIncompatibleVariableOverride]

    def initial_guess(self) -> Signal:
        return self.term.initial_guess()

    def gradient(self, x: Signal) -> Signal:
        return self.weight * self.term.gradient(x)

    @property
    def lipschitz(self) -> Float[Array, ""]:
        return self.weight * self.term.lipschitz

    @property
    def strong_convexity(self) -> Float[Array, ""]:
        return self.weight * self.term.strong_convexity


class DataSum(TermSum, DataTerm):
    """f(x) = Σ terms(x), written `f + h`. It starts where the first term does."""

    terms: tuple[DataTerm, ...]  # pyright: ignore[reportIncompatibleVariableOverride]

    def initial_guess(self) -> Signal:
        return self.terms[0].initial_guess()

    def gradient(self, x: Signal) -> Signal:
        return jnp.asarray(sum(term.gradient(x) for term in self.terms))

    @property
    def lipschitz(self) -> Float[Array, ""]:
        return jnp.asarray(sum(term.lipschitz for term in self.terms))

    @property
    def strong_convexity(self) -> Float[Array, ""]:
        return jnp.asarray(sum(term.strong_convexity for term in self.terms))


def estimate_lipschitz(apply_hessian: Map, like: Signal) -> Float[Array, ""]:
    """The Hessian's spectral norm by power iteration, times a margin for its variation with x."""
    start = 1 + jax.random.normal(jax.random.key(0), like.shape, like.dtype)
    end = lax.fori_loop(0, _POWER_STEPS, lambda _, x: apply_hessian(safe_divide(x, norm(x))), start)
    return _CURVATURE_MARGIN * norm(end)


def check_measurements(operator: LinearOperator, y: ArrayLike) -> Signal:
    """`y` as an array, after checking that `operator` can produce it."""
    if not isinstance(operator, LinearOperator):
        raise InputError(
            f"the forward model must be an operator, not {type(operator).__name__}; wrap a "
            "function in pj.operators.Function and an array in pj.operators.Matrix"
        )
    y = as_inexact(y)
    if y.shape != operator.output_shape:
        raise InputError(
            f"the measurements have shape {y.shape} but the operator gives {operator.output_shape}"
        )
    if jnp.iscomplexobj(y) and not operator.complex_input:
        output = jax.eval_shape(lambda y: operator.apply(operator.apply_adjoint(y)), y)
        if output.dtype.kind != "c":
            raise InputError(
                f"y is {y.dtype} but this {type(operator).__name__} maps a real x to real values; "
                "declare its input complex (complex_input=True), or pass y.real"
            )
    values = get_concrete_values(y)
    if values is not None and not np.isfinite(values).all():
        raise InputError(
            "the measurements contain NaN or infinite values; set missing ones to zero and "
            "leave them out with pj.operators.Mask"
        )
    return y
