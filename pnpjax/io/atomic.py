"""Atomic writes: a failure leaves the existing files unchanged."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pnpjax.errors import InputError

PathLike = str | os.PathLike[str]


def check_destination(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Raise `InputError` if `path` cannot be written, or is one of `inputs` by any name."""
    path = Path(path)
    directory = path.resolve().parent
    if not directory.is_dir():
        problem = f"there is no directory {path.parent}"
    elif path.exists() and any(Path(i).exists() and path.samefile(i) for i in inputs):
        problem = "it is an input; choose another name"
    elif path.exists() and not path.is_file():
        problem = "it is a directory" if path.is_dir() else "it is not a regular file"
    elif not os.access(directory, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        problem = "permission denied"
    else:
        return
    raise InputError(f"cannot write {path}: {problem}")


def check_disk_space(path: PathLike, size: int) -> None:
    """Raise `InputError` if the file system of `path` has fewer than `size` bytes free."""
    free = shutil.disk_usage(Path(path).resolve().parent).free
    if free < size:
        raise InputError(
            f"cannot write {path}: the job needs {size / 2**30:.1f} GiB on its disk, "
            f"which has {free / 2**30:.1f} GiB free"
        )


@contextlib.contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """A temporary path of the same name, which is renamed to `path` if the block succeeds."""
    with write_all_atomically([path]) as (temporary_path,):
        yield temporary_path


@contextlib.contextmanager
def write_all_atomically(paths: Sequence[PathLike]) -> Iterator[list[Path]]:
    """`write_atomically` for several files: none is replaced until all are on disk."""
    targets, temporary_paths = [Path(path).resolve() for path in paths], []
    with contextlib.ExitStack() as stack:
        for path, target in zip(paths, targets, strict=True):
            check_destination(path)
            directory = tempfile.TemporaryDirectory(prefix=".pnpjax-", dir=target.parent)
            temporary_paths.append(Path(stack.enter_context(directory)) / Path(path).name)
        yield temporary_paths
        for temporary_path, target in zip(temporary_paths, targets, strict=True):
            _sync_file(temporary_path)
            if target.exists():
                shutil.copymode(target, temporary_path)
        # Freeing a large file takes seconds; an open handle defers that until after the renames.
        for target in filter(Path.exists, targets if os.name == "posix" else ()):
            with contextlib.suppress(OSError):
                stack.enter_context(target.open("rb"))
        for temporary_path, target in zip(temporary_paths, targets, strict=True):
            temporary_path.replace(target)


def _sync_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
