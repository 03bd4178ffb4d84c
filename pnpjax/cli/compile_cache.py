"""JAX's persistent compilation cache, so that the second run of a command starts fast."""

import contextlib
import os
import re
import stat
import sys
import warnings
from pathlib import Path

MAX_BYTES = 2**28
_DIRECTORY_VARIABLE = "JAX_COMPILATION_CACHE_DIR"
_ERROR_PATTERN = r"Error (reading|writing) persistent compilation cache entry for '([\w.-]*)"


def enable_cache() -> None:
    """Configure the cache through JAX's environment variables, unless JAX is already imported."""
    if "jax" in sys.modules:
        return
    from pnpjax.models.downloads import get_cache_directory

    custom = os.environ.get(_DIRECTORY_VARIABLE)
    directory = get_cache_directory() / "compiled" if custom is None else Path(custom)
    warnings.filterwarnings("always", _ERROR_PATTERN)
    with contextlib.suppress(OSError):  # without a cache, commands are only slower
        if custom is None:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not is_trusted(directory, allow_group=custom is not None):
            os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
            message = f"other users can write to {directory}, so the compilation cache is disabled"
            warnings.warn(message, stacklevel=2)
        elif custom is None:
            os.environ[_DIRECTORY_VARIABLE] = str(directory)
            evict_oldest_entries(directory, MAX_BYTES)
            os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def is_trusted(directory: Path, allow_group: bool) -> bool:
    """Whether only this user, or also its group, can write to `directory`, whose files are code."""
    status = directory.stat()
    if os.name != "posix":
        return True
    is_private = status.st_uid == os.getuid() and not status.st_mode & stat.S_IWGRP
    return not status.st_mode & stat.S_IWOTH and (is_private or allow_group)


def evict_oldest_entries(directory: Path, max_bytes: int) -> None:
    """Enforce the size limit once per run.

    `jax_compilation_cache_max_size` scans the directory after every compilation, and reads a
    timestamp file for each entry: on a full cache that takes longer than most compilations.
    """
    entries = [(file.stat(), file) for file in directory.glob("*-cache")]
    for status, file in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        max_bytes -= status.st_size
        if max_bytes < 0:
            file.unlink(missing_ok=True)


def handle_warning(message: str) -> bool:
    """Whether `message` is a cache error. If so, delete the entries of the program that it names.

    JAX never overwrites an entry, so a truncated one would otherwise fail on every run.
    """
    match = re.match(_ERROR_PATTERN, message)
    if match and (directory := os.environ.get(_DIRECTORY_VARIABLE)):
        for entry in Path(directory).glob(f"{match[2]}-*-cache"):
            with contextlib.suppress(OSError):
                entry.unlink()
    return match is not None
