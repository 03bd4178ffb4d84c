"""A denoiser with a convex prior after it, for data that leave edges unresolved."""

from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from pnpjax._arrays import Scalar
from pnpjax.priors.cycled import Cycled
from pnpjax.prox.term import Term


class Sharpened(Term):
    """The denoiser at √t, and then the prox of `convex` at min(gain·t, limit).

    A denoiser trained on photographs blurs an edge that the data do not resolve, and total
    variation restores it. Without a denoiser, or while `is_enabled` is false, only the prox acts.
    """

    denoiser: Cycled | None
    convex: Term
    gain: Scalar
    limit: Scalar
    is_enabled: Bool[ArrayLike, ""] = True

    def value(self, x: Array) -> Float[Array, ""]:
        return (self.denoiser or self.convex).value(x)

    def prox(self, v: Array, t: Scalar) -> Array:
        return self.warm_prox(v, t, self.warm_start(v))[0]

    def warm_start(self, x: Array) -> Any:
        return jnp.zeros((), int), self.convex.warm_start(x)

    def warm_prox(self, v: Array, t: Scalar, warm: Any) -> tuple[Array, Any]:
        (step, inner), denoiser = warm, self.denoiser
        if denoiser is not None:
            v, step = lax.cond(
                self.is_enabled, lambda: denoiser.warm_prox(v, t, step), lambda: (v, step)
            )
        x, inner = self.convex.warm_prox(v, jnp.minimum(self.gain * t, self.limit), inner)
        return x, (step, inner)
