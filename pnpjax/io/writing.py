"""Writing an image or a cube to any supported file."""

import math
import warnings
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pnpjax.errors import InputError
from pnpjax.io.atomic import PathLike, check_destination, write_all_atomically
from pnpjax.io.encoding import encode_raster
from pnpjax.io.formats import get_output_format
from pnpjax.io.guards import wrap_io_errors
from pnpjax.io.raster import Raster
from pnpjax.tiling.windowed import Windowed


def write(
    path: PathLike,
    array: ArrayLike | Windowed,
    *,
    like: Raster | None = None,
    dtype: DTypeLike | None = None,
    stretch: bool = False,
) -> None:
    """Write `array`, in its own units, in the format that the extension names.

    The write is atomic. Floats stay floats wherever the format has them. For PNG, JPEG and BMP,
    or an integer `dtype`, values are rounded, and those out of range are clipped with a warning.
    Values that this would erase, such as floats from 0 to 1, are refused.

    Args:
        path: The file.
        array: The values. NaN or a mask marks no-data. If they are `Windowed`, ENVI, TIFF and NPY
            take them a strip at a time.
        like: The raster that `array` was computed from. Its georeferencing, no-data and FITS
            header carry over; so do its wavelengths, axes, opacity and bit depth, if the shape is
            the same. Its files are never written over.
        dtype: The type to store.
        stretch: Map the smallest and largest value to the ends of an integer type's range.

    >>> import tempfile
    >>> from pnpjax.io import read
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     write(f"{directory}/ramp.png", [[0.2, 99.7, 40000.0]])
    ...     read(f"{directory}/ramp.png")
    array([[    0,   100, 40000]], dtype=uint16)
    """
    if np.ma.is_masked(array):
        array = np.ma.filled(np.ma.asarray(array) * np.float32(1), np.nan)
    values = array if isinstance(array, Windowed) else np.asarray(array)
    files = check_writable(path, values.shape, like=like, dtype=dtype)
    file_format = get_output_format(files[0])
    with wrap_io_errors("write", path):
        raster = encode_raster(values, file_format, like, dtype, stretch)
        # GDAL would apply the old file's georeferencing, no-data and overviews to the new one.
        stale = [
            Path(f"{files[0]}{ending}") for ending in file_format.sidecars if files[0].exists()
        ]
        with write_all_atomically(files) as temporary_paths:
            file_format.write(
                raster if file_format.supports_windows else raster.in_memory(), *temporary_paths
            )
        for sidecar in stale:
            sidecar.unlink(missing_ok=True)


def check_writable(
    path: PathLike,
    shape: tuple[int, ...],
    *,
    like: Raster | None = None,
    dtype: DTypeLike | None = None,
) -> tuple[Path, ...]:
    """Raise `InputError` unless an array of `shape` can go to `path`; return the files it makes."""
    path = Path(path).expanduser()
    with wrap_io_errors("write", path):
        file_format = get_output_format(path)
        bands = shape[2] if len(shape) == 3 else 1
        is_stack = file_format.has_stacks and like and len(like.axes or "") == len(shape)
        has_valid_ndim = is_stack or not file_format.ndims or len(shape) in file_format.ndims
        if not has_valid_ndim or (file_format.bands and bands not in file_format.bands):
            raise InputError(f"{file_format.name} cannot hold shape {shape}; write .npy or .h5")
        if dtype is not None and np.dtype(dtype).kind not in "biufc":
            raise InputError(f"{dtype} is not a type of number")
        if dtype is not None and file_format.dtypes and np.dtype(dtype) not in file_format.dtypes:
            names = ", ".join(map(str, file_format.dtypes))
            raise InputError(f"{file_format.name} holds {names}, not {np.dtype(dtype)}")
        if not file_format.supports_windows and math.prod(shape) * 4 > file_format.max_bytes:
            raise InputError(
                f"shape {shape} is too large for {file_format.name}; write .hdr, .tif or .npy"
            )
        if like and like.array.shape[:2] == shape[:2]:
            file_format.check_metadata(like)
        files = file_format.list_files(path)
    for file in files:
        check_destination(file, like.files if like else ())
    return files


def check_values(
    path: PathLike, like: Raster, *, dtype: DTypeLike | None = None, stretch: bool = False
) -> None:
    """Raise `InputError` now if a float result in the units of `like` would be refused later."""
    file_format = get_output_format(Path(path))
    if stretch or dtype is not None or not file_format.has_floats:
        with wrap_io_errors("write", path), warnings.catch_warnings(action="ignore"):
            encode_raster(like.with_nan(), file_format, like, dtype, stretch)
