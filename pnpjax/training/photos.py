"""Training images in one device array, and random patches sampled from it inside a program."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from pnpjax.denoisers.unet import transform_colors
from pnpjax.errors import InputError

LUMA = np.array([[0.299, 0.587, 0.114]], np.float32)


class PackedImages(NamedTuple):
    """RGB images of any sizes, concatenated. Pass it to a compiled function as an argument."""

    pixels: Float[Array, "pixel_count 3"]
    offsets: Int[Array, " n"]
    heights: Int[Array, " n"]
    widths: Int[Array, " n"]
    is_gray: Bool[Array, " n"]
    cumulative_probabilities: Float[Array, " n"]


def pack_images(
    images: Sequence[np.ndarray], weights: Sequence[float] | np.ndarray | None = None
) -> PackedImages:
    """Copy gray or RGB images to the device, in their own dtype.

    Args:
        images: Arrays of shape (H, W), (H, W, 1) or (H, W, 3).
        weights: The relative probability of each image. By default, its area.

    >>> pack_images([np.ones((4, 6)), np.ones((2, 4, 3))]).cumulative_probabilities.tolist()
    [0.75, 1.0]
    """
    images = [np.atleast_3d(image) for image in images]
    if not images or any(image.shape[2:] not in ((1,), (3,)) for image in images):
        raise InputError("images must be a non-empty list of gray or RGB images")
    heights, widths, channels = np.array([image.shape for image in images], np.int32).T
    areas = heights * widths
    cumulative = np.cumsum(areas if weights is None else weights, dtype=float)
    rows = [np.broadcast_to(image, (*image.shape[:2], 3)).reshape(-1, 3) for image in images]
    fields = np.cumsum(areas) - areas, heights, widths, channels == 1, cumulative / cumulative[-1]
    return PackedImages(*jax.device_put((np.concatenate(rows), *fields)))


def sample_patch(
    key: PRNGKeyArray, images: PackedImages, size: int, gray_fraction: float = 0.55
) -> tuple[Float[Array, "size size 3"], Bool[Array, ""]]:
    """A random crop, flipped and transposed at random, and whether its channels are equal.

    A gray patch of an RGB image is its luminance or, less often, one channel or a color
    difference. A few color patches have permuted or unrelated channels. Every image must be at
    least `size` pixels a side.

    >>> patch, is_gray = sample_patch(jax.random.key(0), pack_images([np.ones((9, 12))]), 8)
    >>> patch.shape, bool(is_gray)
    ((8, 8, 3), True)
    """
    u = jax.random.uniform(key, (13,), jnp.float32)
    index = jnp.minimum((images.cumulative_probabilities < u[0]).sum(), len(images.offsets) - 1)
    height, width = images.heights[index], images.widths[index]
    rows, columns = jnp.indices((size, size))
    rows = jnp.where(u[1] < 0.5, rows, size - 1 - rows)
    columns = jnp.where(u[2] < 0.5, columns, size - 1 - columns)
    rows, columns = jnp.where(u[3] < 0.5, rows, columns), jnp.where(u[3] < 0.5, columns, rows)
    top = jnp.minimum((u[4] * (height - size + 1)).astype(int), height - size)
    left = jnp.minimum((u[5] * (width - size + 1)).astype(int), width - size)
    x = images.pixels[images.offsets[index] + (top + rows) * width + left + columns]
    x = x.astype(jnp.float32)

    x = jnp.where(u[6] < 0.25, x[..., jnp.argsort(u[7:10])], x)
    luminance = transform_colors(x, LUMA)
    difference = jnp.where(images.is_gray[index], x[..., :1], 0.5 + (x[..., :1] - x[..., 2:]) / 2)
    gray = jnp.where(u[10] < 0.84, luminance, jnp.where(u[10] < 0.97, x[..., :1], difference))
    unrelated = jnp.stack([x[..., 0], x[::-1, :, 1], x[:, ::-1, 2]], -1)
    color = jnp.where(u[11] < 0.03, unrelated, jnp.where(u[11] < 0.05, luminance, x))
    is_gray = images.is_gray[index] | (u[12] < gray_fraction)
    return jnp.where(is_gray, gray, color), is_gray
