"""Published weights and public data: fetched once, checked, and cached."""

import functools
import hashlib
import os
import sys
import time
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from pnpjax.errors import InputError

_RETRY_COUNT = 2
_PROGRESS_INTERVAL_SECONDS = 2


class Source(NamedTuple):
    """A file's checksum and URL."""

    sha256: str
    url: str


@functools.cache
def registry() -> dict[str, Source]:
    """Every file that `fetch` knows, by its name in the data directory."""
    lines = resources.files("pnpjax.models").joinpath("downloads.txt").read_text().splitlines()
    rows = [line.split() for line in lines if not line.startswith("#")]
    return {name: Source(digest, url) for name, digest, url in rows}


def get_cache_directory() -> Path:
    """The user's cache directory for this package."""
    import platformdirs

    return platformdirs.user_cache_path("pnpjax")


def fetch(name: str) -> Path:
    """The path of a registered file, such as `"deconv/satellite.mat"`, downloaded if necessary.

    The directory that `PNPJAX_DATA` names is searched first, then the user's cache directory. A
    download goes to the first of these that is writable, and is attempted up to three times.
    """
    if name not in registry():
        raise InputError(f"{name!r} is not a registered file")
    source = registry()[name]
    data_directory = os.environ.get("PNPJAX_DATA")
    paths = [Path(data_directory).expanduser() / name] if data_directory else []
    paths.append(get_cache_directory() / "data" / name)
    for path in paths:
        if path.is_file():
            if compute_sha256(path) != source.sha256:
                raise InputError(f"{path} is not the file at {source.url}; delete or replace it")
            return path
    path = next(filter(_can_create, paths), paths[-1])
    try:
        _download_file(source, path)
    except (OSError, ValueError) as error:  # pooch reports a wrong checksum as ValueError
        cause = "its checksum is wrong" if "SHA256" in str(error) else type(error).__name__
        raise InputError(
            f"cannot download {name} ({cause}); get it from {source.url} and save it as {path}"
        ) from error
    return path


def fetch_all(folder: str) -> list[Path]:
    """`fetch` of every registered file in a directory such as `"images/set12"`, sorted by name."""
    names = sorted(name for name in registry() if name.startswith(folder.rstrip("/") + "/"))
    if not names:
        raise InputError(f"no registered file lies in {folder!r}")
    return [fetch(name) for name in names]


def compute_sha256(path: Path) -> str:
    """The checksum of a file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _can_create(path: Path) -> bool:
    return os.access(next(filter(Path.exists, path.absolute().parents)), os.W_OK)


class _ProgressPrinter:
    """The part of tqdm's interface that pooch uses. It prints lines, which suit logs too."""

    def __init__(self, name: str) -> None:
        self.name, self.total, self.received, self.next_time = name, 0, 0, 0.0

    def update(self, byte_count: int) -> None:
        self.received += byte_count
        if time.monotonic() >= self.next_time:
            self.close()

    def reset(self) -> None:
        self.received = 0

    def close(self) -> None:
        total = f" of {self.total / 1e6:.1f}" if self.total else ""
        print(f"{self.name}: {self.received / 1e6:.1f}{total} MB", file=sys.stderr)
        self.next_time = time.monotonic() + _PROGRESS_INTERVAL_SECONDS


def _download_file(source: Source, path: Path) -> None:
    import pooch

    hashes, urls = {path.name: f"sha256:{source.sha256}"}, {path.name: source.url}
    store = pooch.Pooch(path.parent, "", hashes, urls, retry_if_failed=_RETRY_COUNT)
    store.fetch(path.name, progressbar=_ProgressPrinter(path.name))  # pyright: ignore[reportArgumentType]
    # The temporary file had mode 0600. The directory's mode reflects the umask.
    path.chmod(path.parent.stat().st_mode & 0o644)
