"""The interface that data terms and priors share, and the terms that its arithmetic returns."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import Signal, as_inexact, get_concrete_values
from pnpjax._callables import as_pytree
from pnpjax._module import Module
from pnpjax.errors import InputError
from pnpjax.operators.base import LinearOperator
from pnpjax.prox.maps import align_map, compute_scale
from pnpjax.prox.nnx_modules import configure_for_solver
from pnpjax.prox.sparsity import Weight

COLD_DYKSTRA_STEPS = 200


class Summand(NamedTuple):
    """weight · term(operator(x)), where `None` stands for the identity."""

    weight: Float[ArrayLike, "..."]
    term: Term
    operator: LinearOperator | None

    def scale(self, weight: Float[ArrayLike, "..."]) -> Summand:
        """This summand times a scalar or a map."""
        a, b = sorted((as_inexact(weight), as_inexact(self.weight)), key=jnp.ndim)
        return self._replace(weight=jnp.expand_dims(a, range(a.ndim, b.ndim)) * b)

    def compose(self, inner: LinearOperator | None) -> Summand:
        """This summand at inner(x)."""
        if inner is None:
            return self
        return self._replace(operator=inner if self.operator is None else self.operator @ inner)


class Term(Module):
    """A term g of an objective, known by its value and its proximal map.

    `g + h` and `0.1 * g` are terms too. The factor may be a map, with one weight for each pixel.

    Solvers call `warm_prox`. Where the prox is iterative, a term overrides it and `warm_start`,
    and the solver carries the inner state from step to step; nothing is stored on the term.

    Example:
        >>> import pnpjax as pj
        >>> float((pj.priors.TV() + 0.5 * pj.priors.L1()).value(jnp.array([1.0, 3.0])))
        4.0
    """

    __array_ufunc__ = None  # makes a NumPy scalar defer to __rmul__

    @abc.abstractmethod
    def value(self, x: Signal) -> Float[Array, ""]:
        """g(x)."""

    @abc.abstractmethod
    def prox(self, v: Signal, t: Weight) -> Signal:
        """argmin ½‖x − v‖² + t·g(x)."""

    def warm_start(self, x: Signal) -> Any:
        """The inner state for the first call of `warm_prox`."""
        return None

    def warm_prox(self, v: Signal, t: Weight, warm: Any) -> tuple[Signal, Any]:
        """The prox, or progress towards it from `warm`, and the next inner state."""
        return self.prox(v, t), warm

    def prepare(self) -> Self:
        """The same term with what it needs computed ahead. Solvers call it before their loop."""
        return self

    def compute_weighted_value(self, x: Signal, weights: Float[Array, "..."]) -> Float[Array, ""]:
        """g(x) with each pixel's part multiplied by its entry of `weights`."""
        raise InputError(f"{type(self).__name__} has no value under a map of weights")

    def get_summands(self) -> tuple[Summand, ...]:
        """The parts that `admm` and `primal_dual` give a variable each. Their sum is g."""
        return (Summand(1.0, self, None),)

    def __add__(self, other: Prior) -> Term:
        return TermSum((self, as_term(other)))

    def __radd__(self, other: Prior | int) -> Term:
        if isinstance(other, int) and other == 0:  # the start of the built-in `sum`
            return self
        return TermSum((as_term(other), self))  # pyright: ignore[reportArgumentType]

    def __mul__(self, weight: Float[ArrayLike, "..."]) -> Term:
        return ScaledTerm(weight, self)

    def __rmul__(self, weight: Float[ArrayLike, "..."]) -> Term:
        return self * weight


Denoiser = Callable[[Signal, Float[Array, "..."]], Signal]
Prior = Term | Denoiser


class PlugAndPlay(Term):
    """prox(v, t) = denoiser(v, √t). Solvers wrap a denoiser in this themselves.

    If `t` is a map, the denoiser gets a map of noise levels with as many axes as `v`.
    Venkatakrishnan, Bouman and Wohlberg, "Plug-and-play priors for model based reconstruction"
    (2013).

    Example:
        >>> PlugAndPlay(lambda x, sigma: x - sigma).prox(jnp.array([5.0]), 4.0).tolist()
        [3.0]
    """

    denoiser: Denoiser

    def value(self, x: Signal) -> Float[Array, ""]:
        raise InputError("a denoiser has no value: it need not be the prox of any function")

    def prox(self, v: Signal, t: Weight) -> Signal:
        t = align_map("the weight", t, v.shape)
        # √t has no derivative at 0, so a zero is replaced by the variance of the rounding error.
        floor = (jnp.finfo(v.dtype).eps * compute_scale(v)) ** 2 + jnp.finfo(v.dtype).tiny
        x = self.denoiser(v, jnp.sqrt(t + lax.stop_gradient(jnp.where(t <= 0, floor - t, 0))))
        if jnp.shape(x) != v.shape:
            raise InputError(f"the denoiser turned shape {v.shape} into {jnp.shape(x)}")
        if jnp.iscomplexobj(v) and not jnp.iscomplexobj(x):
            raise InputError(
                "the denoiser turned a complex image into a real one; wrap it in "
                "pj.priors.ComplexParts"
            )
        return jnp.asarray(x, v.dtype)


def as_term(prior: Prior) -> Term:
    """A regularizer as it is, and a denoiser as `PlugAndPlay`."""
    if isinstance(prior, Term):
        return prior
    if isinstance(prior, type) or not callable(prior):
        raise InputError(
            "a prior is a regularizer such as pj.priors.TV() or a denoiser (x, sigma) -> x such "
            f"as pj.load_denoiser('default'), not {prior!r}"
        )
    return PlugAndPlay(as_pytree(configure_for_solver(prior)))


class ScaledTerm(Term):
    """g(x) = weight · term(x), written `weight * term`."""

    weight: Float[Array, "..."] = eqx.field(converter=as_inexact)
    term: Term

    def __check_init__(self) -> None:
        weight = get_concrete_values(self.weight)
        if weight is None:
            return
        is_valid = np.isreal(weight) & np.isfinite(weight) & (weight.real >= 0)
        if not is_valid.all():
            raise InputError(
                f"a weight must be finite and non-negative, got {weight[~is_valid][0]}"
            )

    def value(self, x: Signal) -> Float[Array, ""]:
        if self.weight.ndim:
            return self.term.compute_weighted_value(x, align_map("weight", self.weight, x.shape))
        return self.weight * self.term.value(x)

    def prox(self, v: Signal, t: Weight) -> Signal:
        return self.term.prox(v, self._scale_weight(t, as_inexact(v)))

    def warm_start(self, x: Signal) -> Any:
        return self.term.warm_start(x)

    def warm_prox(self, v: Signal, t: Weight, warm: Any) -> tuple[Signal, Any]:
        return self.term.warm_prox(v, self._scale_weight(t, v), warm)

    def prepare(self) -> Self:
        return type(self)(self.weight, self.term.prepare())

    def get_summands(self) -> tuple[Summand, ...]:
        return tuple(summand.scale(self.weight) for summand in self.term.get_summands())

    def _scale_weight(self, t: Weight, v: Signal) -> Float[Array, "..."]:
        weight = align_map("weight", self.weight, v.shape) * align_map("t", t, v.shape)
        return weight.astype(v.real.dtype)


class TermSum(Term):
    """g(x) = Σ terms(x), written `g + h`.

    `admm` and `primal_dual` split the sum. For other solvers the prox cycles through the terms
    with Dykstra's corrections, which are carried from step to step (Bauschke and Combettes, "A
    Dykstra-like algorithm for two monotone operators", 2008).
    """

    terms: tuple[Term, ...]

    def value(self, x: Signal) -> Float[Array, ""]:
        return jnp.asarray(sum(term.value(x) for term in self.terms))

    def prox(self, v: Signal, t: Weight) -> Signal:
        return iterate_warm_prox(self.prepare(), v, t, COLD_DYKSTRA_STEPS)

    def warm_start(self, x: Signal) -> Any:
        return tuple((jnp.zeros_like(x), term.warm_start(x)) for term in self.terms)

    def warm_prox(self, v: Signal, t: Weight, warm: Any) -> tuple[Signal, Any]:
        x, states = v - sum(correction for correction, _ in warm), []
        for term, (correction, inner) in zip(self.terms, warm, strict=True):
            shifted = x + correction
            x, inner = term.warm_prox(shifted, t, inner)
            x = x.astype(v.dtype)
            states.append((shifted - x, inner))
        return x, tuple(states)

    def prepare(self) -> Self:
        return type(self)(tuple(term.prepare() for term in self.terms))

    def get_summands(self) -> tuple[Summand, ...]:
        return tuple(summand for term in self.terms for summand in term.get_summands())


def iterate_warm_prox(term: Term, v: Signal, t: Weight, steps: int) -> Signal:
    """The result of `steps` consecutive calls of `term.warm_prox` at the same `v`."""
    v = as_inexact(v)
    start = v, term.warm_start(v)
    return lax.fori_loop(0, steps, lambda _, pair: term.warm_prox(v, t, pair[1]), start)[0]
