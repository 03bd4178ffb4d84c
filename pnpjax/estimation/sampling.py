"""A sample of fixed shape from an image of any size, so that estimators compile once."""

import numpy as np
from jaxtyping import Float

from pnpjax.tiling.windowed import Grid

SAMPLE_SIZE = 128
_BLOCK_SIZE = 32
_GRID_SIZE = SAMPLE_SIZE // _BLOCK_SIZE
_MIN_KNOWN_FRACTION = 0.85
_MIN_BLOCK_COUNT = 4


def crop_center(grid: Grid, size: int) -> np.ndarray:
    """The middle of an image, of at most `size` rows and columns."""
    starts = (max(side - size, 0) // 2 for side in grid.shape[:2])
    return grid[tuple(slice(start, start + size) for start in starts)]


def sample_blocks(image: Float[np.ndarray, "h w c"]) -> Float[np.ndarray, "128 128 c"] | None:
    """A mosaic of 16 blocks that span the intensities of `image`, in which NaN marks gaps.

    Constant blocks, which hide their noise, are used only if there is no other. The result is
    `None` if too few blocks are almost free of gaps.
    """
    if max(image.shape[:2]) <= SAMPLE_SIZE:
        padding = [(0, SAMPLE_SIZE - side) for side in image.shape[:2]]
        is_dense = np.isfinite(image).mean() >= _MIN_KNOWN_FRACTION
        if is_dense:
            return np.pad(image, [*padding, (0, 0)], "symmetric")
    padding = [(0, max(_BLOCK_SIZE - side, 0)) for side in image.shape[:2]]
    image = np.pad(image, [*padding, (0, 0)], "symmetric") if np.any(padding) else image
    rows, columns = (side // _BLOCK_SIZE for side in image.shape[:2])
    grid = image[: rows * _BLOCK_SIZE, : columns * _BLOCK_SIZE]
    blocks = grid.reshape(rows, _BLOCK_SIZE, columns, -1).swapaxes(1, 2).reshape(rows * columns, -1)
    indices = np.flatnonzero(np.isfinite(blocks).mean(axis=1) >= _MIN_KNOWN_FRACTION)
    if len(indices) < min(_MIN_BLOCK_COUNT, len(blocks)):
        return None
    blocks = blocks[indices].reshape(len(indices), _BLOCK_SIZE, _BLOCK_SIZE, -1)
    is_varied = (blocks[:, 1:] != blocks[:, :-1]).any(axis=(1, 2, 3))
    blocks = blocks[is_varied] if is_varied.any() else blocks
    order = np.argsort(np.nanmean(blocks, axis=(1, 2, 3)), kind="stable")
    selected = blocks[order[np.linspace(0, len(order) - 1, _GRID_SIZE**2).round().astype(int)]]
    grid = selected.reshape(_GRID_SIZE, _GRID_SIZE, _BLOCK_SIZE, -1).swapaxes(1, 2)
    return grid.reshape(SAMPLE_SIZE, SAMPLE_SIZE, -1)
