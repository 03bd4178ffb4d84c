"""The objective values that solvers record.

A denoiser with a potential g_σ has the method `value(x, sigma)`. It is a gradient step,
D = I − ∇g_σ, if its attribute `is_gradient_step` is true, and otherwise the prox of g_σ.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from pnpjax._arrays import Scalar, Signal, norm, safe_sqrt
from pnpjax.errors import InputError
from pnpjax.priors import PlugAndPlay
from pnpjax.prox.term import Term


def get_potential(prior: Any) -> Any:
    """The denoiser in `prior` if it has a potential, else None."""
    denoiser = prior.denoiser if isinstance(prior, PlugAndPlay) else prior
    return denoiser if hasattr(denoiser, "is_gradient_step") else None


def record_objective(
    data: Term | None,
    prior: Term,
    w: Signal,
    v: Signal,
    x: Signal,
    lam: Scalar,
    rho: Scalar,
    coupling: Scalar = 0.0,
) -> dict[str, Float[Array, ""]]:
    """`{"objective": f(w) + lam·g(x) + coupling}`, or `{}` if a term has no value.

    `x` is the output of the prior's step at `v`. A gradient-step denoiser is the prox of
    φ(x) = g_σ(v) − ½‖v − x‖², and lam·g stands for rho·φ. Hurault, Leclaire and Papadakis,
    "Proximal denoiser for convergent plug-and-play optimization" (2022).
    """
    denoiser, sigma = get_potential(prior), safe_sqrt(jnp.asarray(lam / rho))
    try:
        if denoiser is None:
            penalty = lam * prior.value(x)
        elif denoiser.is_gradient_step:
            penalty = rho * (denoiser.value(v, sigma) - norm(v - x) ** 2 / 2)
        else:
            penalty = rho * denoiser.value(x, sigma)
        value = penalty + coupling + (0 if data is None else data.value(w))
    except InputError, NotImplementedError, jax.errors.JAXTypeError:
        return {}
    # A term's value need not be differentiable, and must not put NaN in the gradient of x.
    return {"objective": lax.stop_gradient(jnp.asarray(value, x.real.dtype))}


def record_splitting_objective(
    data: Term, prior: Term, w: Signal, v: Signal, x: Signal, lam: Scalar, rho: Scalar
) -> dict[str, Float[Array, ""]]:
    """The objective of a DRS or ADMM step with the data step's output `w`.

    For a regularizer it is f(x) + lam·g(x). For a denoiser it is the Douglas-Rachford envelope,
    which has the same value at a fixed point and is non-increasing for rho > L.
    """
    if get_potential(prior) is None:
        return record_objective(data, prior, x, v, x, lam, rho)
    coupling = rho / 2 * (norm(x - v) ** 2 - norm(w - v) ** 2)
    return record_objective(data, prior, w, v, x, lam, rho, coupling)


def estimate_rounding_error(objective: Float[Array, "..."], x: Signal) -> Float[Array, "..."]:
    """The rounding error of a sum of squared differences between values of the size of `x`."""
    magnitude = jnp.abs(objective)
    return 8 * jnp.finfo(x.dtype).eps * (magnitude + safe_sqrt(magnitude / x.size) * norm(x))
