"""No-data values: matching them, choosing one and avoiding collisions with valid data."""

import math

import numpy as np

_HUGE = 1e38  # a larger value denotes the float32 maximum, which headers round differently
_HUGE_TOLERANCE = 1e-3


def find_matches(values: np.ndarray, nodata: float) -> np.ndarray:
    """Where `values` are `nodata`."""
    if isinstance(nodata, int) and values.dtype.kind in "iu":  # exact for 64-bit integers
        return values == nodata
    nodata = float(nodata)
    if math.isnan(nodata):
        return np.isnan(values)
    if _HUGE < abs(nodata) < math.inf:
        return abs(values / np.float64(nodata) - 1) < _HUGE_TOLERANCE
    return values == nodata


def is_representable(nodata: float, dtype: np.dtype) -> bool:
    """Whether `dtype` has such a value."""
    if dtype.kind in "fc":
        with np.errstate(over="ignore"):
            return not math.isfinite(nodata) or bool(np.isfinite(dtype.type(nodata)))
    if dtype.kind == "b":
        return False
    return np.iinfo(dtype).min <= nodata <= np.iinfo(dtype).max and nodata % 1 == 0


def choose_value(inherited: float | None, dtype: np.dtype, needed: bool) -> float | None:
    """The source's value if it fits; else, where one is `needed`, NaN or an end of the range."""
    if inherited is not None and is_representable(inherited, dtype):
        return inherited if dtype.kind in "fc" else int(inherited)
    if not needed or dtype.kind == "b":
        return None
    return np.nan if dtype.kind in "fc" else np.iinfo(dtype).min or np.iinfo(dtype).max


def shift_collisions(values: np.ndarray, nodata: float) -> np.ndarray:
    """`values`, with any that equal `nodata` moved to an adjacent value."""
    collisions = values == nodata
    if not collisions.any():
        return values
    if values.dtype.kind in "iu":
        neighbor = nodata - 1 if nodata > 0 else nodata + 1
    else:  # beyond the tolerance of GDAL's no-data comparison
        neighbor = nodata * (1 - 1e-5) or float(np.finfo(values.dtype).tiny)
    return np.where(collisions, neighbor, values)
