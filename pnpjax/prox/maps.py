"""The weight of a prox: its alignment with the image, and the scale that it is relative to."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import Shape, Signal, as_inexact
from pnpjax.errors import InputError


def align_map(name: str, values: ArrayLike, shape: Shape) -> Float[Array, "..."]:
    """A scalar as it is, and an array with axes added so that it broadcasts to `shape`.

    An array of two or more axes is matched with the leading axes first, so that channels share an
    (H, W) map. Otherwise NumPy's rule applies, so that a vector holds one value per channel.
    """
    array = as_inexact(values)
    if array.ndim == 0:
        return array
    added = (1,) * (len(shape) - array.ndim)
    candidates = [array.shape + added] * (array.ndim > 1) + [added + array.shape]
    for candidate in candidates if array.ndim <= len(shape) else ():
        if all(size in (1, side) for size, side in zip(candidate, shape, strict=True)):
            return array.reshape(candidate)
    raise InputError(f"{name} has shape {array.shape}, which does not broadcast to {shape}")


def check_constant(term: str, t: ArrayLike, shape: Shape, axes: int | tuple[int, ...]) -> Array:
    """`align_map` of the weight `t`, for a term whose prox couples the entries along `axes`."""
    array = align_map("the weight", t, shape)
    if array.ndim and any(array.shape[axis] > 1 for axis in np.atleast_1d(axes)):
        raise InputError(
            f"{term} needs a weight that is constant along axes {axes}, got shape {array.shape}"
        )
    return array


def compute_scale(v: Signal) -> Float[Array, ""]:
    """max |v|, or 1 if `v` is zero, with no derivative."""
    peak = jnp.max(jnp.abs(lax.stop_gradient(v)))
    return jnp.where(peak == 0, 1, peak)
