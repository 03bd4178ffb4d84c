"""Bands, georeferencing and no-data, through rasterio."""

import contextlib
import dataclasses
import functools
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pnpjax.io import escaping
from pnpjax.io.guards import require_size, require_windowed_size
from pnpjax.io.raster import Raster
from pnpjax.tiling.progress import track
from pnpjax.tiling.windowed import Grid, Windowed, mapped

# Per-band attributes of a dataset, with their default values.
_BAND_ATTRIBUTES = {"descriptions": None, "units": None, "scales": 1.0, "offsets": 0.0}
_WINDOW_BYTES = 2**23


@contextlib.contextmanager
def open_dataset(path: Path, driver: str, mode: str = "r", **options: Any) -> Iterator[Any]:
    """A rasterio dataset. Naming the driver keeps GDAL from following references to other files."""
    import rasterio

    # `require_bytes` reports a wrong file size in more detail. Writing must create no sidecar.
    settings: dict[str, Any] = {"RAW_CHECK_FILE_SIZE": False, "GDAL_PAM_ENABLED": mode == "r"}
    with (
        warnings.catch_warnings(action="ignore"),
        rasterio.Env(GDAL_CACHEMAX=8 * _WINDOW_BYTES, **settings),
        rasterio.open(path.absolute(), mode, driver=driver, **options) as dataset,
    ):
        yield dataset


def read(path: Path, driver: str) -> Raster:
    """All bands of a dataset, to be read by windows, with their metadata."""
    with open_dataset(path, driver) as dataset:
        shape = (dataset.height, dataset.width, dataset.count)
        dtype = np.dtype(dataset.dtypes[0].replace("complex_int16", "complex64"))
        require_windowed_size(shape, dtype.itemsize)
        step = _choose_strip_rows(dataset, dtype)
        require_size((min(step, shape[0]), *shape[1:]), dtype.itemsize)
        raster = _read_metadata(
            _open_windowed(path.absolute(), driver, shape, dtype, step), dataset
        )
        if [flag.name for flag in dataset.mask_flag_enums[0]] != ["per_dataset"]:
            return raster
    mask = _open_windowed(
        path.absolute(), driver, (*shape[:2], 1), np.dtype("u1"), step, is_mask=True
    )
    return dataclasses.replace(raster, masked=mapped(np.logical_not, mask))


def _open_windowed(
    path: Path,
    driver: str,
    shape: tuple[int, ...],
    dtype: np.dtype,
    step: int,
    is_mask: bool = False,
) -> Grid:
    """Strips of `step` rows are kept while they are in use, so a pass decodes each block once."""
    cache: dict[int, np.ndarray] = {}

    def read_window(rows: slice, columns: slice) -> np.ndarray:
        tops = range(rows.start - rows.start % step, rows.stop, step)
        for top in cache.keys() - set(tops):
            del cache[top]
        if absent := [top for top in tops if top not in cache]:
            with open_dataset(path, driver) as dataset:
                for top in absent:
                    bottom = min(top + step, shape[0])
                    strip = np.empty((bottom - top, *shape[1:]), dtype)
                    fill = functools.partial(dataset.read_masks, [1]) if is_mask else dataset.read
                    fill(window=((top, bottom), (0, shape[1])), out=strip.transpose(2, 0, 1))
                    cache[top] = strip
        parts = [cache[top][max(rows.start - top, 0) : rows.stop - top, columns] for top in tops]
        return np.concatenate(parts) if shape[2] > 1 else np.concatenate(parts)[..., 0]

    return Windowed(shape if shape[2] > 1 else shape[:2], dtype, read_window)


def _read_metadata(array: Grid, dataset: Any) -> Raster:
    tags = [dataset.tags(band) for band in dataset.indexes]
    if len(tags) > 1 and dataset.colorinterp[-1].name == "alpha" and "wavelength" not in tags[-1]:
        tags.pop()
    wavelengths = None
    with contextlib.suppress(KeyError, ValueError):
        wavelengths = np.array([float(band["wavelength"]) for band in tags])
    attributes = {name: tuple(getattr(dataset, name)) for name in _BAND_ATTRIBUTES}
    nodata: Any = dataset.nodata
    if nodata is not None and array.dtype.kind in "iu" and nodata % 1 == 0:
        nodata = int(nodata)
    raster = Raster(
        array,
        nodata=nodata,
        wavelengths=wavelengths,
        wavelength_units=tags[0].get("wavelength_units"),
        georeference=_read_georeference(dataset),
        band_facts={k: v for k, v in attributes.items() if set(v) != {_BAND_ATTRIBUTES[k]}},
        envi_fields={k.replace("_", " "): v for k, v in dataset.tags(ns="ENVI").items()},
    )
    return escaping.unescape_raster(raster) if escaping.MARKER in dataset.tags() else raster


def _read_georeference(dataset: Any) -> dict[str, Any]:
    points, points_crs = dataset.gcps
    georeference = {
        "crs": dataset.crs or points_crs,
        "transform": None if dataset.transform.is_identity else dataset.transform,
        "gcps": points,
        "rpcs": dataset.rpcs,
    }
    return {name: value for name, value in georeference.items() if value}


def write_geotiff(raster: Raster, path: Path, tags: dict[str, Any], **options: Any) -> None:
    """Write a GeoTIFF with these dataset `tags` and creation `options`."""
    raster, is_escaped = escaping.escape_raster(raster)
    array = raster.with_alpha()
    height, width, count = (*array.shape, 1)[:3]
    options |= {"height": height, "width": width, "count": count, "dtype": array.dtype}
    options |= {"nodata": raster.nodata, **raster.georeference}
    with open_dataset(path, "GTiff", "w", **options) as out:
        out.update_tags(**tags, **({escaping.MARKER: 1} if is_escaped else {}))
        if raster.alpha is not None:
            from rasterio.enums import ColorInterp

            out.colorinterp = [*out.colorinterp[:-1], ColorInterp.alpha]
        for name, values in raster.band_facts.items():
            setattr(out, name, (*values, _BAND_ATTRIBUTES[name])[:count])
        if raster.wavelengths is not None:
            units = {"wavelength_units": raster.wavelength_units} if raster.wavelength_units else {}
            for band, wavelength in enumerate(raster.wavelengths, 1):
                out.update_tags(band, wavelength=wavelength, **units)
        fields = {re.sub(r"[^\w.()-]", "_", key): v for key, v in raster.envi_fields.items()}
        out.update_tags(ns="ENVI", **{k: v for k, v in fields.items() if k not in ("ns", "bidx")})
        step = _choose_strip_rows(out, array.dtype)
        for top in track(range(0, height, step), "Writing"):
            strip = np.atleast_3d(array[top : top + step])
            out.write(strip.transpose(2, 0, 1), window=((top, top + len(strip)), (0, width)))


def _choose_strip_rows(dataset: Any, dtype: np.dtype) -> int:
    """A number of rows that makes whole blocks, and is small enough to copy."""
    block_rows = dataset.block_shapes[0][0]
    row_bytes = dataset.width * dataset.count * dtype.itemsize
    return block_rows * max(1, _WINDOW_BYTES // (block_rows * row_bytes))
