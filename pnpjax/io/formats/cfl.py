"""BART's CFL pairs: column-major complex64 values, and a header that lists the dimensions."""

import math
import re
from pathlib import Path

import numpy as np

from pnpjax.errors import InputError
from pnpjax.io.formats.variables import Selector
from pnpjax.io.guards import require_bytes, require_size
from pnpjax.io.raster import Raster

_DIMENSIONS = re.compile(r"# Dimensions\s*\n([\d ]+)")


def read(path: Path, selector: Selector) -> Raster:
    """The array without its axes of length 1, since BART pads every array to 16 axes."""
    dimensions = _read_dimensions(path.with_suffix(".hdr"))
    if not dimensions:
        raise InputError(f"BART header {path.stem}.hdr not found, or it lists no dimensions")
    require_size(dimensions, 8)
    require_bytes(path, 8 * math.prod(dimensions))
    array = np.fromfile(path, "<c8", math.prod(dimensions)).reshape(dimensions, order="F")
    files = (path, path.with_suffix(".hdr"))
    return Raster(array.squeeze(), files=files, attributes={"dimensions": dimensions})


def list_output_files(path: Path) -> tuple[Path, Path]:
    """The binary and the header that writing to `path` creates."""
    header = path.with_suffix(".hdr")
    if header.exists() and not (path.exists() and _read_dimensions(header)):
        raise InputError(f"{header.name} exists and is not its header; choose another name")
    return path, header


def write(raster: Raster, binary: Path, header: Path) -> None:
    shape = raster.array.shape
    dimensions = raster.attributes.get("dimensions", shape)  # restores the axes of length 1
    binary.write_bytes(raster.array.astype("<c8").tobytes(order="F"))
    header.write_text(f"# Dimensions\n{' '.join(map(str, dimensions))}\n")


def _read_dimensions(header: Path) -> tuple[int, ...]:
    match = header.is_file() and _DIMENSIONS.search(header.read_text(errors="replace"))
    return tuple(map(int, match[1].split())) if match else ()
