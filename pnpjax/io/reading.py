"""Reading an image or a cube from any supported file."""

import contextlib
import dataclasses
import math
import re
from pathlib import Path

import numpy as np

from pnpjax.errors import InputError, require_choice
from pnpjax.io.atomic import PathLike
from pnpjax.io.formats import envi, get_input_format
from pnpjax.io.formats.variables import Selector
from pnpjax.io.guards import require_file, wrap_io_errors
from pnpjax.io.layouts import LAYOUTS, move_bands_last
from pnpjax.io.raster import Raster
from pnpjax.tiling import windowed
from pnpjax.tiling.windowed import Windowed


def read(path: PathLike, *, layout: str = "bands-last", rows: int | None = None) -> np.ndarray:
    """The array in a file, in the file's own type and units, upright and with channels last.

    Reads PNG, JPEG, BMP, TIFF, ENVI, FITS, HDF5, NetCDF-4, CFL, NPY, NPZ, MAT and text. A palette
    is applied, and opacity is the last channel. The arguments are those of `read_raster`.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     np.savez(f"{directory}/scene.npz", data=np.zeros((5, 2, 3)), truth=np.eye(2))
    ...     read(f"{directory}/scene.npz:data", layout="bands-first").shape
    (2, 3, 5)
    """
    return read_raster(path, layout=layout, rows=rows).with_alpha()


def read_raster(
    path: PathLike, *, layout: str = "bands-last", rows: int | None = None, ndim: int | None = None
) -> Raster:
    """The array in a file with its metadata, which `write(..., like=)` carries to a result.

    Args:
        path: The file. After a colon, the variable of a MAT, NPZ or HDF5 file or the extension of
            a FITS file: `scene.mat:result.cube`, `scan.h5:exchange/data`, `blurs.mat:kernels{1}`.
        layout: `"bands-last"`, `"bands-first"`, `"bands-by-pixels"` or `"pixels-by-bands"`. It
            has no effect on a file that says where its bands are.
        rows: The image's height, for the two matrix layouts. Pixels run down the columns in a
            MAT file, and along the rows in any other.
        ndim: Where no variable is named, prefer those with this many axes.
    """
    return _load_raster(path, layout, rows, ndim, max_in_memory=math.inf)


def open_raster(
    path: PathLike, *, layout: str = "bands-last", rows: int | None = None, ndim: int | None = None
) -> Raster:
    """As `read_raster`, but a large ENVI, TIFF, HDF5 or NPY file is opened as a `Windowed` array.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     _ = np.lib.format.open_memmap(f"{directory}/scene.npy", "w+", "u1", (4000, 1000, 200))
    ...     open_raster(f"{directory}/scene.npy").array[100:103, 50:52].shape
    (3, 2, 200)
    """
    return _load_raster(path, layout, rows, ndim, windowed.MAX_IN_MEMORY_VALUES)


def list_input_files(path: PathLike) -> list[Path]:
    """The files that reading `path` may open, found without opening them."""
    file = split_variable(path)[0]
    with contextlib.suppress(InputError, OSError):  # reading it will say what is wrong
        name = get_input_format(file).name
        if name == "ENVI":
            return [file, *envi.find_input_files(file)]
        if name == "CFL":
            return [file, file.with_suffix(".hdr")]
    return [file]


def _load_raster(
    path: PathLike, layout: str, rows: int | None, ndim: int | None, max_in_memory: float
) -> Raster:
    require_choice("layout", layout, LAYOUTS)
    file, variable = split_variable(path)
    with wrap_io_errors("read", file):
        require_file(file)
        file_format = get_input_format(file)
        if variable is not None and not file_format.has_variables:
            raise InputError(f"it holds one array, so {variable!r} names nothing")
        selector = Selector(variable, ndim if layout == "bands-last" else LAYOUTS[layout])
        raster = file_format.read(file, selector)
        if raster.array.dtype.kind not in "biufc":
            raise InputError(f"it holds {raster.array.dtype}, not numbers")
        if raster.array.size == 0:
            raise InputError(f"its array, of shape {raster.array.shape}, is empty")
        if raster.array.size <= max_in_memory or not (raster.names_axes or layout == "bands-last"):
            raster = raster.in_memory()
        array = raster.array
        if not raster.names_axes:
            array = move_bands_last(array, layout, rows, column_major=file.suffix.lower() == ".mat")
        if isinstance(array, Windowed):
            array = _wrap_window_errors(array, file)
        else:
            array = array.astype(array.dtype.newbyteorder("="), order="C", copy=False)
    files = tuple(f.resolve() for f in raster.files or [file])
    return dataclasses.replace(raster, array=array, files=files)


def _wrap_window_errors(array: Windowed, file: Path) -> Windowed:
    """Name `file` in errors that occur only when a window is read."""

    def read_window(rows: slice, columns: slice) -> np.ndarray:
        with wrap_io_errors("read", file):
            return array[rows, columns]

    return Windowed(array.shape, array.dtype, read_window)


def split_variable(path: PathLike) -> tuple[Path, str | None]:
    """`scene.mat:data` as the file and the variable."""
    path = Path(path).expanduser()
    match = re.fullmatch(r"(.+\.\w+):([^:]+)", str(path))
    if match and not path.exists():
        return Path(match[1]), match[2]
    return path, None
