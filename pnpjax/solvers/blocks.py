"""The summands of f(x) + lam·g(x), in the form that `admm` and `primal_dual` iterate over."""

from collections.abc import Iterable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from pnpjax._arrays import Scalar, Signal, cast_to_precision_of, squared_magnitude
from pnpjax._module import Module
from pnpjax.fidelity import DataTerm
from pnpjax.operators import Identity, LinearOperator
from pnpjax.priors import Box, Term
from pnpjax.priors.analysis import apply_adjoint_like, compute_squared_norm
from pnpjax.prox.maps import align_map
from pnpjax.prox.term import Summand


class Block(Module):
    """weight · term(Kx), times `lam` if it is part of the prior. `gain` is ‖K‖²."""

    weight: Float[Array, "..."]
    term: Term
    operator: LinearOperator
    gain: Float[Array, ""]
    is_prior: bool = eqx.field(static=True)

    def __init__(self, summand: Summand, like: Signal, is_prior: bool) -> None:
        operator = summand.operator or Identity(like.shape)
        operator, self.is_prior = cast_to_precision_of(like, operator), is_prior
        self.term, self.operator = summand.term.prepare(), operator.prepare()
        weight = align_map("the weight", summand.weight, operator.output_shape)
        self.weight, self.gain = cast_to_precision_of(
            like, (weight, compute_squared_norm(operator))
        )

    @property
    def is_plain(self) -> bool:
        """Whether K is the identity."""
        return isinstance(self.operator, Identity)

    def get_weight(self, lam: Scalar) -> Float[Array, "..."]:
        """The whole factor of the term."""
        return self.weight * lam if self.is_prior else self.weight

    def apply_prox(self, v: Signal, lam: Scalar, t: Scalar, warm: Any) -> tuple[Signal, Any]:
        """The prox of `t` times the weighted term, on the output side of K."""
        z, warm = self.term.warm_prox(v, t * self.get_weight(lam), warm)
        return z.astype(v.dtype), warm

    def apply_adjoint(self, u: Signal, like: Signal) -> Signal:
        """Kᴴu."""
        return apply_adjoint_like(self.operator, u, like)


def find_output_index(blocks: Iterable[Block]) -> int | None:
    """The block whose prox gives `Solution.x`: the last constraint, else the last plain prior."""
    candidates = [
        (isinstance(b.term, Box), i)
        for i, b in enumerate(blocks)
        if b.is_plain and not isinstance(b.term, DataTerm)
    ]
    return max(candidates)[1] if candidates else None


def sum_squares(*arrays: Signal) -> Float[Array, ""]:
    """The squared norm of all entries of equally shaped arrays."""
    return jnp.sum(sum(map(squared_magnitude, arrays)))
