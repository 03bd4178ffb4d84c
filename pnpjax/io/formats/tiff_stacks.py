"""The axes, spacing and channel metadata of ImageJ and OME TIFF files."""

import dataclasses
import re
from typing import Any
from xml.etree import ElementTree

from pnpjax.io.raster import Raster
from pnpjax.io.spacing import compute_resolution, convert_length, normalize_unit, parse_resolution

_IMAGEJ_LAYOUT_KEYS = {
    *("ImageJ", "images", "channels", "slices", "frames", "hyperstack"),
    *("spacing", "yunit", "zunit"),
}
_OME_CHANNEL_LAYOUT_KEYS = ("ID", "SamplesPerPixel")
_OME_UNITS = {"um": "µm", "inch": "in"}
_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}


def add_stack_metadata(raster: Raster, file: Any, series: Any) -> Raster:
    """`raster` with the spacing and fields of a `tifffile.TiffFile`."""
    page = series.keyframe
    resolution = page.resolution if "XResolution" in page.tags else ()
    spacing = parse_resolution(resolution, page.tags.valueof("Orientation", 1))
    unit = _RESOLUTION_UNITS.get(page.resolutionunit)
    if unit is None and set(spacing.values()) == {1}:  # the placeholder for "uncalibrated"
        spacing = {}
    raster = dataclasses.replace(raster, spacing=spacing, spacing_unit=unit if spacing else None)
    if series.kind == "ome":
        return _add_ome_metadata(raster, file.ome_metadata, file.series.index(series))
    if not file.is_imagej:
        return raster
    fields = file.imagej_metadata
    unit = normalize_unit(fields.get("unit", unit))
    spacing = parse_resolution(resolution) if unit else spacing
    if "spacing" in fields:
        spacing["Z"] = float(fields["spacing"])
    for axis in spacing.keys() - {"X"}:
        axis_unit = normalize_unit(fields.get(f"{axis.lower()}unit", unit))
        spacing[axis] = convert_length(spacing[axis], axis_unit, unit)
    fields = {key: value for key, value in fields.items() if key not in _IMAGEJ_LAYOUT_KEYS}
    return dataclasses.replace(raster, spacing=spacing, spacing_unit=unit, imagej_fields=fields)


def _add_ome_metadata(raster: Raster, xml: str, index: int) -> Raster:
    image = ElementTree.fromstring(xml).findall("{*}Image")[index]
    (pixels,) = image.findall("{*}Pixels")
    fields: dict[str, Any] = {key: value for key, value in pixels.items() if "TimeIncrement" in key}
    fields["Name"] = image.get("Name", "Image0")
    for key in ("AcquisitionDate", "Description"):
        if text := image.findtext("{*}" + key):
            fields[key] = text
    fields["Channel"] = [
        {key: value for key, value in channel.items() if key not in _OME_CHANNEL_LAYOUT_KEYS}
        for channel in pixels.findall("{*}Channel")
    ]
    sizes = {
        axis: (float(size), normalize_unit(pixels.get(f"PhysicalSize{axis}Unit", "um")))
        for axis in "XYZ"
        if (size := pixels.get(f"PhysicalSize{axis}"))
    }
    if sizes:
        unit = next(iter(sizes.values()))[1]
        spacing = {axis: convert_length(*size, unit) for axis, size in sizes.items()}
        raster = dataclasses.replace(raster, spacing=spacing, spacing_unit=unit)
    return dataclasses.replace(raster, ome_fields=fields)


def is_imagej_compatible(raster: Raster, stored_axes: str) -> bool:
    """Whether ImageJ's format has this dtype and this axis order."""
    dtype = raster.array.dtype.name
    if "S" in stored_axes and (dtype, raster.array.shape[-1]) != ("uint8", 3):
        return False
    is_ordered = re.fullmatch("T?Z?C?YXS?", stored_axes) is not None
    return is_ordered and dtype in ("uint8", "int16", "uint16", "float32")


def build_imagej_options(raster: Raster, stored_axes: str) -> dict[str, Any]:
    """Arguments of `TiffWriter.write` for an ImageJ hyperstack."""
    metadata = {**raster.imagej_fields, "axes": stored_axes}
    if "Z" in raster.spacing:
        metadata["spacing"] = raster.spacing["Z"]
    if (unit := raster.spacing_unit) and normalize_unit(metadata.get("unit")) != unit:
        metadata["unit"] = unit
    for key, value in metadata.items():
        if key.islower() and isinstance(value, str):  # the description is ASCII, a line per key
            metadata[key] = re.sub("[^ -~]", lambda match: f"\\u{ord(match[0]):04X}", value)
    resolution = compute_resolution(raster, unit)
    return {"metadata": metadata, "resolution": resolution, "resolutionunit": None}


def build_ome_options(raster: Raster, stored_axes: str) -> dict[str, Any]:
    """Arguments of `TiffWriter.write` for one series of an OME-TIFF."""
    metadata = {**raster.ome_fields, "axes": stored_axes}
    if "finterval" in raster.imagej_fields:
        unit = raster.imagej_fields.get("tunit", "sec")
        metadata["TimeIncrement"] = raster.imagej_fields["finterval"]
        metadata["TimeIncrementUnit"] = {"sec": "s", "msec": "ms"}.get(unit, unit)
    for axis, step in raster.spacing.items():
        unit = raster.spacing_unit or "pixel"
        metadata[f"PhysicalSize{axis}"] = step
        metadata[f"PhysicalSize{axis}Unit"] = _OME_UNITS.get(unit, unit)
    return {"metadata": metadata}
