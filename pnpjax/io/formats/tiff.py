"""Reading TIFF through tifffile, and GeoTIFF through rasterio."""

import dataclasses
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from pnpjax.errors import InputError
from pnpjax.io.formats import exif, gdal, pictures
from pnpjax.io.formats.tiff_stacks import add_stack_metadata
from pnpjax.io.formats.variables import Selector
from pnpjax.io.guards import MAX_WINDOWED_BYTES, require_bytes, require_size
from pnpjax.io.raster import Raster
from pnpjax.tiling import windowed
from pnpjax.tiling.windowed import mapped, sample_mosaic

# Pixel scale, tie points, transformation, geo keys, GDAL's metadata and no-data, and RPCs.
_GEO_TAGS = (33550, 33922, 34264, 34735, 42112, 42113, 50844)
_MIN_IS_WHITE, _PALETTE, _CMYK, _YCBCR, _CIELAB = 0, 3, 5, 6, 8
_ASSOCIATED_ALPHA, _UNASSOCIATED_ALPHA = (1,), (2,)
_WORLD_FILES = (".tfw", ".tifw", ".tiffw", ".wld")


def read(path: Path, selector: Selector) -> Raster:
    import tifffile

    with tifffile.TiffFile(path) as file:
        stack = _select_series(path, file)
        page = stack[0].keyframe
        # Where the tag is absent, `page.photometric` defaults to MINISWHITE.
        photometric, bits = page.tags.valueof("PhotometricInterpretation"), page.bitspersample
        # The JPEG codec converts YCbCr itself.
        if photometric in (_CMYK, _CIELAB) or (photometric == _YCBCR and page.compression == 1):
            if bits != 8 or _count_pages(stack) > 1:
                raise InputError("CMYK, Lab and YCbCr must be one page of 8 bits; save it as RGB")
            return pictures.read(path, selector)
        raster = _read_stored_values(path, file, stack)
        # In ImageJ's files, and above 8 bits, a palette is only a display setting.
        if photometric == _PALETTE and bits <= 8 and not (file.is_imagej or file.is_ome):
            raster = _apply_palette(raster.in_memory(), np.asarray(page.colormap).T)
        raster = add_stack_metadata(raster, file, stack[0])
        if exif.has_tiff_exif(page.tags) and not file.is_bigtiff:
            raster = dataclasses.replace(raster, exif=exif.read_tiff_exif(path))
        extra_sample = tuple(page.extrasamples[-1:])
        if extra_sample in (_ASSOCIATED_ALPHA, _UNASSOCIATED_ALPHA) and raster.array.ndim == 3:
            raster = _split_alpha(raster, premultiplied=extra_sample == _ASSOCIATED_ALPHA)
        if photometric == _MIN_IS_WHITE and raster.array.dtype.kind in "bu" and not file.is_imagej:
            raster = _invert_values(raster, 2**bits - 1)
    return raster


def verify_file(path: Path) -> None:
    """Raise `InputError` unless every block of a newly written file is on disk."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        series = _select_series(path, file)[-1]
        if not all(series.pages[-1].databytecounts):
            raise InputError("some blocks were not written; the disk may be full")


def _select_series(path: Path, file: Any) -> list[Any]:
    """The series that make the image: one, or several of equal shape and dtype."""
    if not file.series:
        raise InputError("it holds no image, or is truncated")
    images = [s for s in file.series if not (s.keyframe.is_reduced or s.keyframe.is_mask)]
    stack = images or file.series
    if len({(series.shape, series.dtype) for series in stack}) > 1:
        warnings.warn(f"{path} holds {len(stack)} unlike images; the largest is read", stacklevel=2)
        stack = [max(stack, key=lambda series: series.size)]
    for series in stack:
        require_size(series.shape, series.dtype.itemsize, MAX_WINDOWED_BYTES)
        _require_complete(path, series)
    return stack


def _count_pages(stack: list[Any]) -> int:
    return sum(series.size // series.keyframe.size for series in stack)


def _get_declared_axes(stack: list[Any]) -> str | None:
    """The axes in the order of `Raster.array`, if the file's metadata name them."""
    series = stack[0]
    others = "".join(axis for axis in series.axes if axis not in "YX")
    if series.kind == "ome":
        return "YX" + "R" * (len(stack) > 1) + others
    if series.kind == "imagej":
        return "YX" + others.replace("I", "Z")  # ImageJ opens unnamed pages as slices
    is_declared = len(stack) == 1 and others.strip("S") and set(others) <= set("TZCS")
    return "YX" + others if is_declared else None


def _read_stored_values(path: Path, file: Any, stack: list[Any]) -> Raster:
    """GDAL reads georeferencing, masks and windows, but only the first page and unrotated."""
    series, tags = stack[0], stack[0].keyframe.tags
    orientation = tags.valueof("Orientation", 1)
    has_mask = any(other.keyframe.is_mask for other in file.series)
    has_gdal_metadata = has_mask or any(tag in tags for tag in _GEO_TAGS) or _has_sidecar(path)
    is_first_page = _count_pages(stack) == 1 and series.keyframe.index == 0
    is_large = is_first_page and series.size > windowed.MAX_IN_MEMORY_VALUES
    first = gdal.read(path, "GTiff") if has_gdal_metadata or is_large else Raster(None)
    orientation = 1 if first.georeference else orientation
    metadata = {
        "colour_profile": tags.valueof("InterColorProfile"),
        "axes": _get_declared_axes(stack),
    }
    if first.array is not None and is_first_page and orientation == 1:
        return dataclasses.replace(first, **metadata)
    require_size((len(stack), *series.shape), series.dtype.itemsize)
    arrays = [part.asarray() for part in stack]
    array = np.stack(arrays) if len(stack) > 1 else arrays[0]
    # tifffile saves any NumPy array as pages along its first axis, which it calls Q.
    if "Q" in series.axes and not first.georeference:
        return Raster(array, names_axes=False, nodata=first.nodata)
    array = np.moveaxis(array, [series.axes.index(axis) - series.ndim for axis in "YX"], (0, 1))
    if first.masked is not None:
        metadata["masked"] = pictures.apply_orientation(np.asarray(first.masked), orientation)
    base = (
        first
        if is_first_page
        else Raster(None, nodata=first.nodata, georeference=first.georeference)
    )
    return dataclasses.replace(
        base, array=pictures.apply_orientation(array, orientation), **metadata
    )


def _split_alpha(raster: Raster, premultiplied: bool) -> Raster:
    alpha = mapped(lambda part: part[..., -1], raster.array)
    if not (premultiplied or _is_opacity(sample_mosaic(alpha))):
        return raster
    color = mapped(lambda part: pictures.split_alpha(part, True)[0], raster.array)
    axes = raster.axes and raster.axes[: color.ndim]
    return dataclasses.replace(
        raster, array=color, alpha=alpha, premultiplied=premultiplied, axes=axes
    )


def _invert_values(raster: Raster, maximum: int) -> Raster:
    """Replace each value v by `maximum` − v, and the no-data value and the scaling to match."""
    array = mapped(lambda part: ~part if part.dtype == bool else maximum - part, raster.array)
    band_facts = dict(raster.band_facts)
    if band_facts.keys() & {"scales", "offsets"}:
        scales, offsets = (
            np.resize(band_facts.get(name, default), math.prod(array.shape[2:]))
            for name, default in [("scales", 1.0), ("offsets", 0.0)]
        )
        band_facts["scales"] = tuple((-scales).tolist())
        band_facts["offsets"] = tuple((offsets + maximum * scales).tolist())
    nodata = None if raster.nodata is None else maximum - raster.nodata
    return dataclasses.replace(raster, array=array, nodata=nodata, band_facts=band_facts)


def _apply_palette(indices: Raster, palette: np.ndarray) -> Raster:
    if indices.array.ndim != 2:
        raise InputError("a palette applies to one page alone; save the pages as grayscale")
    palette = (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)
    return Raster(
        pictures.collapse_gray_channels(palette[indices.array.astype(np.uint8)]),
        masked=indices.missing() if indices.marks_gaps else None,
        georeference=indices.georeference,
    )


def _has_sidecar(path: Path) -> bool:
    worlds = [path.with_suffix(case) for end in _WORLD_FILES for case in (end, end.upper())]
    return any(file.exists() for file in (*worlds, Path(f"{path}.aux.xml"), Path(f"{path}.msk")))


def _require_complete(path: Path, series: Any) -> None:
    if None in series.pages:
        raise InputError("it is truncated: pages are missing")
    page, blocks = series.pages[-1], math.prod(series.keyframe.chunked)
    if len(page.dataoffsets) < blocks:
        raise InputError(
            f"it is truncated: expected {blocks} blocks, found {len(page.dataoffsets)}"
        )
    ends = (
        start + size for start, size in zip(page.dataoffsets, page.databytecounts, strict=False)
    )
    require_bytes(path, max(ends, default=0))


def _is_opacity(channel: np.ndarray) -> bool:
    """Writers flag any fourth band as opacity, infrared too. Real opacity has no noise."""
    repeats = [channel[1:] == channel[:-1], channel[:, 1:] == channel[:, :-1]]
    return any(2 * np.count_nonzero(same) >= same.size for same in repeats)
