"""Choosing how a result is stored, from all of its values, and converting it a window at a time."""

import dataclasses
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pnpjax.errors import InputError
from pnpjax.io import integers, nodata
from pnpjax.io.formats import Format
from pnpjax.io.raster import Raster
from pnpjax.tiling.windowed import Grid, mapped, strips

_SAMPLE_SIZE = 2**14
_CALIBRATION_FIELDS = (
    *("reflectance scale factor", "data reflectance gain values", "data reflectance offset values"),
    *("z plot range", "default stretch"),
)


def encode_raster(
    array: Grid, file_format: Format, like: Raster | None, dtype: DTypeLike | None, stretch: bool
) -> Raster:
    """`array` in a type that `file_format` holds, with its metadata and its no-data filled in."""
    if array.dtype.name == "bfloat16":
        array = mapped(lambda part: part.astype(np.float32), array)
    if array.dtype.kind not in "biufc" or array.size == 0:
        raise InputError(f"{array.dtype} of shape {array.shape} holds no numbers")
    array = mapped(lambda part: part.astype(part.dtype.newbyteorder("="), copy=False), array)
    raster = like.holding(array) if like else Raster(array)
    source = like.array.dtype if like and like.array.shape == array.shape else None
    inherited = _get_inherited_masks(array, like)
    sample, has_missing = _sample_valid_values(array, inherited)
    stored = (
        np.dtype(dtype)
        if dtype is not None
        else _choose_dtype(sample, file_format, source, stretch)
    )
    if array.dtype.kind == "c" and stored.kind != "c":
        raise InputError(f"{stored} cannot hold complex values; write .npy or .mat")
    if stretch and stored.kind not in "iu":
        raise InputError(f"stretch needs an integer type, not {stored}")
    _require_representable(sample, stored)
    if stretch:
        raster = _drop_calibration(raster)

    rounds = stored.kind in "iu" and (stretch or array.dtype != stored) and sample.size > 0
    if rounds:
        declared = file_format.has_nodata or (like is not None and like.marks_gaps)
        if (has_missing and not declared) or not np.isfinite(sample).all():
            raise InputError(f"{stored} cannot hold NaN or infinity; write .tif or .npy")
        if not stretch:
            if source is None or source.kind not in "iu":
                integers.require_levels(sample)
            _warn_if_clipped(array, inherited, sample, stored)
    nodata_value = (
        nodata.choose_value(raster.nodata, stored, has_missing) if file_format.has_nodata else None
    )
    fill_value: Any = (
        nodata_value if nodata_value is not None else np.nan if stored.kind in "fc" else 0
    )
    if has_missing and nodata_value is None and fill_value == 0:
        warnings.warn(
            f"no-data is stored as 0, since {file_format.name} cannot mark it", stacklevel=3
        )

    def convert_window(values: np.ndarray, *masks: np.ndarray) -> np.ndarray:
        missing = _find_missing(values, *masks) if has_missing else None
        values = values if missing is None else np.where(missing, values.dtype.type(0), values)
        if rounds and stretch:
            values = integers.stretch_to_dtype(
                values, float(sample.min()), float(sample.max()), stored
            )
        values = (
            integers.round_to_dtype(values, stored) if rounds else values.astype(stored, copy=False)
        )
        values = values if nodata_value is None else nodata.shift_collisions(values, nodata_value)
        return values if missing is None else np.where(missing, stored.type(fill_value), values)

    array, alpha = (
        mapped(convert_window, array, *inherited),
        _encode_alpha(raster, file_format, stored),
    )
    return dataclasses.replace(raster, array=array, alpha=alpha, nodata=nodata_value, masked=None)


def _drop_calibration(raster: Raster) -> Raster:
    """`raster` without the metadata that rescaling its values invalidates."""
    return dataclasses.replace(
        raster,
        band_facts={k: v for k, v in raster.band_facts.items() if k == "descriptions"},
        envi_fields={k: v for k, v in raster.envi_fields.items() if k not in _CALIBRATION_FIELDS},
        attributes={k: v for k, v in raster.attributes.items() if k != "units"},
    )


def _require_representable(values: np.ndarray, dtype: np.dtype) -> None:
    if dtype.kind == "b" and not np.isin(values, (0, 1)).all():
        raise InputError("bool holds only 0 and 1")
    if dtype.kind in "fc":
        largest = np.abs(values[np.isfinite(values)]).max(initial=0)
        if float(largest) > float(np.finfo(dtype).max):
            raise InputError(f"values of size {largest:.3g} do not fit {dtype}")


def _get_inherited_masks(array: Grid, like: Raster | None) -> list[Grid]:
    """Where the source had no data, if that applies to `array`: a list of one mask, or of none."""
    if like is None or not like.marks_gaps or like.array.shape[:2] != array.shape[:2]:
        return []
    if like.array.shape == array.shape:
        return [like.missing()]
    if max(array.ndim, like.array.ndim) > 3:
        return []

    def reduce_bands(masks: np.ndarray) -> Any:
        return np.atleast_3d(masks).all(2, keepdims=array.ndim > 2)

    return [mapped(reduce_bands, like.missing())]


def _find_missing(values: np.ndarray, *inherited: np.ndarray) -> np.ndarray:
    return np.isnan(values) | inherited[0] if inherited else np.isnan(values)


def _iterate_valid_values(array: Grid, inherited: list[Grid]) -> Iterator[np.ndarray]:
    for rows in strips(array, "Checking the range"):
        values = array[rows]
        missing = _find_missing(values, *(masks[rows] for masks in inherited))
        yield values[~missing] if missing.any() else values


def _sample_valid_values(array: Grid, inherited: list[Grid]) -> tuple[np.ndarray, bool]:
    """The minimum, maximum and a strided sample of the valid values; and whether any is missing."""
    low, high, sample, count = [], [], [np.zeros(0, array.dtype)], 0
    for valid in _iterate_valid_values(array, inherited):
        if valid.size:
            low, high = [np.min([*low, valid.min()])], [np.max([*high, valid.max()])]
            sample.append(valid.flat[:: array.size // _SAMPLE_SIZE | 1])
            count += valid.size
    return np.concatenate([np.array(low + high, array.dtype), *sample]), count < array.size


def _warn_if_clipped(
    array: Grid, inherited: list[Grid], sample: np.ndarray, stored: np.dtype
) -> None:
    if np.any(integers.find_out_of_range(sample, stored)):
        parts = _iterate_valid_values(array, inherited)
        counts = [
            (np.count_nonzero(integers.find_out_of_range(part, stored)), part.size)
            for part in parts
        ]
        (clipped, valid), limits = np.array(counts).sum(0), np.iinfo(stored)
        warnings.warn(
            f"{clipped} of {valid} values, from {sample.min():.6g} to {sample.max():.6g}, "
            f"were clipped to the range of {stored}, {limits.min} to {limits.max}",
            stacklevel=4,
        )


def _choose_dtype(
    values: np.ndarray, file_format: Format, source: np.dtype | None, stretch: bool
) -> np.dtype:
    """The values' own type, else a wider one, else the source's, else an integer that suits."""
    if not file_format.dtypes or values.dtype in file_format.dtypes:
        return values.dtype
    if wider := [dtype for dtype in file_format.dtypes if np.can_cast(values.dtype, dtype)]:
        return wider[0]
    if values.dtype.kind == "c" or file_format.has_floats:
        return file_format.dtypes[-1]
    choices = [dtype for dtype in file_format.dtypes if dtype.kind in "iu"]
    if source is not None and source in choices:
        return source
    if stretch or not values.size or not np.isfinite(values).all():
        return choices[0]
    return integers.choose_integer_dtype(values, choices)


def _encode_alpha(raster: Raster, file_format: Format, dtype: np.dtype) -> Any:
    alpha = raster.alpha
    if alpha is None:
        return None
    sample = _sample_valid_values(alpha, [])[0]
    if not file_format.has_alpha:
        if np.ptp(sample):
            warnings.warn(
                f"{file_format.name} has no opacity channel, so it is left out", stacklevel=4
            )
        return None
    if dtype.kind in "iu" and dtype != alpha.dtype:
        opaque = np.iinfo(alpha.dtype).max if alpha.dtype.kind in "iu" else max(sample.max(), 1)
        alpha = mapped(lambda part: np.rint(part / opaque * np.iinfo(dtype).max), alpha)
    return mapped(lambda part: part.astype(dtype), alpha)
