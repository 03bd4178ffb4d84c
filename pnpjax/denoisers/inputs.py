"""Validation of a denoiser's arguments."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import Scalar, as_inexact
from pnpjax.errors import InputError


def as_image(x: ArrayLike) -> Float[Array, "h w *c"]:
    """Convert `x` to a float array; raise `InputError` unless it is a real image."""
    x = as_inexact(x)
    if x.ndim not in (2, 3) or jnp.iscomplexobj(x):
        raise InputError(
            f"a denoiser takes a real (H, W) or (H, W, C) image, got {x.dtype} of shape {x.shape}"
        )
    return x


def validate_denoiser_inputs(
    x: ArrayLike, sigma: Scalar
) -> tuple[Float[Array, "h w *c"], Float[Array, ""]]:
    """Return `as_image(x)`, and `sigma` as a scalar of the same dtype."""
    x = as_image(x)
    if jnp.ndim(sigma):
        raise InputError(
            f"sigma must be one number for this denoiser, got shape {jnp.shape(sigma)}; for a "
            'noise-level map, use pj.load_denoiser("ffdnet")'
        )
    return x, jnp.asarray(sigma, x.dtype)


def as_noise_map(sigma: ArrayLike, x: Float[Array, "h w *c"]) -> Float[Array, "h w channels"]:
    """Broadcast a scalar, or a map of shape (H, W), (H, W, 1) or `x.shape`, to (H, W, C)."""
    sigma = jnp.asarray(sigma, x.dtype)
    if sigma.shape not in ((), x.shape, x.shape[:2], (*x.shape[:2], 1)):
        raise InputError(
            f"sigma must be one number or a map of shape {x.shape[:2]}, got shape {sigma.shape}"
        )
    return jnp.broadcast_to(jnp.atleast_3d(sigma), jnp.atleast_3d(x).shape)
