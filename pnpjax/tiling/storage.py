"""Windows of raw binary files: those of a user, and those that hold work too large for memory."""

import contextlib
import contextvars
import math
import os
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike

from pnpjax.errors import InputError
from pnpjax.tiling import windowed
from pnpjax.tiling.windowed import Windowed

_MAPPED_BYTES = 2**26  # mapped pages count as the process's memory until they are unmapped

_spill_directory: contextvars.ContextVar[Path | None] = contextvars.ContextVar(
    "spill_directory", default=None
)


def open_raw_array(
    file: Path | IO[bytes],
    shape: tuple[int, ...],
    dtype: np.dtype,
    offset: int = 0,
    order: tuple[int, ...] = (0, 1, 2),
) -> Windowed:
    """The array in a file, in native byte order. `order` has its axes as stored, slowest first."""
    full, native = (*shape, 1)[:3], dtype.newbyteorder("=")
    stored_shape = tuple(full[axis] for axis in order)

    def read_window(rows: slice, columns: slice) -> np.ndarray:
        window = (rows, columns, slice(0, full[2]))
        with file.open("rb") if isinstance(file, Path) else contextlib.nullcontext(file) as opened:
            box = _read_box(opened, offset, stored_shape, dtype, [window[axis] for axis in order])
        if order == (0, 1, 2):
            values = box.astype(native, copy=False)
        else:  # transposing one row at a time stays in the processor's cache
            transposed = np.moveaxis(box, (0, 1, 2), order)
            values = np.empty(transposed.shape, native)
            for row, source in zip(values, transposed, strict=True):
                row[...] = source
        return values if len(shape) == 3 else values[..., 0]

    return Windowed(shape, native, read_window)


def _read_box(
    file: Any, offset: int, shape: tuple[int, ...], dtype: np.dtype, box: list[slice]
) -> np.ndarray:
    """Part of a stored array of three axes, with the axes in their stored order."""
    values = np.empty([part.stop - part.start for part in box], dtype)
    line_bytes = shape[2] * dtype.itemsize
    slab_bytes = shape[1] * line_bytes
    offset += box[0].start * slab_bytes
    if values.shape[2] == shape[2]:  # whole lines are read faster than their pages are mapped
        for index, slab in enumerate(values):
            file.seek(offset + index * slab_bytes + box[1].start * line_bytes)
            if file.readinto(slab) < slab.nbytes:
                raise InputError("the file was truncated while it was being read")
        return values
    step = max(1, _MAPPED_BYTES // slab_bytes)
    for first in range(0, len(values), step):
        part, start = values[first : first + step], offset + first * slab_bytes
        part[...] = np.memmap(file, dtype, "r", start, (len(part), *shape[1:]))[:, *box[1:]]
    return values


class _Spilled(Windowed):
    """Zeros in a file without a name, which even a killed process cannot leave behind."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, directory: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._file.truncate(math.prod(shape) * dtype.itemsize)
        super().__init__(shape, dtype, open_raw_array(self._file, shape, dtype)._read)

    def __setitem__(self, window: slice | tuple[slice, ...], values: np.ndarray) -> None:
        rows, columns = self._get_ranges(window)
        values = np.ascontiguousarray(values, self.dtype)
        assert values.shape == (len(rows), len(columns), *self.shape[2:])
        # Not through a mapping, where a full disk would be a crash and not an error.
        for row, line in zip(rows, values, strict=True):
            self._file.seek((row * self.shape[1] + columns.start) * line[:1].nbytes)
            self._file.write(line.data)
        self._file.flush()


@contextlib.contextmanager
def spilling_to(folder: str | os.PathLike[str]) -> Iterator[None]:
    """A context in which jobs keep their large arrays, results too, in nameless files in `folder`.

    >>> with spilling_to(tempfile.gettempdir()):
    ...     isinstance(zeros((9000, 9000), np.uint8), Windowed)
    True
    """
    token = _spill_directory.set(Path(folder))
    try:
        yield
    finally:
        _spill_directory.reset(token)


def zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Any:
    """A writable array of zeros: on disk if it is large and `spilling_to` is active."""
    directory = _spill_directory.get()
    if directory is None or math.prod(shape) <= windowed.MAX_IN_MEMORY_VALUES:
        return np.zeros(shape, dtype)
    return _Spilled(shape, np.dtype(dtype), directory)
