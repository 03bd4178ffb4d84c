"""HDF5 and NetCDF-4 datasets, with the CF conventions for dimensions, fill values and scaling."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pnpjax.errors import InputError
from pnpjax.io import escaping
from pnpjax.io.formats import cf_grid
from pnpjax.io.formats.variables import MAX_ENTRIES, Selector, select_variable
from pnpjax.io.guards import require_size, require_windowed_size
from pnpjax.io.raster import Raster
from pnpjax.tiling import windowed
from pnpjax.tiling.windowed import Grid, Windowed, strips

# The first name of each axis is the one that is written.
_DIMENSION_NAMES = {
    "Y": ("y", "lat", "latitude", "northing", "downtrack", "line", "lines", "row", "rows"),
    "X": ("x", "lon", "longitude", "easting", "crosstrack", "sample", "samples", "column"),
    "C": ("band", "bands", "wavelength", "wavelengths", "wvl", "channel", "c"),
    "Z": ("z", "depth"),
    "T": ("time", "t"),
    "S": ("rgb",),
    "R": ("series",),
}
_AXES = {name: axis for axis, names in _DIMENSION_NAMES.items() for name in names}
_FILL_ATTRIBUTES = ("_FillValue", "missing_value", "Data_Ignore_Value")
_SCALING_ATTRIBUTES = {"scales": "scale_factor", "offsets": "add_offset"}
# Attributes that are interpreted here, or that a new dataset would make false.
_STORAGE_ATTRIBUTES = {
    *_FILL_ATTRIBUTES,
    *_SCALING_ATTRIBUTES.values(),
    *("CLASS", "NAME", "DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST", escaping.MARKER),
    *("grid_mapping", "coordinates", "valid_range", "valid_min", "valid_max", "actual_range"),
}
_BAND_LISTS = {"fwhm": "fwhm", "bbl": "good_wavelengths"}  # ENVI's name, and the dataset's
_BAND_TEXT = {"descriptions": "band_names", "units": "band_units"}
_MAX_WINDOWED_CHUNK_ROWS = 64  # each window decodes whole chunks


def read(path: Path, selector: Selector) -> Raster:
    import h5py

    if not h5py.is_hdf5(path):
        raise InputError("it is not HDF5 or NetCDF-4; convert NetCDF-3 with `nccopy -k nc4`")
    with h5py.File(path, "r") as file:
        datasets = _list_datasets(file)
        name = _select_dataset(datasets, selector, path.name)
        dataset = datasets[name]
        dimensions = _get_dimension_names(dataset)
        axes = "".join(_AXES.get(dimension.lower(), "?") for dimension in dimensions)
        is_named = "?" not in axes and len(set(axes)) == len(axes) and {"X", "Y"} <= set(axes)
        order = list(range(dataset.ndim))
        if is_named:
            order.sort(key=lambda index: {"Y": 0, "X": 1}.get(axes[index], 2))
        axes = "".join(axes[index] for index in order) if is_named else ""
        attributes = {key: _decode_value(dataset.attrs[key]) for key in _list_attributes(dataset)}
        raster = Raster(
            _open_array(path.absolute(), dataset, order),
            variable=name,
            names_axes=is_named,
            nodata=next((attributes[key] for key in _FILL_ATTRIBUTES if key in attributes), None),
            axes=axes if set(axes) - set("YXC") else None,
            attributes={k: v for k, v in attributes.items() if k not in _STORAGE_ATTRIBUTES},
        )
        if isinstance(raster.nodata, np.ndarray | str):
            raise InputError(f"the fill value of {name!r} is {raster.nodata!r}, not one number")
        # Datasets in the same group take precedence over those of the same name elsewhere.
        by_distance = sorted(datasets, key=lambda other: other.startswith(name.rpartition("/")[0]))
        related = {other.rpartition("/")[2].lower(): datasets[other] for other in by_distance}
        raster = _add_band_metadata(raster, attributes, related)
        if is_named:
            y, x = (related.get(dimensions[index].lower()) for index in order[:2])
            mapping = related.get(str(attributes.get("grid_mapping")).lower())
            raster = dataclasses.replace(raster, georeference=cf_grid.read_grid(y, x, mapping))
    return escaping.unescape_raster(raster) if escaping.MARKER in attributes else raster


def require_internal_storage(dataset: Any) -> None:
    """Refuse a dataset whose values are read from other files."""
    if dataset.external or dataset.is_virtual:
        raise InputError("it points to data in other files")


def _list_datasets(file: Any) -> dict[str, Any]:
    """Every dataset by its path. Links to other files are not followed."""
    import h5py

    datasets, aliases = {}, {}

    def visit_link(name: str, link: Any) -> bool | None:
        if isinstance(link, h5py.SoftLink):
            aliases[name] = link.path.lstrip("/")
        elif isinstance(link, h5py.HardLink) and isinstance(node := file[name], h5py.Dataset):
            # NetCDF stores a dimension without coordinates as an unwritten dataset.
            is_placeholder = "netCDF dimension but not" in str(node.attrs.get("NAME"))
            if node.size and not is_placeholder:
                datasets[name] = node
        return len(datasets) + len(aliases) > MAX_ENTRIES or None

    if file.visititems_links(visit_link):
        raise InputError(f"it has more than {MAX_ENTRIES} datasets")
    return datasets | {name: datasets[to] for name, to in aliases.items() if to in datasets}


def _select_dataset(datasets: Mapping[str, Any], selector: Selector, file_name: str) -> str:
    numeric = {name: node for name, node in datasets.items() if node.dtype.kind in "biufc"}
    if selector.name is not None:
        selector = Selector(selector.name.strip("/"))
    elif "exchange/data" in numeric:  # the Data Exchange convention
        selector = Selector("exchange/data")
    else:
        numeric = {
            name: node for node, name in {v: k for k, v in reversed(numeric.items())}.items()
        }
        max_ndim = max((node.ndim for node in numeric.values()), default=0)
        selector = Selector(ndim=selector.ndim or max_ndim)
    return select_variable(
        {name: node.shape for name, node in numeric.items()}, selector, file_name
    )


def _list_attributes(dataset: Any) -> list[str]:
    """The names of the attributes that hold text or numbers, without the library's own."""
    import h5py

    def is_plain(key: str) -> bool:
        dtype = dataset.attrs.get_id(key).dtype
        return dtype.kind in "biuf" or h5py.check_string_dtype(dtype) is not None

    return [key for key in dataset.attrs if not key.startswith("_Netcdf4") and is_plain(key)]


def _decode_value(value: Any) -> Any:
    """An attribute as a Python scalar or string, if it has one element."""
    import h5py

    if isinstance(value, h5py.Empty):
        return ""
    value = (
        np.asarray(value).item() if np.size(value) == 1 and not isinstance(value, str) else value
    )
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _get_dimension_names(dataset: Any) -> list[str]:
    names = [dim[0].name.rpartition("/")[2] if len(dim) else dim.label for dim in dataset.dims]
    listed = str(_decode_value(dataset.attrs.get("axes", ""))).split(":")
    return listed if len(listed) == len(names) and not any(names) else names


def _open_array(path: Path, dataset: Any, order: list[int]) -> Grid:
    import h5py

    require_internal_storage(dataset)
    name, shape = dataset.name, tuple(dataset.shape[index] for index in order)
    is_large = len(shape) in (2, 3) and dataset.size > windowed.MAX_IN_MEMORY_VALUES
    if not is_large or (dataset.chunks and dataset.chunks[order[0]] > _MAX_WINDOWED_CHUNK_ROWS):
        require_size(shape, dataset.dtype.itemsize)
        return np.asarray(dataset[()]).transpose(order)
    require_windowed_size(shape, dataset.dtype.itemsize)
    dtype = dataset.dtype.newbyteorder("=")

    def read_window(rows: slice, columns: slice) -> np.ndarray:
        window = tuple((rows, columns, slice(None))[index] for index in np.argsort(order))
        with h5py.File(path, "r") as file:
            stored: Any = file[name]
            return stored[window].transpose(order).astype(dtype, copy=False)

    return Windowed(shape, dtype, read_window)


def _add_band_metadata(
    raster: Raster, attributes: Mapping[str, Any], related: Mapping[str, Any]
) -> Raster:
    shape = raster.array.shape
    band_count = shape[2] if len(shape) == 3 else 1
    band_facts = {
        name: tuple(np.resize(attributes[key], band_count).astype(float).tolist())
        for name, key in _SCALING_ATTRIBUTES.items()
        if key in attributes
    }
    is_band_axis_known = len(shape) == 3 and (raster.names_axes or shape[0] != band_count)
    lists = {
        name: node
        for name, node in related.items()
        if node.shape == (band_count,) and not (node.external or node.is_virtual)
        if is_band_axis_known or len(shape) == 2
    }
    for name, key in _BAND_TEXT.items():
        if key in lists:
            band_facts[name] = tuple(_decode_value(text) or None for text in lists[key][()])
    fields = {
        field: "{" + ", ".join(map(str, lists[key][()])) + "}"
        for field, key in _BAND_LISTS.items()
        if key in lists
    }
    raster = dataclasses.replace(raster, band_facts=band_facts, envi_fields=fields)
    node = next((lists[key] for key in ("wavelength", "wavelengths", "wvl") if key in lists), None)
    if node is None:
        return raster
    units = _decode_value(node.attrs.get("units", node.attrs.get("Units")))
    return dataclasses.replace(raster, wavelengths=node[()].astype(float), wavelength_units=units)


def write(raster: Raster, path: Path) -> None:
    import h5py

    raster, is_escaped = escaping.escape_raster(raster)
    array = raster.with_alpha()
    is_spectral = raster.wavelengths is not None or raster.band_facts or raster.envi_fields
    axes = raster.axes if len(raster.axes or "") == array.ndim else None
    if not axes and (is_spectral or raster.georeference) and array.ndim in (2, 3):
        axes = "YXC"[: array.ndim]
    # CF puts y and x last. Without georeferencing the array's own order is kept.
    order = [*range(2, array.ndim), 0, 1] if axes and raster.georeference else range(array.ndim)
    # With a Python file object, a failed write raises an exception.
    with path.open("w+b") as stream, h5py.File(stream, "w", track_order=True) as file:
        name = re.sub(r"[^\w/ .-]", "_", raster.variable or "data")
        dataset = file.create_dataset(name, [array.shape[i] for i in order], array.dtype)
        for rows in strips(array, "Writing"):
            window = tuple(rows if index == 0 else slice(None) for index in order)
            dataset[window] = array[rows].transpose(order)
        dataset.attrs.update(raster.attributes)
        if is_escaped:
            dataset.attrs[escaping.MARKER] = 1
        if raster.nodata is not None:
            dataset.attrs["_FillValue"] = np.array([raster.nodata], array.dtype)
        if axes:
            dataset.attrs.pop("axes", None)
            _write_dimensions(dataset, "".join(axes[index] for index in order), raster)
        _write_band_metadata(dataset, raster)


def _write_dimensions(dataset: Any, axes: str, raster: Raster) -> None:
    coordinates = cf_grid.write_grid(dataset, raster)
    for dimension, axis, length in zip(dataset.dims, axes, dataset.shape, strict=True):
        name = _DIMENSION_NAMES.get(axis, (axis,))[0]
        scale = dataset.file.create_dataset(name, (length,), "f8")
        if axis in coordinates:
            scale[:], attributes = coordinates[axis]
            scale.attrs.update(attributes)
            scale.make_scale(name)
        else:
            scale.make_scale(f"This is a netCDF dimension but not a netCDF variable.{length:10}")
        dimension.attach_scale(scale)


def _write_band_metadata(dataset: Any, raster: Raster) -> None:
    for name, key in _SCALING_ATTRIBUTES.items():
        if values := raster.band_facts.get(name):
            dataset.attrs[key] = values[0] if len(set(values)) == 1 else values
    lists: dict[str, Any] = {
        key: [text or "" for text in raster.band_facts[name]]
        for name, key in _BAND_TEXT.items()
        if name in raster.band_facts
    }
    for field, key in _BAND_LISTS.items():
        if items := re.findall(r"[^{},\s]+", raster.envi_fields.get(field, "")):
            lists[key] = np.array(items, float).astype("u1" if field == "bbl" else float)
    if raster.wavelengths is not None:
        lists["wavelength"] = raster.wavelengths
    for key, values in lists.items():
        node = dataset.file.create_dataset(key, data=values)
        if "band" in dataset.file and dataset.file["band"].shape == node.shape:
            node.dims[0].attach_scale(dataset.file["band"])
        if key == "wavelength" and raster.wavelength_units:
            node.attrs["units"] = raster.wavelength_units
