"""Arrays that are read a window at a time.

Code for large inputs asks only for `shape`, `dtype` and `array[rows, columns]`. A NumPy array has
those too, so the same code serves a file and an array in memory.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from jaxtyping import Int
from numpy.typing import DTypeLike

from pnpjax.tiling.progress import track

Window = tuple[slice, slice]

MAX_IN_MEMORY_VALUES = 2**25  # values: more are left on disk
_STRIP_VALUES = 2**21
_MIN_REPORTED_STRIPS = 16  # strips, so that a pass over one tile does not replace its stage


class Windowed:
    """An (H, W) or (H, W, bands) array whose windows come from `read(rows, columns)` on demand.

    Slicing its first two axes gives a NumPy array, and `np.asarray` gives all of it.

    >>> table = Windowed((10**6, 10**6), int, lambda *window: np.mgrid[window].prod(0))
    >>> table[2:4, 5:8].tolist()
    [[10, 12, 14], [15, 18, 21]]
    """

    def __init__(
        self, shape: tuple[int, ...], dtype: DTypeLike, read: Callable[[slice, slice], np.ndarray]
    ) -> None:
        self.shape, self.dtype, self._read = tuple(shape), np.dtype(dtype), read
        self.ndim, self.size = len(self.shape), math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, window: slice | tuple[slice, ...]) -> np.ndarray:
        rows, columns = self._get_ranges(window)
        if rows.step > 1:
            across = slice(columns.start, columns.stop, columns.step)
            return np.concatenate([self[row : row + 1, across].copy() for row in rows])
        values = self._read(slice(rows.start, rows.stop), slice(columns.start, columns.stop))
        return values[:, :: columns.step]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        whole = np.empty(self.shape, self.dtype if dtype is None else dtype)
        for rows in strips(self):
            whole[rows] = self[rows]
        return whole

    def _get_ranges(self, window: slice | tuple[slice, ...]) -> tuple[range, range]:
        parts = window if isinstance(window, tuple) else (window, slice(None))
        if len(parts) != 2 or not all(isinstance(p, slice) and (p.step or 1) > 0 for p in parts):
            raise IndexError("a Windowed array takes forward slices of its rows and columns")
        return range(self.shape[0])[parts[0]], range(self.shape[1])[parts[1]]


Grid = np.ndarray | Windowed


def strips(array: Grid, stage: str | None = None) -> Iterator[Any]:
    """Ranges of rows that cover `array` and are small enough to copy, reported as `stage`."""
    if array.ndim == 0:
        return iter([...])
    height = len(array)
    step = max(1, _STRIP_VALUES * height // max(array.size, 1))
    parts = [slice(top, min(top + step, height)) for top in range(0, height, step)]
    return track(parts, stage if len(parts) >= _MIN_REPORTED_STRIPS else None)


def mapped(function: Callable[..., np.ndarray], *arrays: Grid) -> Any:
    """`function` of the arrays, which must treat each pixel alone; deferred if any is `Windowed`.

    >>> rows = Windowed((10**6, 10**6), int, lambda *window: np.mgrid[window][0])
    >>> mapped(np.square, rows)[3:5, :1].tolist()
    [[9], [16]]
    """
    if not any(isinstance(array, Windowed) for array in arrays):
        return function(*arrays)

    def read_window(rows: slice, columns: slice) -> np.ndarray:
        return function(*(array[rows, columns] for array in arrays))

    corner = read_window(slice(0, 1), slice(0, 1))
    return Windowed((*arrays[0].shape[:2], *corner.shape[2:]), corner.dtype, read_window)


def gather_pixels(array: Grid, indices: Int[np.ndarray, " pixels"]) -> np.ndarray:
    """The pixels at these row-major flat indices, in one pass over `array`."""
    rows, columns = np.divmod(indices, array.shape[1])
    pixels = np.empty((len(indices), *array.shape[2:]), array.dtype)
    for strip in strips(array, "Sampling"):
        inside = (strip.start <= rows) & (rows < strip.stop)
        if inside.any():
            pixels[inside] = array[strip][rows[inside] - strip.start, columns[inside]]
    return pixels


def sample_mosaic(array: Grid, side: int = 1024, block: int = 64) -> np.ndarray:
    """About `side`² pixels, in evenly spread blocks, for statistics that need neighbours.

    An array that is not much larger than that comes back whole.
    """
    height, width = array.shape[:2]
    if height * width <= 1.5 * side**2:
        return np.asarray(array)
    fraction = side / math.sqrt(height * width)

    def compute_starts(length: int) -> np.ndarray:
        count = max(1, round(fraction * length / block))
        return np.linspace(0, max(length - block, 0), count + 2, dtype=int)[1:-1]

    def read_block_row(top: int) -> np.ndarray:
        return np.hstack(
            [array[top : top + block, left : left + block] for left in compute_starts(width)]
        )

    return np.vstack([read_block_row(top) for top in compute_starts(height)])
