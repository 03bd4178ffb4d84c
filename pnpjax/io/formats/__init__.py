"""The table of file formats. Each module here imports its library only when it is used."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np

from pnpjax.errors import InputError
from pnpjax.io.formats import (
    cfl,
    envi,
    envi_map,
    fits,
    hdf5,
    matlab,
    npy,
    pictures,
    text,
    tiff,
    tiff_writing,
)
from pnpjax.io.formats.variables import Selector
from pnpjax.io.guards import MAX_ARRAY_BYTES
from pnpjax.io.raster import Raster


@dataclasses.dataclass(frozen=True)
class Format:
    """A file format and what it can hold. An empty `dtypes`, `ndims` or `bands` allows any."""

    name: str
    extensions: tuple[str, ...]
    read: Callable[[Path, Selector], Raster]
    write: Callable[..., None]  # takes the raster, then one path for each of `list_files`
    list_files: Callable[[Path], tuple[Path, ...]] = lambda path: (path,)
    check_metadata: Callable[[Raster], object] = lambda raster: None  # raises on data loss
    dtypes: tuple[np.dtype, ...] = ()
    ndims: tuple[int, ...] = (2, 3)
    bands: tuple[int, ...] = ()
    has_alpha: bool = True
    has_nodata: bool = False
    has_stacks: bool = False  # whether it takes any number of declared axes
    has_variables: bool = False
    supports_windows: bool = False  # whether `write` takes a `Windowed` array
    max_bytes: int = MAX_ARRAY_BYTES  # of an array that is written from memory
    sidecars: tuple[str, ...] = ()  # suffixes of GDAL's auxiliary files

    @property
    def has_floats(self) -> bool:
        return not self.dtypes or any(dtype.kind in "fc" for dtype in self.dtypes)


def _parse_dtypes(codes: str) -> tuple[np.dtype, ...]:
    return tuple(np.dtype(code) for code in codes.split())


_REAL = _parse_dtypes("u1 i2 u2 i4 u4 i8 u8 f4 f8")
_COMPLEX = _parse_dtypes("c8 c16")
_GDAL_SIDECARS = (".aux.xml", ".ovr", ".msk")
# fmt: off
_ENVI = Format("ENVI", envi.EXTENSIONS, envi.read, envi.write, envi.list_output_files,
               envi_map.format_georeference, dtypes=_REAL + _COMPLEX, has_alpha=False,
               has_nodata=True, supports_windows=True, sidecars=_GDAL_SIDECARS)
_TEXT = Format("text", (".txt", ".csv", ".tsv"), text.read, text.write,
               dtypes=_REAL, ndims=(2,), has_alpha=False)
FORMATS = (
    Format("PNG", (".png",), pictures.read, pictures.write_png,
           dtypes=_parse_dtypes("? u1 u2"), bands=(1, 2, 3, 4)),
    Format("JPEG", (".jpg", ".jpeg"), pictures.read, pictures.write,
           dtypes=_parse_dtypes("? u1"), bands=(1, 3), has_alpha=False),
    Format("BMP", (".bmp",), pictures.read, pictures.write,
           dtypes=_parse_dtypes("? u1"), bands=(1, 3), has_alpha=False),
    Format("TIFF", (".tif", ".tiff"), tiff.read, tiff_writing.write, dtypes=_REAL + _COMPLEX,
           has_nodata=True, has_stacks=True, supports_windows=True, sidecars=_GDAL_SIDECARS),
    Format("FITS", fits.EXTENSIONS, fits.read, fits.write,
           dtypes=_REAL, ndims=tuple(range(2, 8)), has_variables=True),
    Format("HDF5", (".h5", ".hdf5", ".hdf", ".he5", ".nxs"), hdf5.read, hdf5.write,
           ndims=(), has_nodata=True, has_variables=True, supports_windows=True),
    Format("NetCDF-4", (".nc", ".nc4"), hdf5.read, hdf5.write, dtypes=_REAL,
           ndims=(), has_nodata=True, has_variables=True, supports_windows=True),
    Format("CFL", (".cfl",), cfl.read, cfl.write, cfl.list_output_files,
           dtypes=_COMPLEX[:1], ndims=tuple(range(1, 17)), has_alpha=False),
    Format("NPY", (".npy",), npy.read, npy.write, ndims=(), supports_windows=True),
    Format("NPZ", (".npz",), npy.read_archive, npy.write_archive, ndims=(), has_variables=True),
    Format("MAT", (".mat",), matlab.read, matlab.write, ndims=(), has_variables=True,
           max_bytes=2**31),
    _TEXT,
    _ENVI,
)
# fmt: on
_BY_EXTENSION = {extension: entry for entry in FORMATS for extension in entry.extensions}


def split_extension(path: Path) -> tuple[str, str]:
    """The stem and the extension, which may have two parts, as `.fits.gz` has."""
    double = "".join(path.suffixes[-2:])
    extension = (
        double if double.lower() in (*_BY_EXTENSION, ".ome.tif", ".ome.tiff") else path.suffix
    )
    return path.name.removesuffix(extension), extension


def get_output_format(path: Path) -> Format:
    """The format that the extension of `path` names."""
    if file_format := _find_format(path):
        return file_format
    known = " ".join(entry.extensions[0] for entry in FORMATS) + " .csv"
    raise InputError(f"unknown extension {path.suffix!r}; choose from {known}")


def get_input_format(path: Path) -> Format:
    """The format of a file. An ENVI binary may have any extension, and `.dat` may be text."""
    if _find_format(path) in (None, _ENVI):
        if envi.find_header(path):
            return _ENVI
        if path.suffix.lower() == ".dat":
            return _TEXT
    return get_output_format(path)


def _find_format(path: Path) -> Format | None:
    extension = split_extension(path)[1].lower()
    return _BY_EXTENSION.get(extension.removeprefix(".ome"))
