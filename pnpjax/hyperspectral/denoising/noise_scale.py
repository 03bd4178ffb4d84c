"""What the iterative cube denoisers share: a cube in units of each band's noise level."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import as_inexact, get_concrete_values, norm
from pnpjax.errors import InputError
from pnpjax.solvers.driver import Record

Cube = Float[Array, "rows columns bands"]
Levels = Float[Array, " bands"]


class Estimate(NamedTuple):
    """The state of a method that carries only its estimate, in the cube's units."""

    x: Cube

    def advance_to(self, x: Cube) -> tuple[Estimate, Record]:
        """The next state, and the length of the move."""
        return Estimate(x), {"residual": norm(x - self.x)}


def whiten_bands(cube: ArrayLike, sigma: ArrayLike) -> tuple[Cube, Levels]:
    """The cube in units of its noise, and `sigma` with one entry for each band."""
    cube, sigma = as_inexact(cube), as_inexact(sigma)
    if cube.ndim != 3 or cube.size == 0 or jnp.iscomplexobj(cube):
        raise InputError(
            f"the cube must be real, (rows, columns, bands), not {cube.dtype} {cube.shape}"
        )
    values = get_concrete_values(sigma)
    if sigma.shape not in ((), cube.shape[2:]) or not (values is None or (values > 0).all()):
        raise InputError(f"sigma must be 1 or {cube.shape[2]} positive numbers")
    sigma = jnp.broadcast_to(sigma.astype(cube.dtype), cube.shape[2:])
    return cube / sigma, sigma


def build_band_differences(sigma: Levels) -> Float[Array, "bands-1 bands"]:
    """Differences of neighboring bands in the cube's own units, as a map of whitened spectra.

    Each row has the length that it would have if all bands had one level, √2.
    """
    rows = jnp.diff(jnp.diag(sigma), axis=0) / jnp.maximum(sigma[:-1], sigma[1:])[:, None]
    return 2**0.5 * rows / jnp.linalg.norm(rows, axis=1, keepdims=True)
