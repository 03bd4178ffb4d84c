"""Writing a score map or a binary map with the georeferencing of its scene."""

import dataclasses
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float

from pnpjax.io.formats import get_output_format
from pnpjax.io.raster import Raster
from pnpjax.io.writing import write

Mask = Bool[np.ndarray, "rows columns"]


def write_scores(path: Path, scores: Float[np.ndarray, "rows columns"], scene: Raster) -> None:
    """As floats, or in a picture format stretched over its widest integer type."""
    file_format = get_output_format(path)
    if file_format.has_floats:
        write(path, scores, like=_keep_georeference(scene))
    else:
        widest = max(file_format.dtypes, key=lambda dtype: dtype.itemsize)
        write(
            path, np.nan_to_num(scores), like=_keep_georeference(scene), dtype=widest, stretch=True
        )


def write_flags(path: Path, flags: Mask, missing: Mask, scene: Raster) -> None:
    """As 0 and 1, with 255 at `missing` pixels where the format can declare no-data."""
    frame = _keep_georeference(scene)
    if missing.any() and get_output_format(path).has_nodata:
        frame = dataclasses.replace(frame, array=np.zeros(flags.shape, np.uint8), nodata=255)
        write(path, np.where(missing, np.float32("nan"), flags), like=frame, dtype=np.uint8)
    else:
        write(path, flags, like=frame)


def _keep_georeference(scene: Raster) -> Raster:
    """The scene's georeferencing alone: its units and its no-data value do not apply to a map."""
    return scene.holding(np.empty((*scene.array.shape[:2], 0)))
