"""Block matching and aggregation, for images and volumes.

A non-local method is `match_patches`, then `filter_groups` with its own rule for one group.
Both process the image in chunks of fixed size, so memory grows only with the image.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from pnpjax._arrays import Shape, choose_batch_size, matmul, safe_divide
from pnpjax.errors import InputError

_TILE_REFERENCES = 64  # references that share a search window


class Search(NamedTuple):
    """Block-matching settings.

    Attributes:
        step: The distance between reference patches, at max_step the shortest side of a patch.
        radius: The minimum search radius along each axis.
        count: The size of a group.
    """

    step: int
    radius: int
    count: int  # pyright: ignore[reportIncompatibleMethodOverride]


def match_patches(
    guide: Float[Array, "..."], patch: Shape, search: Search
) -> Int[Array, "groups count axes"]:
    """For each reference patch, the corners of the `count` patches nearest to it.

    References lie `step` apart and reach the far edge of every axis. Each comes first in its
    group; the others follow by squared distance. Adjacent references share a search window,
    which makes their distances one matrix product. It lies inside the image and holds at least
    every patch within `radius` of each. Groups are smaller where it holds fewer than `count`.

    Args:
        guide: The image to match on. It has one axis per entry of `patch`, and may have one
            more, of channels.
        patch: The shape of a patch: two sides for an image, three for a volume.
        search: The `step`, `radius` and `count`.

    Example:
        >>> ramp = jnp.arange(16.0).reshape(4, 4)
        >>> match_patches(ramp, (2, 2), Search(step=2, radius=2, count=3))[0].tolist()
        [[0, 0], [0, 1], [0, 2]]
    """
    axes, (step, radius, count) = len(patch), search
    if guide.ndim - axes not in (0, 1) or any(np.less(guide.shape[:axes], patch)):
        raise InputError(f"patches of shape {patch} do not fit an array of shape {guide.shape}")
    # An axis that a patch spans has one position, and so sets no limit.
    max_step = min((side for k, side in enumerate(patch) if side < guide.shape[k]), default=step)
    if not 1 <= step <= max_step:
        raise InputError(f"step must be from 1 to the patch's side, {max_step}, got {step}")
    if radius < 0 or count < 1:
        raise InputError(f"radius must be at least 0 and count at least 1, got {radius}, {count}")
    guide = lax.stop_gradient(guide).reshape(*guide.shape[:axes], -1)
    positions = np.subtract(guide.shape[:axes], patch) + 1
    grid = -(-(positions - 1) // step) + 1
    tiles = -(-grid // round(_TILE_REFERENCES ** (1 / axes)))
    tile = -(-grid // tiles)
    window = np.minimum((tile - 1) * step + 1 + 2 * radius, positions)
    count = min(count, int(window.prod()))

    def match_tile(index: Array) -> Array:
        references = jnp.minimum((index * tile + _list_indices(tile)) * step, positions - 1)
        origin = jnp.clip(references[0] - radius, 0, positions - window)
        region = take_patches(guide, origin, tuple(window + patch - 1))
        nearest = _find_nearest(region, references - origin, patch, count)
        return (origin + jnp.stack(jnp.unravel_index(nearest, tuple(window)), -1)).astype("int32")

    per_candidate = tile.prod() + math.prod(patch) * guide.shape[-1]
    batch_size = choose_batch_size(int(window.prod() * per_candidate))
    corners = lax.map(
        match_tile, _list_indices(tiles), batch_size=batch_size if batch_size > 1 else None
    )
    corners = corners.reshape(*tiles, *tile, count, axes)
    interleaved = [axis for k in range(axes) for axis in (k, axes + k)]
    corners = corners.transpose(*interleaved, -2, -1).reshape(*tiles * tile, count, axes)
    return corners[tuple(slice(n) for n in grid)].reshape(-1, count, axes)


def filter_groups(
    rule: Callable[..., tuple[Array, ArrayLike]],
    corners: Int[Array, "groups count axes"],
    patch: Shape,
    *images: Float[Array, "..."],
    taper: Float[ArrayLike, "..."] | None = None,
) -> tuple[Float[Array, "..."], Float[Array, "..."]]:
    """Filter every group of patches, and average the results where they overlap.

    Args:
        rule: Takes one group from each image, as a matrix with one flattened patch per row.
            Returns new rows for the first image, and their weight: a number, or one per row.
            It may return only the first few rows.
        corners: The groups, from `match_patches`.
        patch: The shape of a patch.
        images: The image to filter, then any others that the rule reads.
        taper: A weight for each position in a patch, of shape `patch`.

    Returns:
        The weighted average, and each pixel's total weight.

    Example:
        >>> ramp = jnp.arange(16.0).reshape(4, 4)
        >>> corners = match_patches(ramp, (2, 2), Search(step=2, radius=2, count=3))
        >>> doubled, _ = filter_groups(lambda group: (2 * group, 1.0), corners, (2, 2), ramp)
        >>> doubled[0].tolist()
        [0.0, 2.0, 4.0, 6.0]
    """
    image, (groups, count, axes) = images[0], corners.shape
    channels = (1,) * (image.ndim - axes)
    taper = jnp.ones(patch, image.dtype) if taper is None else jnp.asarray(taper, image.dtype)
    group_values = count * math.prod(patch) * math.prod(image.shape[axes:])
    batch = min(choose_batch_size(group_values), groups)

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def add_batch(sums: tuple[Array, Array], start: Array) -> tuple[tuple[Array, Array], None]:
        first = jnp.minimum(start, groups - batch)
        # With the group axis second, a transform along or across patches is one matrix product.
        batch_corners = lax.dynamic_slice_in_dim(corners, first, batch).swapaxes(0, 1)

        def apply_rule(*group: Array) -> tuple[Array, Array]:
            patches, weight = rule(*group)
            return patches, jnp.broadcast_to(jnp.asarray(weight, image.dtype), len(patches))

        matrices = (take_patches(x, batch_corners, patch).reshape(count, batch, -1) for x in images)
        patches, weight = jax.vmap(apply_rule, 1, 1)(*matrices)
        weight = jnp.where(first + jnp.arange(batch) >= start, weight, 0)  # the last batch overlaps
        patches = (patches * weight[..., None]).reshape(-1, batch, *patch, *image.shape[axes:])
        patches *= taper.reshape(patch + channels)
        batch_corners = batch_corners[: len(patches)]
        return (
            add_patches(sums[0], batch_corners, patches),
            add_patches(sums[1], batch_corners, weight),
        ), None

    positions = tuple(np.subtract(image.shape[:axes], patch) + 1)
    zeros = jnp.zeros_like(image), jnp.zeros(positions, image.dtype)
    (total, corner_weights), _ = lax.scan(add_batch, zeros, jnp.arange(0, groups, batch))
    weight = _accumulate_taper(corner_weights, taper)
    return safe_divide(total, weight.reshape(weight.shape + channels)), weight


def take_patches(x: Array, corners: Int[Array, "*batch axes"], patch: Shape) -> Array:
    """The patches at `corners`, which must lie inside `x`: `(*batch, *patch, *channels)`."""
    batch, axes = corners.ndim - 1, tuple(range(len(patch)))
    numbers = lax.GatherDimensionNumbers(tuple(range(batch, batch + x.ndim)), (), axes)
    return lax.gather(x, corners, numbers, patch + x.shape[len(patch) :], mode="promise_in_bounds")


def add_patches(x: Array, corners: Int[Array, "*batch axes"], patches: Array) -> Array:
    """`x` plus each patch, or each single value, at its corner: the adjoint of `take_patches`."""
    batch, axes = corners.ndim - 1, tuple(range(corners.shape[-1]))
    inserted = axes if patches.ndim == batch else ()
    numbers = lax.ScatterDimensionNumbers(tuple(range(batch, patches.ndim)), inserted, axes)
    return lax.scatter_add(x, corners, patches, numbers, mode="promise_in_bounds")


def _list_indices(shape: np.ndarray) -> Int[Array, "size axes"]:
    return jnp.indices(tuple(shape)).reshape(len(shape), -1).T


def _find_nearest(region: Array, references: Array, patch: Shape, count: int) -> Array:
    """Return the flat index in `region` of each reference, then of its nearest patches."""
    region -= region.mean(tuple(range(len(patch))))  # avoids cancellation under a large offset
    region = safe_divide(region, jnp.abs(region).max())
    window = np.subtract(region.shape[:-1], patch) + 1
    candidates = take_patches(region, _list_indices(window), patch).reshape(window.prod(), -1)
    reference_indices = jnp.ravel_multi_index(tuple(references.T), tuple(window), mode="clip")
    products = matmul(candidates[reference_indices], candidates.T)
    similarity = 2 * products - jnp.sum(candidates**2, -1)
    similarity = jnp.where(
        jnp.arange(len(candidates)) == reference_indices[:, None], jnp.inf, similarity
    )
    return lax.top_k(similarity, count)[1]


def _accumulate_taper(corner_weights: Array, taper: Array) -> Array:
    """Sum a copy of `taper` at every corner, times that corner's weight."""

    def add_tap(total: Array, tap: tuple[Array, Array]) -> tuple[Array, None]:
        return add_patches(total, tap[0], tap[1] * corner_weights), None

    zeros = jnp.zeros(tuple(np.add(corner_weights.shape, taper.shape) - 1), corner_weights.dtype)
    return lax.scan(add_tap, zeros, (_list_indices(np.array(taper.shape)), taper.ravel()))[0]
