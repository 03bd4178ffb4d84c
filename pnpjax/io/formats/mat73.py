"""The variables of a MAT file of version 7.3, which is HDF5 with the axes reversed."""

from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from pnpjax.errors import InputError
from pnpjax.io.formats.hdf5 import require_internal_storage
from pnpjax.io.formats.variables import MAX_ENTRIES, LazyArray, Tree
from pnpjax.io.guards import require_size


def list_variables(file: h5py.File) -> Tree:
    """The variables of an open file, without those that MATLAB keeps for itself."""
    return ((name, _parse_node(node)) for name, node in _list_members(file) if name[0] != "#")


def _parse_node(node: Any) -> LazyArray | Tree:
    if isinstance(node, h5py.Group) and "MATLAB_sparse" not in node.attrs:
        return ((f".{name}", _parse_node(member)) for name, member in _list_members(node))
    if not isinstance(node, h5py.Dataset) or not node.size:
        return ()
    if h5py.check_ref_dtype(node.dtype):
        if node.size > MAX_ENTRIES:
            raise InputError(f"it has over {MAX_ENTRIES} cells and fields")
        cells = enumerate(np.ravel(node[()]), 1)
        return ((f"{{{index}}}", _parse_node(node.file[reference])) for index, reference in cells)
    return LazyArray(node.shape[::-1], lambda: _load_dataset(node)) if _is_numeric(node) else ()


def _is_numeric(dataset: h5py.Dataset) -> bool:
    # Text, objects and the shapes of empty arrays are stored as integers too.
    is_encoded = "MATLAB_empty" in dataset.attrs or "MATLAB_object_decode" in dataset.attrs
    if is_encoded or dataset.attrs.get("MATLAB_class") in (b"char", "char"):
        return False
    return dataset.dtype.kind in "biufc" or dataset.dtype.names == ("real", "imag")


def _load_dataset(dataset: h5py.Dataset) -> np.ndarray:
    require_size(dataset.shape[::-1], dataset.dtype.itemsize)
    require_internal_storage(dataset)
    values = np.asarray(dataset[()]).T
    if dataset.attrs.get("MATLAB_class") in (b"logical", "logical"):
        return values != 0
    return values["real"] + 1j * values["imag"] if values.dtype.names else values


def _list_members(group: Any) -> Iterator[tuple[str, Any]]:
    """The members of a group, without links to other files."""
    for name in group:
        if isinstance(group.get(name, getlink=True), h5py.HardLink):
            yield name, group[name]
