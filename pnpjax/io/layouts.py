"""Putting the bands last, for files that do not say where they are."""

import numpy as np

from pnpjax.errors import InputError

# The number of axes that each layout has.
LAYOUTS = {"bands-last": 3, "bands-first": 3, "bands-by-pixels": 2, "pixels-by-bands": 2}


def move_bands_last(
    array: np.ndarray, layout: str, rows: int | None, column_major: bool
) -> np.ndarray:
    """`array` as (H, W, bands). In a matrix, `column_major` pixels run down each column first."""
    is_matrix = LAYOUTS[layout] == 2
    if rows is not None and not is_matrix:
        raise InputError("rows applies only to the layouts bands-by-pixels and pixels-by-bands")
    if layout == "bands-last":
        return array
    if array.ndim != LAYOUTS[layout]:
        raise InputError(f"layout {layout} needs {LAYOUTS[layout]} axes, not shape {array.shape}")
    if not is_matrix:
        return np.moveaxis(array, 0, -1)
    spectra = array.T if layout == "bands-by-pixels" else array
    if rows is None:
        raise InputError(f"layout {layout} needs rows, the height of the image")
    if rows < 1 or len(spectra) % rows:
        raise InputError(f"{len(spectra)} pixels do not make {rows} equal rows")
    return spectra.reshape((rows, -1, spectra.shape[1]), order="F" if column_major else "C")
