"""NumPy's NPY and NPZ files. Arrays of objects, which are pickles, are never loaded."""

import math
import zipfile
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from pnpjax.errors import InputError
from pnpjax.io.formats.variables import Selector, select_variable
from pnpjax.io.guards import require_bytes, require_size, require_windowed_size
from pnpjax.io.raster import Raster
from pnpjax.tiling import windowed
from pnpjax.tiling.storage import open_raw_array
from pnpjax.tiling.windowed import strips


def read(path: Path, selector: Selector) -> Raster:
    with path.open("rb") as file:
        shape, is_column_major, dtype = _read_header(file)
        offset = file.tell()
    if dtype.hasobject:
        raise InputError("it holds pickled objects, which are never loaded")
    supports_windows = (
        len(shape) in (2, 3)
        and not is_column_major
        and math.prod(shape) > windowed.MAX_IN_MEMORY_VALUES
    )
    (require_windowed_size if supports_windows else require_size)(shape, dtype.itemsize)
    require_bytes(path, offset + math.prod(shape) * dtype.itemsize)
    if supports_windows:
        return Raster(open_raw_array(path.absolute(), shape, dtype, offset), names_axes=False)
    return Raster(np.load(path, allow_pickle=False), names_axes=False)


def read_archive(path: Path, selector: Selector) -> Raster:
    with zipfile.ZipFile(path) as archive:
        headers = {}
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as file:
                    headers[member.removesuffix(".npy")] = _read_header(file)
        shapes = {
            name: shape for name, (shape, _, dtype) in headers.items() if dtype.kind in "biufc"
        }
        name = select_variable(shapes, selector, path.name)
        require_size(shapes[name], headers[name][2].itemsize)
        with archive.open(f"{name}.npy") as file:
            array = npy_format.read_array(file, allow_pickle=False)
    return Raster(array, variable=name, names_axes=False)


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, whether the first axis varies fastest, and the type."""
    is_first_version = npy_format.read_magic(file) == (1, 0)
    parse = (
        npy_format.read_array_header_1_0 if is_first_version else npy_format.read_array_header_2_0
    )
    return parse(file)


def write(raster: Raster, path: Path) -> None:
    array = raster.with_alpha()
    header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
    with path.open("wb") as file:
        npy_format.write_array_header_1_0(file, header)
        for rows in strips(array, "Writing"):
            file.write(array[rows].tobytes())


def write_archive(raster: Raster, path: Path) -> None:
    with (
        zipfile.ZipFile(path, "w") as archive,
        archive.open(f"{raster.variable or 'data'}.npy", "w", force_zip64=True) as file,
    ):
        np.save(file, raster.with_alpha())
