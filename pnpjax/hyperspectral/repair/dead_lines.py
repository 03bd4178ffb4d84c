"""Columns and rows at which a detector gave one value throughout."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool

from pnpjax.hyperspectral.scene import Cube, PixelMask
from pnpjax.tiling.tiles import Tiling, map_tiles
from pnpjax.tiling.windowed import Grid, Window, strips

Lines = Bool[np.ndarray, "lines bands"]

_MAX_WIDTH = 4  # anything wider is padding, or a flat part of the scene
_MIN_LENGTH = 16
_MIN_CHANGE_FRACTION = 0.5  # the fraction of a live line's values that differ from the one before
_MAX_DEAD_FRACTION = 0.75
_TILE = 256


class DeadLines(NamedTuple):
    """Which columns and which rows are dead in each band."""

    columns: Lines
    rows: Lines

    def crop_window(self, window: Window) -> DeadLines:
        """The dead lines of a window of the cube."""
        return DeadLines(self.columns[window[1]], self.rows[window[0]])

    def mask_pixels(self) -> PixelMask:
        """Where any band is dead."""
        return np.logical_or.outer(self.rows.any(1), self.columns.any(1))

    def mask_values(self) -> Bool[np.ndarray, "rows columns bands"]:
        """The mask of the dead values."""
        return self.columns[None] | self.rows[:, None]

    def select_unrecoverable(self) -> DeadLines:
        """The lines that are dead in too many bands to be predicted from the others."""
        return DeadLines(
            *(dead & (dead.mean(1, keepdims=True) > _MAX_DEAD_FRACTION) for dead in self)
        )

    def interpolate_cube(self, cube: Grid) -> Any:
        """A copy of `cube` with a linear interpolation across each dead line."""

        def read_tile(window: Window) -> tuple[Cube, DeadLines]:
            return cube[window], self.crop_window(window)

        return map_tiles(_interpolate_tile, Tiling(cube.shape, _TILE, _MAX_WIDTH), read_tile)


def _interpolate_tile(arrays: tuple[Cube, DeadLines]) -> Cube:
    tile, lines = np.array(arrays[0]), arrays[1]
    _interpolate_columns(tile, lines.columns)
    _interpolate_columns(tile.swapaxes(0, 1), lines.rows)
    return tile


def _interpolate_columns(tile: Cube, dead: Lines) -> None:
    (line, band), (left, right) = np.nonzero(dead), _measure_live_distances(~dead)[:, dead]
    # Only lines in a tile's margin reach beyond it.
    before, after = (tile[:, at.clip(0, len(dead) - 1), band] for at in (line - left, line + right))
    tile[:, line, band] = before + (after - before) * (left / (left + right))


def find_dead_lines(cube: Grid, valid: PixelMask) -> DeadLines:
    """The constant lines that have varied ones on both sides.

    Example:
        >>> cube = np.random.default_rng(0).random((20, 20, 2))
        >>> cube[:, 7, 1] = 0
        >>> np.argwhere(find_dead_lines(cube, np.ones((20, 20), bool)).columns).tolist()
        [[7, 1]]
    """
    down, across = valid[1:] & valid[:-1], valid[:, 1:] & valid[:, :-1]
    in_columns, in_rows = (np.zeros((n, cube.shape[2]), np.int32) for n in valid.shape[::-1])
    for rows in strips(cube, "Looking for dead lines"):
        block = cube[rows.start : rows.stop + 1]
        own = block[: rows.stop - rows.start]
        in_columns += np.sum((block[1:] != block[:-1]) & down[rows, :, None], 0, np.int32)
        in_rows[rows] = np.sum((own[:, 1:] != own[:, :-1]) & across[rows, :, None], 1, np.int32)
    return DeadLines(_select_dead(in_columns, down.sum(0)), _select_dead(in_rows, across.sum(1)))


def _select_dead(changes: np.ndarray, pairs: np.ndarray) -> Lines:
    length = pairs[:, None]
    between_live = (
        _measure_live_distances(changes > _MIN_CHANGE_FRACTION * length).sum(0) <= _MAX_WIDTH + 1
    )
    return (changes == 0) & (length >= _MIN_LENGTH) & between_live


def _measure_live_distances(live: Lines) -> np.ndarray:
    """How far the nearest live line is, before and after, counting no further than needed."""
    padded = np.pad(live, [(_MAX_WIDTH, _MAX_WIDTH), (0, 0)])

    def measure_distance(side: int) -> np.ndarray:
        near = [
            np.roll(padded, -side * k, 0)[_MAX_WIDTH:-_MAX_WIDTH] for k in range(1, _MAX_WIDTH + 1)
        ]
        return 1 + np.argmax([*near, np.ones_like(live)], 0)

    return np.stack([measure_distance(-1), measure_distance(1)])
