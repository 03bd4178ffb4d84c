"""Writing TIFF and microscopy stacks through tifffile, and GeoTIFF through rasterio."""

import base64
import math
from pathlib import Path
from typing import Any

import numpy as np

from pnpjax.io.formats import exif, gdal, tiff, tiff_stacks
from pnpjax.io.raster import Raster
from pnpjax.io.spacing import compute_resolution
from pnpjax.tiling.windowed import strips

_MAX_CLASSIC_BYTES = 2**32 - 2**25
_STRIP_VALUES = 2**18
_NODATA_TAG = 42113
_RESOLUTION_UNIT_CODES = {None: 1, "inch": 2, "cm": 3}


def write(raster: Raster, path: Path) -> None:
    is_ome = bool(raster.ome_fields) or path.stem.lower().endswith(".ome")
    axes = raster.axes or ("YXS"[: raster.array.ndim] if is_ome else "")
    needs_gdal = raster.georeference or raster.band_facts or raster.envi_fields
    needs_gdal = needs_gdal or raster.wavelengths is not None
    if axes and (raster.array.ndim > 3 or not (needs_gdal or raster.alpha is not None)):
        _write_stack(raster, path, axes, is_ome)
    elif needs_gdal or raster.nodata is not None:
        _write_geotiff(raster, path)
    else:
        _write_plain(raster, path)
    tiff.verify_file(path)  # NumPy and GDAL do not report a last block that did not fit on disk
    if raster.exif:
        exif.append_tiff_exif(path, raster.exif)


def _get_resolution_options(raster: Raster) -> dict[str, Any]:
    unit = raster.spacing_unit if raster.spacing_unit in _RESOLUTION_UNIT_CODES else "cm"
    resolution = compute_resolution(raster, unit)
    if resolution is None:
        return {}
    return {"resolution": resolution, "resolutionunit": _RESOLUTION_UNIT_CODES[unit]}


def _write_geotiff(raster: Raster, path: Path) -> None:
    options = {"photometric": "rgb" if raster.array.shape[2:] == (3,) else "minisblack"}
    if raster.alpha is not None and raster.premultiplied:
        options["alpha"] = "premultiplied"
    if raster.colour_profile:
        options["source_icc_profile"] = base64.b64encode(raster.colour_profile).decode()
    tags = {}
    if resolution := _get_resolution_options(raster):
        tags["TIFFTAG_XRESOLUTION"], tags["TIFFTAG_YRESOLUTION"] = resolution["resolution"]
        tags["TIFFTAG_RESOLUTIONUNIT"] = resolution["resolutionunit"]
    gdal.write_geotiff(raster, path, tags, bigtiff="if_needed", **options)


def _write_plain(raster: Raster, path: Path) -> None:
    import tifffile

    pixels = raster.with_alpha()
    shape = pixels.shape[:2] if pixels.shape[2:] == (1,) else pixels.shape
    is_rgb = raster.array.shape[2:] == (3,)
    extra_band_count = 0 if is_rgb else math.prod(raster.array.shape[2:]) - 1
    alpha_kind = "assocalpha" if raster.premultiplied else "unassalpha"
    tifffile.imwrite(
        path,
        (pixels[rows] for rows in strips(pixels, "Writing")),
        shape=shape,
        dtype=pixels.dtype,
        bigtiff=pixels.size * pixels.dtype.itemsize > _MAX_CLASSIC_BYTES,
        rowsperstrip=max(1, _STRIP_VALUES // math.prod(shape[1:])),
        photometric="rgb" if is_rgb else "minisblack",
        planarconfig="contig" if len(shape) == 3 else None,
        extrasamples=None if raster.alpha is None else [0] * extra_band_count + [alpha_kind],
        iccprofile=raster.colour_profile,
        metadata=None,
        **_get_resolution_options(raster),
    )


def _write_stack(raster: Raster, path: Path, axes: str, is_ome: bool) -> None:
    """Write an ImageJ hyperstack, or an OME-TIFF if the source is one or ImageJ's cannot be."""
    import tifffile

    array = raster.array
    stored_axes = axes[2:].replace("S", "") + "YX" + "S" * ("S" in axes)
    order = [axes.index(axis) for axis in stored_axes]
    is_bigtiff = array.size * array.dtype.itemsize > _MAX_CLASSIC_BYTES
    is_ome = is_ome or is_bigtiff or not tiff_stacks.is_imagej_compatible(raster, stored_axes)
    build_options = tiff_stacks.build_ome_options if is_ome else tiff_stacks.build_imagej_options
    sample_count = array.shape[axes.index("S")] if "S" in axes else 1
    options = _get_resolution_options(raster) | build_options(raster, stored_axes.removeprefix("R"))
    options |= {
        "photometric": "rgb" if sample_count in (3, 4) else "minisblack",
        "planarconfig": "contig" if "S" in axes else None,
        "iccprofile": raster.colour_profile,
        "extratags": [] if raster.nodata is None else [(_NODATA_TAG, "s", 0, str(raster.nodata))],
    }
    with tifffile.TiffWriter(path, bigtiff=is_bigtiff, imagej=not is_ome, ome=is_ome) as file:
        if stored_axes.startswith("YX"):  # one page, which may be larger than memory
            data = (array[rows] for rows in strips(array, "Writing"))
            file.write(data, shape=array.shape, dtype=array.dtype, **options)
        else:
            stored = np.asarray(array).transpose(order)
            for series in stored if "R" in axes else [stored]:
                file.write(series, **options)
