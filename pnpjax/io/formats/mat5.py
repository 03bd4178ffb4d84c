"""The variables of a MAT file of versions 5 to 7, which is a tree of tagged elements.

SciPy's reader trusts the types and sizes in the tags, so one damaged byte can crash the process or
read_element all its memory. Here every element is a checked slice of the file's bytes.
"""

import math
import struct
import zlib
from collections.abc import Iterator

import numpy as np

from pnpjax.errors import InputError
from pnpjax.io.formats.variables import LazyArray, Tree
from pnpjax.io.guards import require_size

_HEADER_BYTES = 128
_BYTE_ORDERS = {b"IM": "<", b"MI": ">"}
# The types of an element.
_NUMBERS = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8"}
_NUMBERS |= {12: "i8", 13: "u8"}
_MATRIX, _COMPRESSED = 14, 15
# The classes of a matrix. Text, objects and functions are skipped.
_CELL, _STRUCT, _SPARSE = 1, 2, 5
_DENSE = dict(enumerate(["f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], 6))
_IS_LOGICAL, _IS_COMPLEX = 0x200, 0x800
_MAX_AXES = 32
_DAMAGED = "it is damaged: a MAT element has an invalid type or size"


class _Elements:
    """Consecutive elements, taken one at a time."""

    def __init__(self, data: memoryview, order: str) -> None:
        self.rest, self.order = data, order

    def read_element(self) -> tuple[int, memoryview]:
        """The next element's type and bytes."""
        if len(self.rest) < 8:
            raise InputError(_DAMAGED)
        kind, size = struct.unpack_from(f"{self.order}II", self.rest)
        start, end = 8, 8 + size + (0 if kind == _COMPRESSED else -size % 8)
        if kind >> 16:  # up to four bytes share eight with their tag
            kind, size, start, end = kind & 0xFFFF, kind >> 16, 4, 8
        if start + size > min(end, len(self.rest)):
            raise InputError(_DAMAGED)
        data, self.rest = self.rest[start : start + size], self.rest[end:]
        return kind, data

    def read_numbers(self) -> np.ndarray:
        kind, data = self.read_element()
        if kind not in _NUMBERS:
            raise InputError(_DAMAGED)
        return np.frombuffer(data, self.order + _NUMBERS[kind])

    def read_matrix(self) -> _Elements:
        kind, data = self.read_element()
        if kind != _MATRIX:
            raise InputError(_DAMAGED)
        return _Elements(data, self.order)


def list_variables(content: bytes, limit: int) -> Tree:
    """The variables in a file's `content`. Those compressed may expand to `limit` bytes in all."""
    order = _BYTE_ORDERS.get(content[_HEADER_BYTES - 2 : _HEADER_BYTES])
    if order is None:
        raise InputError("it is not a MAT file of version 5 or later; save it with -v7")
    elements = _Elements(memoryview(content)[_HEADER_BYTES:], order)
    while elements.rest:
        kind, data = elements.read_element()
        if kind == _COMPRESSED:
            expanded = zlib.decompressobj().decompress(data, limit + 1)
            if (limit := limit - len(expanded)) < 0:
                raise InputError("its variables expand to far more bytes than it has")
            inner = _Elements(memoryview(expanded), order)
            kind, data = inner.read_element()
            if inner.rest:
                raise InputError(_DAMAGED)
        if kind != _MATRIX:
            raise InputError(_DAMAGED)
        name, value = _parse_matrix(_Elements(data, order))
        if name:  # MATLAB keeps the contents of objects in a variable without a name
            yield name, value


def _parse_matrix(parts: _Elements) -> tuple[str, LazyArray | Tree]:
    flags = int(parts.read_numbers()[0]) if parts.rest else 0
    kind = flags & 0xFF
    if kind not in (_CELL, _STRUCT, _SPARSE, *_DENSE):
        return "", ()
    dimensions, name = parts.read_numbers(), _decode_name(parts.read_element()[1])
    if (
        dimensions.dtype.kind == "f"
        or not 2 <= len(dimensions) <= _MAX_AXES
        or dimensions.min() < 0
    ):
        raise InputError(_DAMAGED)
    shape = tuple(dimensions.tolist())
    count = math.prod(shape)
    if count == 0:
        return name, ()
    if kind == _CELL:
        return name, (
            (f"{{{k}}}", _parse_matrix(parts.read_matrix())[1]) for k in range(1, count + 1)
        )
    if kind == _STRUCT:
        return name, _parse_fields(parts, count)
    read = _read_sparse if kind == _SPARSE else _read_dense
    return name, LazyArray(shape, lambda: read(_Elements(parts.rest, parts.order), shape, flags))


def _parse_fields(parts: _Elements, count: int) -> Iterator[tuple[str, LazyArray | Tree]]:
    width, names = int(parts.read_numbers()[0]), parts.read_element()[1]
    for index in range(1, count + 1 if names else 0):
        if width < 1:
            raise InputError(_DAMAGED)
        prefix = f"{{{index}}}" if count > 1 else ""
        for start in range(0, len(names), width):
            field = _decode_name(names[start : start + width])
            yield f"{prefix}.{field}", _parse_matrix(parts.read_matrix())[1]


def _read_dense(parts: _Elements, shape: tuple[int, ...], flags: int) -> np.ndarray:
    values = _read_values(parts, flags)
    if len(values) != math.prod(shape):
        raise InputError(_DAMAGED)
    return values.reshape(shape, order="F")


def _read_sparse(parts: _Elements, shape: tuple[int, ...], flags: int) -> np.ndarray:
    rows, starts = parts.read_numbers(), parts.read_numbers()
    # MATLAB mislabels the values of a logical matrix, which are all true.
    values = np.ones(len(rows), bool) if flags & _IS_LOGICAL else _read_values(parts, flags)
    require_size(shape, values.itemsize)
    count = min(int(starts[-1]), len(rows))
    dense = np.zeros(shape, values.dtype)
    dense[rows[:count], np.searchsorted(starts, np.arange(count), "right") - 1] = values[:count]
    return dense


def _read_values(parts: _Elements, flags: int) -> np.ndarray:
    """The values in the dtype of their class; MATLAB stores them in the smallest that fits."""
    dtype = bool if flags & _IS_LOGICAL else _DENSE.get(flags & 0xFF, "f8")
    with np.errstate(all="ignore"):
        values = parts.read_numbers().astype(dtype)
        if flags & _IS_COMPLEX:
            values = values.astype(np.promote_types(dtype, np.complex64))
            values.imag = parts.read_numbers()
    return values


def _decode_name(data: memoryview) -> str:
    return bytes(data[:64]).partition(b"\0")[0].decode(errors="replace")
