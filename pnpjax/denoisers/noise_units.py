"""Normalization and padding for patch-based denoisers."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

Image = Float[Array, "h w c"]


def apply_at_unit_noise(
    method: Callable[[Image], Image],
    x: Float[Array, "h w *c"],
    sigma: Float[Array, ""],
    min_side: int,
) -> Float[Array, "h w *c"]:
    """Apply `method` to `x / sigma`, centered and padded to `min_side` pixels, then rescale."""
    limits = jnp.finfo(x.dtype)
    image = jnp.atleast_3d(x)
    mean = image.mean((0, 1))
    # Far below rounding error, and yet large enough that no square overflows.
    min_sigma = lax.stop_gradient(limits.eps**1.5 * jnp.abs(image).max() + limits.tiny)
    sigma = jnp.maximum(jnp.abs(sigma), min_sigma)
    # The derivative of a quotient squares the divisor, so divide by a constant and then by one.
    unit = lax.stop_gradient(sigma)
    image = (image - mean) / unit / (sigma / unit)
    height, width, _ = image.shape
    padding = (0, max(min_side - height, 0)), (0, max(min_side - width, 0)), (0, 0)
    result = method(jnp.pad(image, padding, "symmetric"))[:height, :width]
    return (mean + sigma * result).reshape(x.shape)
