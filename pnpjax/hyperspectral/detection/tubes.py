"""A tile as the compiled detectors take it: one tube of values for each pixel, and a mask."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from pnpjax._arrays import as_inexact, safe_sqrt
from pnpjax.errors import InputError
from pnpjax.linalg.tensor import Tensor, as_tensor

Mask = Bool[Array, "rows columns"]
Spectra = Float[Array, "pixels bands"]


def fill_with_mean(cube: ArrayLike, valid: ArrayLike | None) -> tuple[Tensor, Mask]:
    """The cube with the mean tube at its invalid pixels, and the mask of the valid ones."""
    cube = as_tensor(cube)
    if valid is None:
        return cube, jnp.ones(cube.shape[:2], bool)
    valid = jnp.asarray(valid, bool)
    if valid.shape != cube.shape[:2]:
        raise InputError(f"valid has shape {valid.shape}, but the cube has {cube.shape[:2]} pixels")
    mean = jnp.mean(cube, (0, 1), where=valid[..., None])
    return jnp.where(valid[..., None], cube, mean), valid


def flatten_pixels(cube: Tensor, valid: Mask) -> Spectra:
    """One row for each pixel. Invalid ones are zero, and so change no singular value."""
    return jnp.where(valid[..., None], cube, 0).reshape(valid.size, -1)


def tube_norms(x: Tensor) -> Float[Array, "rows columns"]:
    """The Euclidean norm of each pixel's tube."""
    return safe_sqrt(jnp.sum(as_inexact(x) ** 2, -1))
