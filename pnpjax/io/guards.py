"""Size limits and error wrapping for corrupt or oversized files."""

import contextlib
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

from pnpjax.errors import InputError

MAX_ARRAY_BYTES = 16 * 2**30
MAX_WINDOWED_BYTES, MAX_WINDOWED_PIXELS = 2**40, 2**31


def require_size(shape: Iterable[int], itemsize: int, limit: int = MAX_ARRAY_BYTES) -> None:
    """Refuse an array that a header claims, before any of it is allocated."""
    shape = tuple(int(n) for n in shape)
    size = math.prod(shape) * itemsize
    if size > limit:
        raise InputError(
            f"it claims an array of {'×'.join(map(str, shape))}, {size / 2**30:,.1f} GiB, "
            f"and the limit is {limit / 2**30:g} GiB"
        )


def require_windowed_size(shape: tuple[int, ...], itemsize: int) -> None:
    """Likewise for an image that is read by windows, which need not fit in memory."""
    require_size(shape, itemsize, MAX_WINDOWED_BYTES)
    if math.prod(shape[:2]) > MAX_WINDOWED_PIXELS:
        raise InputError(
            f"it claims {shape[0]}×{shape[1]} pixels, and the limit is {MAX_WINDOWED_PIXELS:,}"
        )
    require_size((1, *shape[1:]), itemsize, MAX_ARRAY_BYTES // 64)


def require_bytes(path: Path, expected: int) -> None:
    """Refuse a file that is shorter than its header says."""
    actual = path.stat().st_size
    if actual < expected:
        raise InputError(f"{path.name} is truncated: expected {expected} bytes, found {actual}")


@contextlib.contextmanager
def wrap_io_errors(action: str, path: object) -> Iterator[None]:
    """Turn any failure into one line, "cannot {action} {path}: {cause}"."""
    try:
        yield
    except Exception as error:  # parsers raise arbitrary exception types on corrupt input
        cause = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
        raise InputError(f"cannot {action} {path}: {cause.splitlines()[0]}") from error


def require_file(path: Path) -> None:
    """Raise `InputError` unless `path` is a non-empty regular file."""
    if path.is_dir():
        raise InputError("it is a directory; name the files in it")
    if not path.is_file():
        raise InputError("it is not a file" if path.exists() else "there is no such file")
    if path.stat().st_size == 0:
        raise InputError("the file is empty")
