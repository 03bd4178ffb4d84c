"""Fill values for pixels without data, so that gaps have no edges and do not bleed."""

from typing import Any

import numpy as np
from jaxtyping import Bool, Shaped

from pnpjax.errors import InputError
from pnpjax.tiling.tiles import Tiling, map_tiles
from pnpjax.tiling.windowed import Grid, strips

_SIDE, _MARGIN = 2048, 64


def fill_by_reflection(
    images: Shaped[np.ndarray, "h w *c"], valid: Bool[np.ndarray, "h w"], otherwise: Any = None
) -> Shaped[np.ndarray, "h w *c"]:
    """`images` with each invalid pixel reflected about the nearest valid one, as at a border.

    Mirroring keeps the noise and the texture that the jobs estimate. Where the mirror image is
    invalid too, `otherwise` is used, or by default that nearest pixel.

    >>> fill_by_reflection(np.array([[1, 2, 3, 0]]), np.array([[True, True, True, False]])).tolist()
    [[1, 2, 3, 2]]
    """
    if valid.all():
        return images
    if not valid.any():
        return np.full_like(images, 0 if otherwise is None else otherwise)
    from scipy import ndimage

    gaps = np.nonzero(~valid)
    nearest = np.asarray(ndimage.distance_transform_edt(~valid, None, False, True))[:, *gaps]
    opposite = np.clip(2 * nearest - gaps, 0, np.array(valid.shape)[:, None] - 1)
    is_valid = valid[*opposite]
    values = images[*np.where(is_valid, opposite, nearest)]
    if otherwise is not None:
        values[~is_valid] = otherwise
    filled = images.copy()
    filled[gaps] = values
    return filled


def fill_gaps(image: Grid, missing: Grid) -> Any:
    """A float `image` of any size with `fill_by_reflection` applied to each channel."""
    totals, counts = 0.0, np.zeros((), int)
    for rows in strips(image, "Reading"):
        known = ~np.atleast_3d(missing[rows])
        totals = totals + np.atleast_3d(image[rows]).sum(0, float, where=known).sum(0)
        counts = counts + known.sum(0).sum(0)
    if counts.sum() == image.size:
        return image
    if not counts.any():
        raise InputError("every value of the image is no-data")
    means = totals / np.maximum(counts, 1)

    def fill_tile(arrays: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        tile, gaps = arrays
        channels = (np.moveaxis(np.atleast_3d(array), 2, 0) for array in (tile, ~gaps))
        filled = list(map(fill_by_reflection, *channels, means, strict=True))
        return np.dstack(filled).reshape(tile.shape)

    tiling = Tiling(image.shape, _SIDE, _MARGIN)
    return map_tiles(fill_tile, tiling, lambda at: (image[at], missing[at]), stage="Filling gaps")
