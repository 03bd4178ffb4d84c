"""Robust distances of each pixel from its neighborhood, and from the scene.

Images come as (components, rows, columns) here, so that the loops run along rows. Each row of
`weights` weights the squared differences of the components, and gives one map of distances.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from pnpjax._arrays import HIGHEST, matmul, pad_by_reflection

Images = Float[Array, "components rows columns"]
Padded = Float[Array, "components padded_rows padded_columns"]
Weights = Float[Array, "metrics components"]
Distances = Float[Array, "metrics rows columns"]

_TAPS = np.arange(-4, 5)
_RADIUS = 12
_FAR = 1e12


def compute_median_contrasts(images: Images, weights: Weights) -> tuple[Distances, Distances]:
    """The distances from the median along a line, and from a separable median over 25 × 25 pixels.

    The line has 17 pixels, in the best of four directions. Roads, edges and sensor stripes continue
    in some direction, so they score low. All six medians share one loop body, which compiles once.
    """
    steps = np.array([[0, 2], [2, 0], [2, 2], [2, -2], [3, 0], [0, 3]])

    def filter_line(source: Images, index: Array) -> tuple[Images, Distances]:
        padded = lax.optimization_barrier(pad_by_reflection(source, [0, _RADIUS, _RADIUS]))
        median = _compute_line_median(padded, jnp.asarray(steps)[index])
        return jnp.where(index == 4, median, source), _compute_distance(images, median, weights)

    distances = lax.scan(filter_line, images, jnp.arange(len(steps)))[1]
    return distances[:4].min(0), distances[5]


def compute_ring_contrast(
    images: Images, weights: Weights
) -> Float[Array, "2 metrics rows columns"]:
    """The distance from the most similar of 24 pixels on a circle, of radius 4 and of radius 8."""
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    circle = np.stack([np.sin(angles), np.cos(angles)], -1)
    offsets = np.rint([4 * circle, 8 * circle]).astype(int).reshape(-1, 2)
    # A reflection could land on the pixel itself, so whatever lies outside matches nothing.
    padded = jnp.pad(images, ((0, 0), (_RADIUS,) * 2, (_RADIUS,) * 2), constant_values=_FAR)
    distances = lax.map(
        lambda at: _compute_distance(images, _shift_images(padded, at), weights), offsets
    )
    nearest = distances.reshape(2, len(angles), *distances.shape[1:]).min(1)
    return jnp.where(nearest > _FAR / 2, nearest[0], nearest)


@jax.jit
def compute_rarity(
    images: Images, groups: Float[Array, "groups members components"]
) -> Float[Array, "rows columns"]:
    """The distance from the nearest member of a group of pixels, averaged over the groups.

    With random groups of n, it is small for any material that covers well over 1/n of the scene.
    """
    pixels = images.reshape(len(images), -1)
    lengths = jnp.sum(pixels**2, 0)

    def add_nearest(total: Array, group: Array) -> tuple[Array, None]:
        partial = jnp.sum(group**2, 1, keepdims=True) - 2 * matmul(group, pixels)
        return total + jnp.sqrt(jnp.maximum(partial.min(0) + lengths, 0)), None

    total = lax.scan(add_nearest, jnp.zeros_like(lengths), groups)[0]
    return total.reshape(images.shape[1:]) / len(groups)


def _compute_distance(a: Images, b: Images, weights: Weights) -> Distances:
    return jnp.sqrt(jnp.tensordot(weights, (a - b) ** 2, 1, precision=HIGHEST))


def _shift_images(padded: Padded, offset: Int[Array, "2"]) -> Images:
    count, rows, columns = padded.shape
    start = (jnp.zeros((), offset.dtype), *(_RADIUS + offset))
    shape = count, rows - 2 * _RADIUS, columns - 2 * _RADIUS
    return lax.dynamic_slice(padded, start, shape, allow_negative_indices=False)


def _compute_line_median(padded: Padded, step: Int[Array, "2"]) -> Images:
    """The median of nine samples, `step` apart, by comparisons: XLA's sort is far slower."""
    samples = [_shift_images(padded, int(tap) * step) for tap in _TAPS]
    low, middle, high = zip(*(_sort_three(*samples[i : i + 3]) for i in (0, 3, 6)), strict=True)
    return _sort_three(_sort_three(*low)[2], _sort_three(*middle)[1], _sort_three(*high)[0])[1]


def _sort_three(a: Array, b: Array, c: Array) -> tuple[Array, Array, Array]:
    low, high = jnp.minimum(a, b), jnp.maximum(a, b)
    return jnp.minimum(low, c), jnp.clip(c, low, high), jnp.maximum(high, c)
