"""Operators that keep, weight or drop single pixels."""

import functools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from pnpjax._arrays import Shape, as_inexact, safe_divide, squared_magnitude
from pnpjax.errors import InputError
from pnpjax.operators.base import LinearOperator, Signal, as_shape


class _Pixelwise(LinearOperator):
    @property
    def is_pixelwise(self) -> bool:
        return True

    def gram_diagonal(self) -> Float[Array, "..."]:
        return self.apply_adjoint(jnp.ones(self.output_shape, jnp.float32))


class Mask(_Pixelwise):
    """Ax = mask ⊙ x: inpainting with a mask of zeros and ones, or any weight per pixel.

    Args:
        mask: True or 1 where a pixel is measured.
        shape: The image's shape, if it has channels that share an (H, W) mask.

    Example:
        >>> Mask(jnp.array([True, False]))(jnp.array([3.0, 4.0])).tolist()
        [3.0, 0.0]
    """

    mask: Signal
    input_shape: Shape = eqx.field(static=True)
    output_shape: Shape = eqx.field(static=True)

    def __init__(self, mask: ArrayLike, shape: Shape | None = None) -> None:
        mask = as_inexact(mask)
        shape = as_shape(mask.shape if shape is None else shape)
        if mask.shape != shape[: mask.ndim]:
            raise InputError(f"a mask of shape {mask.shape} does not fit an image of shape {shape}")
        self.mask = mask.reshape(mask.shape + (1,) * (len(shape) - mask.ndim))
        self.input_shape = self.output_shape = shape

    def apply(self, x: Signal) -> Signal:
        return self.mask * x

    def apply_adjoint(self, y: Signal) -> Signal:
        return self.mask.conj() * y

    def initial_guess(self, y: Signal) -> Signal:
        """The measured pixels, blended toward their mean where the mask is small or zero."""
        weights, back = jnp.broadcast_to(self.gram_diagonal(), y.shape), self.apply_adjoint(y)
        mean = safe_divide(back.sum(), weights.sum())
        return mean + safe_divide(back - weights * mean, weights.max())

    def gram_diagonal(self) -> Float[Array, "..."]:
        return squared_magnitude(self.mask)


class Crop(_Pixelwise):
    """Ax = the window of `x` that has `output_shape` and starts at the indices `corner`.

    `corner` has one index for each spatial axis: two for an image, three for a volume. With
    `extent`, only that many leading indices of each axis are kept, and the rest of the window is
    zero. It is an array, so windows of different sizes can share one compiled program.

    Example:
        >>> Crop((3, 3), (1, 2), corner=(1, 1))(jnp.arange(9.0).reshape(3, 3)).tolist()
        [[4.0, 5.0]]
    """

    input_shape: Shape = eqx.field(static=True, converter=as_shape)
    output_shape: Shape = eqx.field(static=True, converter=as_shape)
    corner: tuple[int, ...] = eqx.field(static=True, default=(0, 0))
    extent: Int[Any, " axes"] | None = None

    def apply(self, x: Signal) -> Signal:
        windows = zip(self.corner, self.output_shape, strict=False)
        window = x[*(slice(start, start + size) for start, size in windows)]
        if self.extent is None:
            return window
        return jnp.where(make_corner_mask(window.shape, self.extent), window, 0)

    def initial_guess(self, y: Signal) -> Signal:
        """`y` inside a border that ramps from each edge to the opposite one, with no jump."""
        sides = self.output_shape if self.extent is None else self.extent
        for axis, start in enumerate(self.corner):
            length, side = self.input_shape[axis], sides[axis]
            index = (np.arange(length) - start) % length
            fraction = (jnp.maximum(index + 1 - side, 0) / (length + 1 - side)).astype(y.real.dtype)
            extended = y.take(jnp.minimum(index, side - 1), axis, mode="clip")
            fraction = align_axis(fraction, y.ndim - axis)
            y = extended + fraction * (lax.index_in_dim(y, 0, axis) - extended)
        return y


def align_axis(vector: Any, ndim: int) -> Any:
    """`vector` along the first of `ndim` axes."""
    return vector.reshape(-1, *[1] * (ndim - 1))


def make_corner_mask(shape: Shape, extent: Any) -> Bool[Array, "..."]:
    """True where each leading index is below its entry of `extent`."""
    masks = (lax.broadcasted_iota(int, shape, axis) < side for axis, side in enumerate(extent))
    return functools.reduce(jnp.logical_and, masks)


class Downsample(_Pixelwise):
    """Ax = x[::factor, ::factor]. After a periodic `Blur` it keeps an exact data step.

    Example:
        >>> Downsample((4, 4), 2)(jnp.arange(16.0).reshape(4, 4)).tolist()
        [[0.0, 2.0], [8.0, 10.0]]
    """

    input_shape: Shape = eqx.field(static=True)
    output_shape: Shape = eqx.field(static=True)
    factor: int = eqx.field(static=True)

    def __init__(self, shape: Shape, factor: int) -> None:
        shape = as_shape(shape)
        if factor != int(factor) or factor < 1:
            raise InputError(f"the downsampling factor must be a positive integer, not {factor}")
        self.input_shape, self.factor = shape, int(factor)
        self.output_shape = (-(-shape[0] // self.factor), -(-shape[1] // self.factor), *shape[2:])

    def apply(self, x: Signal) -> Signal:
        strides = (self.factor, self.factor) + (1,) * (x.ndim - 2)
        return lax.slice(x, (0,) * x.ndim, x.shape, strides)

    def initial_guess(self, y: Signal) -> Signal:
        """Bilinear interpolation that leaves each sample where it was taken."""
        scale = jnp.full(2, self.factor, y.real.dtype)
        padded = jnp.pad(y, [(0, 1), (0, 1)] + [(0, 0)] * (y.ndim - 2), mode="edge")
        return jax.image.scale_and_translate(
            padded, self.input_shape, (0, 1), scale, (1 - scale) / 2, "linear"
        )
