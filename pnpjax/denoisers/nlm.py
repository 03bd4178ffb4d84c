"""Non-local means."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import Scalar, as_inexact
from pnpjax._module import Module
from pnpjax.denoisers.inputs import validate_denoiser_inputs
from pnpjax.denoisers.noise_units import Image, apply_at_unit_noise
from pnpjax.errors import InputError


class NonLocalMeans(Module):
    """Non-local means (Buades, Coll and Morel 2005), for grayscale and color images.

    Each pixel becomes a weighted mean of the pixels within `radius` of it. Two patches whose mean
    squared difference, over all channels, is d² have the weight

        exp(−max(d² − 2σ², 0) / (bandwidth·σ)²),

    and two pixels have the summed weight of all pairs of patches that contain them at the same
    offset. The image is mirrored at its borders.

    Args:
        bandwidth: Larger values smooth more.
        side: The side of a patch, an odd number.
        radius: The search radius along each axis.

    Example:
        >>> noise = 0.1 * jax.random.normal(jax.random.key(0), (32, 32))
        >>> bool(NonLocalMeans()(noise, 0.1).std() < 0.03)
        True
    """

    bandwidth: Scalar = eqx.field(default=0.6, converter=as_inexact)
    side: int = eqx.field(default=5, static=True)
    radius: int = eqx.field(default=6, static=True)

    def __check_init__(self) -> None:
        if self.side < 1 or self.side % 2 == 0:
            raise InputError(f"side must be a positive odd number, got {self.side}")
        if self.radius < 0:
            raise InputError(f"radius must be at least 0, got {self.radius}")

    def __call__(self, x: Float[ArrayLike, "h w *c"], sigma: Scalar) -> Float[Array, "h w *c"]:
        return _apply_nlm(self, *validate_denoiser_inputs(x, sigma))


@jax.jit
def _apply_nlm(model: NonLocalMeans, x: Array, sigma: Array) -> Array:
    return apply_at_unit_noise(functools.partial(_average_neighbors, model), x, sigma, min_side=1)


def _average_neighbors(model: NonLocalMeans, image: Image) -> Image:
    # All shifts are used: selecting the nearest patches would select for similar noise.
    side, radius, bandwidth = model.side, model.radius, jnp.asarray(model.bandwidth, image.dtype)
    (height, width, _), margin = image.shape, side - 1
    padding = (margin + radius,) * 2
    padded = jnp.pad(image.transpose(2, 0, 1), ((0, 0), padding, padding), "reflect")
    center = padded[:, radius:, radius:][:, : height + 2 * margin, : width + 2 * margin]

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def add_shift(sums: tuple[Array, Array], shift: Array) -> tuple[tuple[Array, Array], None]:
        shifted = lax.dynamic_slice(padded, (0, shift[0], shift[1]), center.shape)
        distance = _apply_box_filter(jnp.mean((shifted - center) ** 2, 0), side)
        weight = _apply_box_filter(jnp.exp(-jnp.maximum(distance - 2, 0) / bandwidth**2), side)
        pixels = shifted[:, margin : margin + height, margin : margin + width]
        return (sums[0] + weight * pixels, sums[1] + weight), None

    shifts = jnp.indices((2 * radius + 1,) * 2, int).reshape(2, -1).T
    zeros = jnp.zeros_like(padded[:, :height, :width]), jnp.zeros_like(image[..., 0])
    (total, weight), _ = lax.scan(add_shift, zeros, shifts)
    return (total / weight).transpose(1, 2, 0)


def _apply_box_filter(x: Float[Array, "h w"], side: int) -> Float[Array, "_ _"]:
    for window in ((side, 1), (1, side)):
        x = lax.reduce_window(x, 0.0, lax.add, window, (1, 1), "VALID")
    return x / side**2
