"""Line integrals through an image, mostly as matrix products.

Rays within 45° of the vertical cross a strip of 16 rows in a short filter, the same at every
column. One matrix product so gives a strip's projections at all angles, on a grid of half pixels.
Only the step from that grid to the detector needs scattered reads, a sixteenth as many as tracing
each ray would. Every weight is non-negative.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from pnpjax._arrays import matmul

_ROWS = 16
_RADIUS = _ROWS // 2 + 1  # in columns: a ray's drift over half a strip, and a pixel's footprint
_TAPS = 2 * _RADIUS + 1
_PHASES = 2  # grid points per pixel


def project_steep(
    image: Float[Array, "h w"],
    cos: Float[Array, " angles"],
    sin: Float[Array, " angles"],
    bins: Float[Array, " bins"],
) -> Float[Array, "angles bins"]:
    """The integrals along x·cos − y·sin = bin, where |sin| ≤ |cos|.

    x and y count columns and rows from pixel `(h // 2, w // 2)`.
    """
    height, width = image.shape
    slope, margin = sin / cos, _RADIUS + 1
    length = width + 2 * margin  # the grid starts and ends at zeros, which rays that miss read
    padded = jnp.pad(image, [(0, -height % _ROWS), (margin + _RADIUS, margin + _RADIUS)])
    strips = padded.reshape(-1, _ROWS, padded.shape[1])
    centers = _ROWS * jnp.arange(len(strips), dtype=image.dtype) + (_ROWS - 1) / 2 - height // 2
    filters, taps = _make_strip_filters(cos, slope), jnp.arange(_TAPS, dtype=jnp.uint32)
    # Each phase has a row of the grid, and gives its share of a ray from its nearest point.
    phases = jnp.arange(_PHASES, dtype=image.dtype)[:, None] / _PHASES
    crossings = bins / cos[:, None, None] + (width // 2 + margin - phases)
    starts = length * jnp.arange(len(filters)).reshape(-1, _PHASES, 1)

    @jax.checkpoint  # so that the adjoint, too, holds one strip at a time
    def project_strip(strip: Array, center: Array) -> Array:
        # As a loop, since XLA would compile a kernel for each of so many fixed slices.
        windows = lax.map(lambda tap: lax.dynamic_slice_in_dim(strip, tap, length, 1), taps)
        grid = matmul(filters, windows.reshape(-1, length)).ravel()
        position = jnp.clip(crossings + center * slope[:, None, None], 0, length - 1)
        nearest = (position + 0.5).astype(int)
        values = grid.at[starts + nearest].get(
            mode="promise_in_bounds", wrap_negative_indices=False
        )
        return (1 - _PHASES * abs(position - nearest)) * values

    def add_strip(total: Array, strip: tuple[Array, Array]) -> tuple[Array, None]:
        return total + project_strip(*strip), None

    return lax.scan(add_strip, jnp.zeros_like(crossings), (strips, centers))[0].sum(axis=1)


def _make_strip_filters(
    cos: Float[Array, " angles"], slope: Float[Array, " angles"]
) -> Float[Array, "filters weights"]:
    """The weight of each pixel near a ray, for rays through each grid point of one pixel."""
    phase, tap, row = (index.astype(cos.dtype) for index in jnp.ogrid[:_PHASES, :_TAPS, :_ROWS])
    cos, slope = cos[:, None, None, None], slope[:, None, None, None]
    distance = phase / _PHASES + slope * (row - (_ROWS - 1) / 2) - (tap - _RADIUS)
    # The overlap of a pixel with a bin, whose shadow on the row is 1 / |cos| wide.
    half_bin = 0.5 / abs(cos)
    left, right = (jnp.clip(distance + edge, -half_bin, half_bin) for edge in (-0.5, 0.5))
    return (right - left).reshape(-1, _TAPS * _ROWS)
