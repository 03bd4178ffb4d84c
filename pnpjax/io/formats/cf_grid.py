"""Georeferencing in the CF conventions: coordinate variables and a grid mapping."""

from typing import Any

import numpy as np

from pnpjax.io.raster import Raster

_GRID_TOLERANCE = 0.05  # pixels; coordinates are often stored as float32


def read_grid(y: Any, x: Any, mapping: Any) -> dict[str, Any]:
    """The `crs` and `transform` that these h5py datasets define. Any of them may be None."""
    attributes = {} if mapping is None else mapping.attrs
    wkt = attributes.get("crs_wkt", attributes.get("spatial_ref"))
    is_geographic = y is not None and y.name.lower().endswith(("/lat", "/latitude"))
    if mapping is None and not is_geographic:
        return {}
    from rasterio import CRS, Affine

    georeference: dict[str, Any] = {}
    if wkt is not None or is_geographic:
        text = wkt.decode() if isinstance(wkt, bytes) else str(wkt)
        georeference["crs"] = CRS.from_epsg(4326) if wkt is None else CRS.from_wkt(text)
    if "GeoTransform" in attributes:
        georeference["transform"] = Affine.from_gdal(
            *map(float, attributes["GeoTransform"].split())
        )
    # The coordinates take precedence, since subsetting leaves GeoTransform stale.
    if (rows := _fit_axis(y)) and (columns := _fit_axis(x)):
        fitted = Affine(columns[1], 0, columns[0], 0, rows[1], rows[0])
        declared = georeference.get("transform")
        if not (declared and declared.almost_equals(fitted, 1e-6 * abs(rows[1]))):
            georeference["transform"] = fitted
    return georeference


def _fit_axis(coordinate: Any) -> tuple[float, float] | None:
    """The first pixel's edge and the step, if the pixel centers are evenly spaced."""
    if coordinate is None or coordinate.ndim != 1 or coordinate.size < 2 or coordinate.external:
        return None
    centers = coordinate[()].astype(float)
    even, step = np.linspace(centers[0], centers[-1], len(centers), retstep=True)
    is_even = step != 0 and abs(centers - even).max() <= _GRID_TOLERANCE * abs(step)
    return (float(centers[0] - step / 2), float(step)) if is_even else None


def write_grid(dataset: Any, raster: Raster) -> dict[str, tuple[np.ndarray, dict[str, Any]]]:
    """Add a grid mapping to `dataset`; return the values and attributes of its coordinates."""
    crs, transform = (raster.georeference.get(key) for key in ("crs", "transform"))
    if not transform:
        return {}
    mapping = dataset.file.create_dataset("crs", data=0)
    dataset.attrs["grid_mapping"] = np.bytes_("crs")
    mapping.attrs["GeoTransform"] = np.bytes_(" ".join(map(str, transform.to_gdal())))
    if crs:
        mapping.attrs["crs_wkt"] = np.bytes_(crs.to_wkt().encode())
    if transform.b or transform.d:
        return {}
    rows, columns = (np.arange(length) + 0.5 for length in raster.array.shape[:2])
    is_geographic = crs and crs.is_geographic
    y, x = (
        ("latitude", "longitude") if is_geographic else map("projection_{}_coordinate".format, "yx")
    )
    return {
        "Y": (transform.f + transform.e * rows, {"standard_name": np.bytes_(y)}),
        "X": (transform.c + transform.a * columns, {"standard_name": np.bytes_(x)}),
    }
