"""Detection of structure in the pixel grid: a color filter array, or replicated pixels."""

import numpy as np
from jaxtyping import Float

_BLOCK_SIZE = 8
_MAX_BLOCK_COUNT = 32  # along each side
_MIN_BLOCK_COUNT = 4
_MIN_POWER_RATIO = 2.0  # to white noise; a natural image is below 1
_UPSAMPLING_FACTORS = 4, 3, 2
_MIN_BOUNDARY_RATIO = 1.2  # of the mean difference across a cell boundary to those inside the cell
_MIN_BOUNDARY_FRACTION = 0.8
_MIN_CELL_COUNT = 12


def has_bayer_pattern(image: Float[np.ndarray, "h w"]) -> bool:
    """Whether the 2×2 Haar details of `image` have the local means of a color filter array.

    The diagonal detail is R + B − 2G, and the other two are both R − B. Stripes have only one.

    >>> rng = np.random.default_rng(0)
    >>> gray = rng.normal(1, 0.1, (32, 32))
    >>> has_bayer_pattern(gray), has_bayer_pattern(gray * np.tile([[0.5, 1], [1, 0.6]], (16, 16)))
    (False, True)
    """
    rows, columns = (side // _BLOCK_SIZE for side in image.shape)
    if rows * columns < _MIN_BLOCK_COUNT:
        return False
    grid = image[: rows * _BLOCK_SIZE, : columns * _BLOCK_SIZE]
    grid = grid.reshape(rows, _BLOCK_SIZE, columns, _BLOCK_SIZE).swapaxes(1, 2)
    blocks = grid[:: 1 + rows // _MAX_BLOCK_COUNT, :: 1 + columns // _MAX_BLOCK_COUNT].astype(float)
    blocks = blocks.reshape(-1, _BLOCK_SIZE, _BLOCK_SIZE)
    a, b, c, d = (blocks[:, i::2, j::2].reshape(len(blocks), -1) for i in (0, 1) for j in (0, 1))
    threshold = _MIN_POWER_RATIO * (1 + 4 / len(blocks) ** 0.5)
    if _compute_power_ratio(a - b - c + d) > threshold:
        return True
    # A gradient also has first differences of one sign, so these are second differences.
    across_rows = np.diff(blocks, 2, axis=1)[:, ::2].reshape(len(blocks), -1)
    across_columns = np.diff(blocks, 2, axis=2)[:, :, ::2].reshape(len(blocks), -1)
    return min(map(_compute_power_ratio, (across_rows, across_columns))) > 2 * threshold


def find_upsampling_factor(image: Float[np.ndarray, "h w c"]) -> int:
    """The side of the cells within which the noise of `image` is replicated, or 1.

    >>> noise = np.random.default_rng(0).standard_normal((32, 32, 1))
    >>> find_upsampling_factor(noise), find_upsampling_factor(noise.repeat(3, 0).repeat(3, 1))
    (1, 3)
    """
    profiles = [abs(np.diff(image, axis=k)).sum(axis=1 - k).sum(axis=1) for k in (0, 1)]
    for factor in _UPSAMPLING_FACTORS:
        if all(_has_cell_boundaries(profile, factor) for profile in profiles):
            return factor
    return 1


def _has_cell_boundaries(differences: Float[np.ndarray, " n"], factor: int) -> bool:
    cells = differences[: len(differences) // factor * factor].reshape(-1, factor)
    if len(cells) < _MIN_CELL_COUNT:
        return False
    phase = cells.sum(axis=0).argmax()
    is_boundary = cells[:, phase] > _MIN_BOUNDARY_RATIO * np.delete(cells, phase, 1).max(axis=1)
    return bool(is_boundary.sum() > _MIN_BOUNDARY_FRACTION * cells.any(axis=1).sum() > 0)


def _compute_power_ratio(details: Float[np.ndarray, "blocks n"]) -> float:
    """The mean over the blocks of n · mean² / mean square: 1 for white noise, and at most n."""
    peaks = abs(details).max(axis=1, keepdims=True)
    details = (details / np.where(peaks > 0, peaks, 1))[peaks[:, 0] > 0]
    ratios = details.sum(axis=1) ** 2 / np.sum(details**2, axis=1)
    return float(ratios.sum() / max(len(ratios), len(peaks) / 4))
