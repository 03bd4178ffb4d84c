"""Cutting an image into overlapping tiles of one shape, working on them, and joining them."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PyTree

from pnpjax import parallel
from pnpjax._arrays import get_namespace
from pnpjax.errors import InputError
from pnpjax.tiling.progress import track
from pnpjax.tiling.storage import zeros
from pnpjax.tiling.windowed import Grid, Window

_SHARED_SIDES = 256, 384, 512
_MAX_PADDING_RATIO = 3
_MAX_EXTRA_PIXELS = 2**19  # a job spends about as long on these as on its compilation


class _Span(NamedTuple):
    """Along one axis: what a tile reads, what of that counts, where it goes, and its weights."""

    read: slice
    kept: slice
    written: slice
    weights: Float[np.ndarray, " kept"]


class Tiling:
    """Windows of one shape, so that a method compiles once, and weights that sum to 1 everywhere.

    Args:
        shape: The image's rows and columns. Further axes are ignored.
        side: The most rows and columns of a tile, as one number or as two.
        margin: The pixels along a tile's inner edges that are only context, and are thrown away.
        blend: The width over which one tile fades into the next, inside the margins.
        is_padded: Whether all tiles have exactly this `side`. Windows then overlap more than they
            must, and one that is shorter, as the image is, needs `pad_tile`.

    Example:
        >>> image = np.arange(180.0).reshape(9, 20)
        >>> tiling = Tiling(image.shape, side=10, margin=1, blend=3)
        >>> np.allclose(tiling.join((image[w] + 1 for w in tiling.windows), image), image + 1)
        True
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        side: int | list[int],
        margin: int = 0,
        blend: int = 0,
        *,
        is_padded: bool = False,
    ) -> None:
        is_cramped = np.less(side, shape[:2]) & np.less_equal(side, 2 * margin + blend)
        if min(margin, blend) < 0 or is_cramped.any():
            raise InputError(
                f"a side of {side} must exceed two margins of {margin} and a blend of {blend}, "
                "neither of which may be negative"
            )
        sides = np.broadcast_to(side, 2).tolist()
        axes = zip(shape[:2], sides, strict=True)
        spans = (_compute_spans(*axis, margin, blend, is_padded) for axis in axes)
        self._tiles = list(itertools.product(*spans))
        self._blends = blend > 0 and len(self._tiles) > 1
        self.windows: list[Window] = [(rows.read, columns.read) for rows, columns in self._tiles]
        self.shape, self.blend, self.is_padded = tuple(shape[:2]), blend, is_padded
        self.tile_shape = tuple(part.stop - part.start for part in self.windows[0])
        self.padded_shape = tuple(sides) if is_padded else self.tile_shape

    @property
    def pixel_count(self) -> int:
        """The number of pixels in all padded tiles, which measures the work."""
        return len(self.windows) * math.prod(self.padded_shape)

    def pad_tile(self, tile: Any, mode: str = "constant") -> Any:
        """A NumPy or JAX tile, extended at its far edges to `padded_shape`."""
        if self.padded_shape == self.tile_shape:
            return tile
        widths = [(0, extra) for extra in np.subtract(self.padded_shape, self.tile_shape)]
        return get_namespace(tile).pad(tile, widths + [(0, 0)] * (tile.ndim - 2), mode)

    def crop_tile(self, tile: Any) -> Any:
        """The inverse of `pad_tile`."""
        return tile[: self.tile_shape[0], : self.tile_shape[1]]

    def join(self, tiles: Iterable[ArrayLike | None], like: Grid, stage: str | None = None) -> Any:
        """The weighted sum of a tile for each window, shaped and typed `like`. None counts as 0."""
        joined = zeros(like.shape, like.dtype)
        for (rows, columns), tile in zip(track(self._tiles, stage), tiles, strict=True):
            if tile is None:
                continue
            values = np.asarray(tile)[rows.kept, columns.kept]
            target = rows.written, columns.written
            if self._blends:
                weights = np.outer(rows.weights, columns.weights).astype(like.dtype)
                values = values * weights.reshape(weights.shape + (1,) * (values.ndim - 2))
                values += joined[target]
            joined[target] = values
        return joined

    def join_traced(self, tiles: Iterable[Array], joined: Array) -> Array:
        """`joined` plus the weighted tiles, in JAX operations."""
        for (rows, columns), tile in zip(self._tiles, tiles, strict=True):
            weights = np.outer(rows.weights, columns.weights).astype(joined.dtype)
            values = (tile[rows.kept, columns.kept].T * weights.T).T
            joined = joined.at[rows.written, columns.written].add(values)
        return joined


def plan_shared_tiles(shape: tuple[int, ...], side: int, margin: int, blend: int) -> Tiling:
    """The cheapest tiling by one of three squares, which images of most sizes can then share.

    If the padding would cost more than a compilation, this is `Tiling` of these arguments.

    >>> [plan_shared_tiles(shape, 512, 16, 8).padded_shape for shape in [(300, 350), (40, 50)]]
    [(384, 384), (40, 50)]
    """
    exact = Tiling(shape, side, margin, blend)
    limit = min(_MAX_PADDING_RATIO * exact.pixel_count, exact.pixel_count + _MAX_EXTRA_PIXELS)
    min_side = min(4 * margin + blend, max(shape[:2]))
    sides = (shared_side for shared_side in _SHARED_SIDES if min_side <= shared_side <= side)
    shared = (Tiling(shape, s, margin, blend, is_padded=True) for s in sides)
    affordable = (tiling for tiling in shared if tiling.pixel_count <= limit)
    return min(affordable, key=lambda tiling: tiling.pixel_count, default=exact)


def map_over_devices[Context](
    kernel: Callable[[PyTree], PyTree], jobs: Iterable[tuple[Context, PyTree]]
) -> Iterator[tuple[Context, PyTree]]:
    """`(context, kernel(arrays))` in NumPy for each `(context, arrays)`, one job per device.

    Arrays that are None give None. A kernel that cannot be traced, such as one written in NumPy,
    takes the jobs one by one.

    >>> [(context, x.item()) for context, x in map_over_devices(np.square, [("a", np.array(3))])]
    [('a', 9)]
    """
    size, pending, batch = parallel.device_count(), [], []

    def flush_batch() -> Iterator[tuple[Context, PyTree]]:
        nonlocal size
        batched = _map_on_mesh(kernel, batch, size) if size > 1 and batch else []
        size = 1 if batch and not batched else size
        results = iter(batched or [jax.device_get(kernel(arrays)) for arrays in batch])
        yield from ((context, next(results) if has_work else None) for context, has_work in pending)

    for context, arrays in jobs:
        pending.append((context, arrays is not None))
        batch += [] if arrays is None else [arrays]
        if len(batch) in (0, size):
            yield from flush_batch()
            pending, batch = [], []
    yield from flush_batch()


def map_tiles(
    kernel: Callable[[PyTree], PyTree],
    tiling: Tiling,
    read: Callable[[Window], PyTree],
    finish: Callable[[Window, PyTree, PyTree], Any] = lambda window, arrays, result: result,
    *,
    stage: str | None = None,
) -> Any:
    """The tile driver: join `finish(window, arrays, kernel(arrays))` with `arrays = read(window)`.

    Args:
        kernel: The work on one tile. It runs on every device of the mesh, if one is set.
        tiling: The windows and their blending weights.
        read: The arguments of `kernel` for a window. With `None`, the result is `None`.
        finish: Host-side postprocessing. It returns the tile, with the window's rows and columns.
        stage: The name under which progress is reported.

    The output takes its trailing axes and dtype from the first tile. It is a NumPy array, or
    on disk within `spilling_to`, or a JAX array if the tiles are traced.
    """
    jobs = (((window, arrays), arrays) for window in tiling.windows for arrays in [read(window)])
    tiles = (finish(*context, result) for context, result in map_over_devices(kernel, jobs))
    first = next(tiles)
    tiles = itertools.chain([first], tiles)
    if np.shape(first)[:2] != tiling.tile_shape:
        raise InputError(
            f"the method turned a tile of shape {tiling.tile_shape} into one of {np.shape(first)}"
        )
    shape = (*tiling.shape, *first.shape[2:])
    dtype = np.promote_types(first.dtype, np.float32) if tiling.blend else first.dtype
    if isinstance(first, jax.Array):
        return tiling.join_traced(tiles, jnp.zeros(shape, dtype))
    return tiling.join(tiles, np.broadcast_to(np.zeros((), dtype), shape), stage)


def in_tiles(
    method: Callable[[np.ndarray], ArrayLike], image: Grid, side: int, margin: int, blend: int = 0
) -> Any:
    """`method` of a large `image`, from overlapping tiles that spread over the mesh if one is set.

    Args:
        method: Maps a tile to an array with the same rows and columns.
        image: (H, W) or (H, W, C).
        side: The most rows and columns of a tile.
        margin: The pixels along a tile's inner edges that are thrown away.
        blend: The width over which one tile fades into the next.

    >>> in_tiles(lambda tile: tile + 1, np.zeros((9, 20)), side=6, margin=1).sum().item()
    180.0
    """
    tiling = Tiling(image.shape, side, margin, blend)
    return map_tiles(method, tiling, image.__getitem__, stage="Processing tiles")


def _map_on_mesh(
    kernel: Callable[[PyTree], PyTree], batch: list[PyTree], size: int
) -> list[PyTree]:
    """A result for each job, or none if `kernel` needs concrete values."""
    full = batch + batch[-1:] * (size - len(batch))  # a shorter batch would compile again
    try:
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *full)
        results = jax.device_get(parallel.map(kernel, stacked))
    except jax.errors.JAXTypeError, jax.errors.JAXIndexError:
        return []
    return [jax.tree.map(lambda leaf, i=i: leaf[i], results) for i in range(len(batch))]


def _compute_spans(length: int, side: int, margin: int, blend: int, is_padded: bool) -> list[_Span]:
    overlap = 2 * margin + blend
    count = 1 if length <= side else math.ceil((length - overlap) / (side - overlap))
    size = min(side, length) if is_padded else math.ceil((length - overlap) / count) + overlap
    starts = [index * (length - size) // max(count - 1, 1) for index in range(count)]
    # Where each tile starts to fade in: the fades are centred on the overlaps.
    fades = [(a + size + b - blend) // 2 for a, b in itertools.pairwise(starts)]
    spans = []
    for start, (rise, fall) in zip(
        starts, itertools.pairwise([-blend, *fades, length]), strict=True
    ):
        low, high = max(rise, 0), min(fall + blend, length)
        ramps = np.clip((np.arange(low, high) + 1 - np.array([[rise], [fall]])) / (blend + 1), 0, 1)
        kept = slice(low - start, high - start)
        spans.append(_Span(slice(start, start + size), kept, slice(low, high), ramps[0] - ramps[1]))
    return spans
