"""ENVI cubes: a text header beside a raw binary."""

import dataclasses
import math
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from pnpjax.errors import InputError
from pnpjax.io import escaping
from pnpjax.io.formats import envi_header, envi_map
from pnpjax.io.formats.envi_header import Header
from pnpjax.io.formats.variables import Selector
from pnpjax.io.guards import require_bytes, require_windowed_size
from pnpjax.io.raster import Raster
from pnpjax.tiling.storage import open_raw_array
from pnpjax.tiling.windowed import strips

BINARY_EXTENSIONS = (".img", ".raw", ".dat", ".bsq", ".bil", ".bip", ".bin")
EXTENSIONS = (".hdr", *BINARY_EXTENSIONS)
_BAND_ATTRIBUTES = {
    "descriptions": ("band names", str),
    "units": ("band units", str),
    "scales": ("data gain values", float),
    "offsets": ("data offset values", float),
}
_ESCAPE_MARKER = envi_header.normalize_key(escaping.MARKER)
# The fields that `write` generates. All others are carried in `Raster.envi_fields`.
_GENERATED_FIELDS = {
    *envi_header.LAYOUT_KEYS,
    *envi_header.UNSUPPORTED_KEYS,
    *(key for key, _ in _BAND_ATTRIBUTES.values()),
    *("file type", "wavelength", "wavelength units", "data ignore value", _ESCAPE_MARKER),
}


def find_header(path: Path) -> Path | None:
    """The header that `path` is or has: `cube.img.hdr` or else `cube.hdr`, in any letter case."""
    if path.suffix.lower() == ".hdr":
        return path
    return next(iter(_find_siblings(path, [f"{path.name}.hdr", f"{path.stem}.hdr"])), None)


def list_output_files(path: Path) -> tuple[Path, Path]:
    """The binary and the header that writing to `path` makes."""
    if path.suffix.lower() != ".hdr":
        binary, header = path, find_header(path) or path.with_suffix(".hdr")
    elif Path(path.stem).suffix.lower() in BINARY_EXTENSIONS:
        binary, header = path.with_suffix(""), path
    else:
        binary, header = path.with_suffix(".img"), path
    others = [file for file in _find_binaries(header) if file.name != binary.name]
    if others and header.exists():
        raise InputError(f"{header.name} is the header of {others[0].name}; choose another name")
    unnamed = binary if path == header else header
    if unnamed.exists() and not (path.exists() and envi_header.has_signature(header)):
        raise InputError(
            f"it would replace {unnamed.name}, which is not part of an ENVI pair; "
            "delete that or choose another name"
        )
    return binary, header


def find_input_files(path: Path) -> tuple[Path, Path]:
    """The binary and the header that reading `path` takes."""
    header = find_header(path)
    if header is None:
        raise InputError(f"a raw binary needs its ENVI header, {path.stem}.hdr, beside it")
    return _find_binary(path) if path == header else path, header


def read(path: Path, selector: Selector) -> Raster:
    binary, header_path = find_input_files(path)
    header = Header.parse(header_path)
    shape, dtype, order = header.shape, header.dtype, header.axis_order
    offset = header.get_integer("header offset", default=0)
    require_windowed_size(shape, dtype.itemsize)
    _check_length(binary, offset, math.prod(shape) * dtype.itemsize)
    fields = header.fields
    band_facts = {
        name: header.get_band_values(key, kind) for name, (key, kind) in _BAND_ATTRIBUTES.items()
    }
    wavelengths = header.get_band_values("wavelength", float)
    raster = Raster(
        open_raw_array(
            binary.absolute(), shape[:2] if shape[2] == 1 else shape, dtype, offset, order
        ),
        files=(binary, header_path),
        nodata=header.nodata,
        wavelengths=np.array(wavelengths) if wavelengths else None,
        wavelength_units=fields.get("wavelength units"),
        georeference=envi_map.parse_georeference(fields),
        band_facts={name: values for name, values in band_facts.items() if values},
        envi_fields={key: value for key, value in fields.items() if key not in _GENERATED_FIELDS},
    )
    return escaping.unescape_raster(raster) if _ESCAPE_MARKER in fields else raster


def _check_length(binary: Path, offset: int, size: int) -> None:
    """Extra bytes may be a harmless trailer, or the only sign of a wrong header."""
    require_bytes(binary, offset + size)
    extra = binary.stat().st_size - offset - size
    if size and extra / size in (1, 3, 7):
        raise InputError(
            f"{binary.name} is {1 + extra // size} times as long as its header says; "
            "check the data type"
        )
    if size and extra:
        warnings.warn(
            f"{binary} has {extra} bytes more than its header describes; check its samples, "
            "lines, bands and header offset",
            stacklevel=2,
        )


def _find_binaries(header: Path) -> list[Path]:
    return _find_siblings(header, [header.stem + ending for ending in ("", *BINARY_EXTENSIONS)])


def _find_binary(header: Path) -> Path:
    binaries = _find_binaries(header)
    if not binaries:
        raise InputError(f"ENVI data file {header.stem}.img not found; name the binary")
    if len(binaries) > 1:
        raise InputError(
            f"it may describe {' or '.join(f.name for f in binaries)}; name the binary"
        )
    return binaries[0]


def _find_siblings(path: Path, names: Iterable[str]) -> list[Path]:
    """The files beside `path` with these names, in their order, and extensions in any case."""
    names = [name.lower() for name in names]
    entries = path.parent.iterdir() if path.parent.is_dir() else ()
    matches = [file for file in entries if file.name.lower() in names and file.is_file()]
    exact = [file for file in matches if file.name.startswith(path.stem)]
    return sorted(
        exact or _filter_unpaired_files(matches, path),
        key=lambda file: names.index(file.name.lower()),
    )


def _filter_unpaired_files(matches: list[Path], path: Path) -> list[Path]:
    """Files whose stems differ from that of `path` in case, unless they have a partner already."""
    stems = [file.stem for file in path.parent.iterdir()] if matches else []
    return [file for file in matches if stems.count(file.stem) == 1]


def write(raster: Raster, binary: Path, header: Path) -> None:
    array = raster.array
    shape = (*array.shape, 1)[:3]
    interleave = binary.suffix.lower()[1:]
    interleave = interleave if interleave in ("bil", "bip") else "bsq"
    fields = {"samples": shape[1], "lines": shape[0], "bands": shape[2], "header offset": 0}
    fields |= {"file type": "ENVI Standard", "data type": envi_header.get_type_code(array.dtype)}
    fields |= {"interleave": interleave, "byte order": 0}
    envi_header.write_header(header, fields | _format_metadata(raster))
    row_bytes = shape[1] * array.dtype.itemsize
    with binary.open("wb") as file:
        for rows in strips(array, "Writing"):
            strip = np.atleast_3d(array[rows]).astype(array.dtype.newbyteorder("<"), copy=False)
            strip = strip.transpose(envi_header.AXIS_ORDERS[interleave])
            for band, part in enumerate(strip if interleave == "bsq" else [strip]):
                if interleave == "bsq":
                    file.seek((band * shape[0] + rows.start) * row_bytes)
                file.write(part.tobytes())


def _format_metadata(raster: Raster) -> dict[str, str]:
    escaped, is_escaped = escaping.escape_raster(
        dataclasses.replace(raster, envi_fields={}), envi_header.RESERVED_CHARACTERS
    )
    fields = {}
    for key, value in raster.envi_fields.items():
        key = envi_header.normalize_key(key)
        if key and key not in (*_GENERATED_FIELDS, *envi_map.MAP_FIELDS):
            fields[key] = envi_header.escape_value(value)
            is_escaped |= fields[key] != value
    fields |= envi_map.format_georeference(raster)
    for name, (key, _) in _BAND_ATTRIBUTES.items():
        values = escaped.band_facts.get(name, ())[: math.prod(raster.array.shape[2:])]
        if name == "descriptions":
            values = [value or f"Band {band}" for band, value in enumerate(values, 1)]
        if values and None not in values:
            fields[key] = envi_header.format_list(values)
    if raster.wavelengths is not None:
        fields["wavelength"] = envi_header.format_list(map(float, raster.wavelengths))
    if escaped.wavelength_units:
        fields["wavelength units"] = escaped.wavelength_units
    if raster.nodata is not None:
        fields["data ignore value"] = str(raster.nodata)
    return fields | ({_ESCAPE_MARKER: "1"} if is_escaped else {})
