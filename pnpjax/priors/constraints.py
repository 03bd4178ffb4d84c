"""Bounds on the pixels, alone or together with another prior."""

from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pnpjax import prox
from pnpjax._arrays import as_inexact, get_concrete_values
from pnpjax.errors import InputError
from pnpjax.prox.sparsity import Weight
from pnpjax.prox.term import (
    COLD_DYKSTRA_STEPS,
    PlugAndPlay,
    Prior,
    Signal,
    Term,
    as_term,
    iterate_warm_prox,
)


class Box(Term):
    """g(x) = 0 where lower ≤ x ≤ upper, and infinite elsewhere. `None` leaves that side open.

    Example:
        >>> Box(0.0, 1.0).prox(jnp.array([-1.0, 2.0]), 1.0).tolist()
        [0.0, 1.0]
    """

    lower: Array | None
    upper: Array | None

    def __init__(self, lower: Weight | None = None, upper: Weight | None = None) -> None:
        self.lower, self.upper = (None if b is None else as_inexact(b) for b in (lower, upper))
        low, high = (None if b is None else get_concrete_values(b) for b in (lower, upper))
        if low is not None and high is not None and np.any(low > high):
            raise InputError("the box is empty: its lower bound exceeds its upper bound")

    def value(self, x: Signal) -> Float[Array, ""]:
        return jnp.where(jnp.all(self.prox(x, 1.0) == x), 0.0, jnp.inf)

    def prox(self, v: Signal, t: Weight) -> Signal:
        return prox.box(v, self.lower, self.upper).astype(v.dtype)


class NonNegative(Box):
    """The constraint x ≥ 0.

    Example:
        >>> NonNegative().prox(jnp.array([-1.0, 2.0]), 1.0).tolist()
        [0.0, 2.0]
    """

    def __init__(self) -> None:
        super().__init__(0.0)


class Constrained(Term):
    """g(x) = prior(x) + constraint(x), for any prior and a constraint such as `NonNegative()`.

    A denoiser's output is projected. For a regularizer that would not be the prox of the sum, so
    the two maps alternate with Dykstra's correction, which the solver carries from step to step
    (Bauschke and Combettes, "A Dykstra-like algorithm for two monotone operators", 2008).

    Example:
        >>> import pnpjax as pj
        >>> Constrained(pj.priors.L1(), NonNegative()).prox(jnp.array([-3.0, 3.0]), 1.0).tolist()
        [0.0, 2.0]
    """

    prior: Term
    constraint: Term

    def __init__(self, prior: Prior, constraint: Term) -> None:
        self.prior, self.constraint = as_term(prior), constraint

    def value(self, x: Signal) -> Float[Array, ""]:
        return self.prior.value(x) + self.constraint.value(x)

    def prox(self, v: Signal, t: Weight) -> Signal:
        steps = 1 if isinstance(self.prior, PlugAndPlay) else COLD_DYKSTRA_STEPS
        return iterate_warm_prox(self.prepare(), v, t, steps)

    def prepare(self) -> Self:
        return eqx.tree_at(lambda term: term.prior, self, self.prior.prepare())

    def warm_start(self, x: Signal) -> Any:
        correction = None if isinstance(self.prior, PlugAndPlay) else jnp.zeros_like(x)
        return self.prior.warm_start(x), correction

    def warm_prox(self, v: Signal, t: Weight, warm: Any) -> tuple[Signal, Any]:
        inner, correction = warm
        if correction is None:
            free, inner = self.prior.warm_prox(v, t, inner)
            return self.constraint.prox(free, t), (inner, None)
        free, inner = self.prior.warm_prox(v - correction, t, inner)
        shifted = (free + correction).astype(v.dtype)
        x = self.constraint.prox(shifted, t)
        return x, (inner, shifted - x)
