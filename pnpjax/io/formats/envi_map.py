"""The georeferencing fields of an ENVI header, converted by GDAL through a one-pixel file."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pnpjax.errors import InputError
from pnpjax.io.formats import gdal
from pnpjax.io.formats.envi_header import Header, escape_value, format_list, write_header
from pnpjax.io.raster import Raster

MAP_FIELDS = ("map info", "coordinate system string", "projection info", "geo points", "rpc info")
_RPC_TERMS = (
    *(
        f"{n}_{part}"
        for part in ("off", "scale")
        for n in ("line", "samp", "lat", "long", "height")
    ),
    *(f"{axis}_{part}_coeff" for axis in ("line", "samp") for part in ("num", "den")),
)
_MAX_PIXEL_ERROR = 1e-3


def parse_georeference(fields: Mapping[str, str]) -> Mapping[str, Any]:
    """`Raster.georeference` for the fields of a header."""
    fields = {key: fields[key] for key in MAP_FIELDS if key in fields}
    if not fields:
        return {}
    with tempfile.TemporaryDirectory() as directory:
        layout = dict.fromkeys(["samples", "lines", "bands", "data type"], "1")
        write_header(Path(directory, "map.hdr"), layout | fields)
        Path(directory, "map.img").write_bytes(bytes(8))
        return gdal.read(Path(directory, "map.img"), "ENVI").georeference


def format_georeference(raster: Raster) -> dict[str, str]:
    """Fields that parse back to `raster.georeference`; `InputError` if there are none."""
    if not raster.georeference:
        return {}
    original = {k: escape_value(v) for k, v in raster.envi_fields.items() if k in MAP_FIELDS}
    if original and not _find_difference(raster, parse_georeference(original)):
        return original
    fields = _generate_fields(raster.georeference)
    if difference := _find_difference(raster, parse_georeference(fields)):
        raise InputError(f"an ENVI header cannot hold this {difference}; write .tif")
    return fields


def _generate_fields(georeference: Mapping[str, Any]) -> dict[str, str]:
    options = {key: value for key, value in georeference.items() if key != "rpcs"}
    options |= {"width": 1, "height": 1, "count": 1, "dtype": "uint8"}
    with tempfile.TemporaryDirectory() as directory:
        with gdal.open_dataset(Path(directory, "map.img"), "ENVI", "w", **options) as dataset:
            dataset.write(np.zeros((1, 1, 1), np.uint8))
        written = Header.parse(Path(directory, "map.hdr")).fields
    fields = {key: written[key] for key in MAP_FIELDS if key in written}
    if "rpcs" in georeference:
        fields["rpc info"] = format_list(_flatten_rpcs(georeference["rpcs"]))
    return fields


def _flatten_rpcs(rpcs: Any) -> list[float]:
    return np.hstack([getattr(rpcs, term) for term in _RPC_TERMS]).tolist()


def _find_difference(raster: Raster, actual: Mapping[str, Any]) -> str | None:
    """The part of `raster.georeference` that `actual` does not reproduce."""
    expected = raster.georeference
    if transform := expected.get("transform"):
        height, width = raster.array.shape[:2]
        corners = [(0, 0), (width, 0), (0, height), (width, height)]
        to_pixels = ~transform @ actual.get("transform", transform.identity())
        if not np.allclose([to_pixels @ c for c in corners], corners, 0, _MAX_PIXEL_ERROR):
            return "affine transform"
    points = [
        [(p.row, p.col, p.x, p.y, p.z or 0) for p in g.get("gcps", ())] for g in (expected, actual)
    ]
    tolerance = [_MAX_PIXEL_ERROR] * 2 + [1e-7] * 3
    if len(points[0]) != len(points[1]) or (
        points[0] and not np.allclose(points[0], points[1], 0, tolerance)
    ):
        return "set of ground control points"
    if "rpcs" in expected and not (
        "rpcs" in actual
        and np.allclose(_flatten_rpcs(expected["rpcs"]), _flatten_rpcs(actual["rpcs"]), 1e-12, 0)
    ):
        return "RPC model"
    crs, actual_crs = expected.get("crs"), actual.get("crs")
    if crs and not (actual_crs and (crs == actual_crs or crs.to_dict() == actual_crs.to_dict())):
        return "coordinate system" + " for ground control points" * ("gcps" in expected)
    return None
