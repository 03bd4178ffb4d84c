"""MATLAB files.

Cells and structs are opened up into MATLAB's own names, such as `kernels{1}` and `scene.cube`.
No axis is squeezed away, since a 1×9 blur is not a 9×1 blur.
"""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from pnpjax.io.formats import mat5
from pnpjax.io.formats.variables import LazyArray, Selector, flatten_tree, select_variable
from pnpjax.io.guards import MAX_ARRAY_BYTES
from pnpjax.io.raster import Raster


def read(path: Path, selector: Selector) -> Raster:
    with open_arrays(path) as arrays:
        name = select_variable(
            {name: array.shape for name, array in arrays.items()}, selector, path.name
        )
        return Raster(arrays[name].load(), variable=name, names_axes=False)


def write(raster: Raster, path: Path) -> None:
    import scipy.io

    name = raster.variable or ""
    name = name if re.fullmatch(r"[A-Za-z]\w{0,30}", name, re.ASCII) else "data"
    with path.open("wb") as file:
        scipy.io.savemat(file, {name: raster.with_alpha()})


@contextlib.contextmanager
def open_arrays(path: Path, limit: int = MAX_ARRAY_BYTES) -> Iterator[dict[str, LazyArray]]:
    """Every array of numbers in the file, by name. Listing them expands at most `limit` bytes."""
    import h5py

    if h5py.is_hdf5(path):
        from pnpjax.io.formats import mat73

        with h5py.File(path, "r") as file:
            yield flatten_tree(mat73.list_variables(file))
    else:
        yield flatten_tree(mat5.list_variables(path.read_bytes(), limit))
