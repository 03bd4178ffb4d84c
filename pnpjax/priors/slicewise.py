"""A 2-D denoiser applied to a volume."""

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import ArrayLike

from pnpjax._arrays import Signal, as_inexact
from pnpjax._callables import as_pytree
from pnpjax._module import Module
from pnpjax.errors import InputError
from pnpjax.prox.maps import align_map
from pnpjax.prox.term import Denoiser


class Slicewise(Module):
    """D(x, σ) = the mean over `axes` of a 2-D denoiser applied to the slices normal to each axis.

    `x` is (H, W, D) or (H, W, D, C), and `sigma` a number or a map. After Majee et al.,
    "Multi-slice fusion for sparse-view and limited-angle 4D CT reconstruction" (2021), with the
    mean in place of their consensus equilibrium.

    Example:
        >>> denoiser = Slicewise(lambda x, sigma: jnp.full_like(x, x.mean()), axes=(2,))
        >>> denoiser(jnp.arange(4.0).reshape(1, 2, 2), 0.1).tolist()
        [[[1.0, 2.0], [1.0, 2.0]]]
    """

    denoiser: Denoiser = eqx.field(converter=as_pytree)
    axes: tuple[int, ...] = eqx.field(default=(0, 1, 2), static=True, converter=tuple)

    def __check_init__(self) -> None:
        if not self.axes or not set(self.axes) <= {0, 1, 2}:
            raise InputError(f"axes must be a non-empty subset of (0, 1, 2), got {self.axes}")

    def __call__(self, x: ArrayLike, sigma: ArrayLike) -> Signal:
        volume = as_inexact(x)
        if volume.ndim not in (3, 4):
            raise InputError(f"a volume has shape (H, W, D) or (H, W, D, C), not {volume.shape}")
        level = align_map("sigma", sigma, volume.shape)
        if level.ndim:
            level = jnp.broadcast_to(level, volume.shape[:3] + level.shape[3:])

        def denoise_slices(axis: int) -> Signal:
            slices = jnp.moveaxis(volume, axis, 0)
            levels = jnp.moveaxis(level, axis, 0) if level.ndim else jnp.full(len(slices), level)
            return jnp.moveaxis(
                lax.map(lambda pair: self.denoiser(*pair), (slices, levels)), 0, axis
            )

        return jnp.asarray(sum(map(denoise_slices, self.axes))) / len(self.axes)
