"""Proximal maps that act on single entries or on groups of them.

Each returns argmin ½‖x − v‖² + t·g(x) for its own g. `t` broadcasts against `v`.
"""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Inexact

from pnpjax._arrays import as_inexact, safe_divide, safe_sqrt, squared_magnitude

Axis = int | tuple[int, ...]
Weight = Float[ArrayLike, "..."]


def l1(v: ArrayLike, t: Weight) -> Inexact[Array, "..."]:
    """Soft thresholding, for g = ‖x‖₁: sign(v) · max(|v| − t, 0). Donoho (1995).

    Example:
        >>> l1(jnp.array([-3.0, 0.5, 2.0]), 1.0).tolist()
        [-2.0, 0.0, 1.0]
    """
    v = as_inexact(v)
    if jnp.iscomplexobj(v):
        return group_l1(v, t, axis=())
    return jnp.where(jnp.abs(v) < t, 0, v - jnp.sign(v) * t)


def weighted_l1(v: ArrayLike, t: Weight, weights: Weight) -> Inexact[Array, "..."]:
    """For g = Σ wᵢ|xᵢ|: soft thresholding at t·wᵢ. Candès, Wakin and Boyd (2008).

    Example:
        >>> weighted_l1(jnp.array([3.0, 3.0]), 1.0, jnp.array([0.0, 2.0])).tolist()
        [3.0, 1.0]
    """
    return l1(v, t * as_inexact(weights))


def l0(v: ArrayLike, t: Weight) -> Inexact[Array, "..."]:
    """Hard thresholding, for g = the number of non-zero entries: keeps |v| > √(2t).

    Blumensath and Davies (2008).

    Example:
        >>> l0(jnp.array([-3.0, 1.0]), 1.0).tolist()
        [-3.0, 0.0]
    """
    return group_l0(v, t, axis=())


def group_l1(v: ArrayLike, t: Weight, *, axis: Axis = -1) -> Inexact[Array, "..."]:
    """For the l2,1 norm, the sum of the lengths of vectors along `axis`: v · max(1 − t/‖v‖, 0).

    Yuan and Lin (2006).

    Example:
        >>> group_l1(jnp.array([[3.0, 4.0], [0.3, 0.4]]), 2.5).tolist()
        [[1.5, 2.0], [0.0, 0.0]]
    """
    v = as_inexact(v)
    lengths = compute_group_lengths(v, axis)
    return v * jnp.where(lengths < t, 0, 1 - safe_divide(t, jnp.maximum(lengths, t)))


def group_l0(v: ArrayLike, t: Weight, *, axis: Axis = -1) -> Inexact[Array, "..."]:
    """For l2,0, the number of non-zero vectors along `axis`: keeps those with ‖v‖² > 2t.

    Example:
        >>> group_l0(jnp.array([[3.0, 4.0], [1.0, 1.0]]), 2.0).tolist()
        [[3.0, 4.0], [0.0, 0.0]]
    """
    v = as_inexact(v)
    return jnp.where(jnp.sum(squared_magnitude(v), axis, keepdims=True) <= 2 * t, 0, v)


def huber(v: ArrayLike, t: Weight, delta: Weight) -> Inexact[Array, "..."]:
    """For g = Σ h(|xᵢ|), with h(r) = r²/(2δ) up to δ and r − δ/2 beyond. Huber (1964).

    The result is v · (1 − t / max(|v|, δ + t)).

    Example:
        >>> huber(jnp.array([1.0, 4.0]), 1.0, 1.0).tolist()
        [0.5, 3.0]
    """
    v = as_inexact(v)
    return v * (1 - safe_divide(t, jnp.maximum(compute_group_lengths(v, ()), delta + t)))


def box(v: ArrayLike, lower: Weight | None = None, upper: Weight | None = None) -> Array:
    """The projection on lower ≤ x ≤ upper. `None` leaves that side open.

    Example:
        >>> box(jnp.array([-1.0, 0.5, 2.0]), 0.0, 1.0).tolist()
        [0.0, 0.5, 1.0]
    """
    return jnp.clip(as_inexact(v), lower, upper)


def nonnegative(v: ArrayLike) -> Float[Array, "..."]:
    """The projection on x ≥ 0.

    Example:
        >>> nonnegative(jnp.array([-1.0, 2.0])).tolist()
        [0.0, 2.0]
    """
    return box(v, 0.0)


def compute_group_lengths(v: Inexact[Array, "..."], axis: Axis) -> Float[Array, "..."]:
    """Euclidean lengths along `axis`, which is kept. Differentiable at zero."""
    return safe_sqrt(jnp.sum(squared_magnitude(v), axis, keepdims=True))


def compute_huber(lengths: Float[Array, "..."], delta: Weight) -> Float[Array, "..."]:
    """h(lengths) for the h of `huber`. At δ = 0 it is the identity."""
    inside = jnp.minimum(lengths, delta)
    return lengths - inside + safe_divide(inside**2, 2 * delta)
