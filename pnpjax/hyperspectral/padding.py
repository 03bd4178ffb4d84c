"""Undeclared no-data along the border of a cube, as rectification leaves it."""

import numpy as np
from jaxtyping import Bool, Float

from pnpjax.tiling.windowed import Grid, strips

Mask = Bool[np.ndarray, "rows columns"]

_MIN_BANDS = 3
_MIN_EDGE_COUNT = 8
_MAX_FILL_COUNT = 4  # distinct spectra
_MAX_AREA_FRACTION = 0.9  # a larger constant region is the background of a noise-free scene
_EDGES = np.s_[:1, :], np.s_[-1:, :], np.s_[:, :1], np.s_[:, -1:]


def find_padding(cube: Grid, valid: Mask, bands: Bool[np.ndarray, " bands"]) -> Mask:
    """The regions that touch the border and repeat one fill spectrum in all `bands`."""
    is_fill = np.zeros_like(valid)
    fills = _find_fill_spectra(cube, valid, bands) if bands.sum() >= _MIN_BANDS else []
    if not len(fills):
        return is_fill
    from scipy import ndimage

    first_band = bands.argmax()
    for rows in strips(cube, "Surveying"):
        block = cube[rows]
        for fill in fills:
            candidates = valid[rows] & (block[..., first_band] == fill[0])
            is_fill[rows][candidates] |= np.all(block[candidates][:, bands] == fill, 1)
    if is_fill.sum() > _MAX_AREA_FRACTION * valid.sum():
        return np.zeros_like(valid)
    labels = ndimage.label(is_fill)[0]  # pyright: ignore[reportIndexIssue]
    return is_fill & np.isin(labels, np.concatenate([labels[edge].ravel() for edge in _EDGES]))


def _find_fill_spectra(
    cube: Grid, valid: Mask, bands: np.ndarray
) -> Float[np.ndarray, "fills bands"]:
    """The edge spectra that repeat along a quarter of a side, or that are flat and at most 0."""
    edges = np.concatenate([cube[edge][valid[edge]] for edge in _EDGES]).compress(bands, 1)
    keys = edges.view(np.dtype((np.void, edges.itemsize * edges.shape[1]))).ravel()
    _, indices, counts = np.unique(keys, return_index=True, return_counts=True)
    spectra = edges[indices]
    is_flat = np.all(spectra == spectra[:, :1], 1) & (spectra[:, 0] <= 0)
    is_fill = is_flat | (counts >= max(min(valid.shape) // 4, _MIN_EDGE_COUNT))
    return spectra[is_fill][np.argsort(-counts[is_fill])[:_MAX_FILL_COUNT]]
