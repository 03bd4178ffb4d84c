"""Output paths: their names, their directory, and the checks that precede a job."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from pnpjax.errors import InputError


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | str | None] = ()) -> None:
    """Refuse, before any work, outputs that cannot be written, coincide, or are inputs."""
    from pnpjax.io.atomic import check_destination
    from pnpjax.io.reading import split_variable

    files = [split_variable(path)[0] for path in inputs if path is not None]
    by_inode = {}
    for file in filter(Path.exists, files):
        by_inode.setdefault(file.stat().st_ino, []).append(file)
    seen = set()
    for path in filter(None, outputs):
        check_destination(path, by_inode.get(path.stat().st_ino, ()) if path.exists() else ())
        name = str(path.resolve()).casefold()  # to many file systems, case makes no difference
        if name in seen:
            raise InputError(f"cannot write {path}: it is named for two outputs")
        seen.add(name)


def make_output_name(source: str, extension: str | None) -> str:
    """The input's own name, with its variable if it names one, in a format that can be written."""
    from pnpjax.io.formats import get_input_format, get_output_format, split_extension
    from pnpjax.io.reading import split_variable

    file, variable = split_variable(source)
    stem, own_extension = split_extension(file)
    if variable is not None:
        stem += "-" + "".join(c if c.isalnum() else "-" for c in variable).strip("-")
    if extension is not None:
        name = f"{stem}.{extension.removeprefix('.')}"
        get_output_format(Path(name))
        return name
    try:
        extensions = get_input_format(file).extensions
    except InputError, OSError:  # reading it will say so, when its turn comes
        return f"{file.name}.npy"
    is_writable = own_extension.lower().removeprefix(".ome") in extensions
    return stem + (own_extension if is_writable else extensions[0])


def list_output_files(path: Path) -> tuple[Path, ...]:
    """The files that writing to `path` creates."""
    from pnpjax.io.formats import FORMATS
    from pnpjax.io.guards import wrap_io_errors

    with wrap_io_errors("write", path):
        matches = (entry for entry in FORMATS if path.suffix.lower() in entry.extensions)
        return next((entry.list_files(path) for entry in matches), (path,))


def check_derived_output(path: Path, output: Path) -> None:
    """Refuse to replace a file named after `output`, unless an earlier run wrote it."""
    from pnpjax.io.formats import split_extension

    stem = split_extension(output)[0]
    if not (path.is_file() and path.parent == output.parent and path.name.startswith(f"{stem}-")):
        return
    if path.name.endswith("-picture.png"):
        with path.open("rb") as file:
            is_ours = b"Software\0pnpjax" in file.read(1024)
    else:
        is_ours = output.exists() or not path.name.startswith(f"{stem}-flags.")
    if not is_ours:
        raise InputError(
            f"cannot write {path}: it exists, and is not an earlier result for {output.name}; "
            "delete it or choose another name"
        )


@contextlib.contextmanager
def create_output_directory(directory: Path) -> Iterator[None]:
    """Make `directory` if it is absent, and remove it again if nothing was put there."""
    is_new = not directory.is_dir()
    if is_new:
        if directory.exists() or not directory.parent.is_dir():
            problem = (
                "it is a file"
                if directory.exists()
                else f"there is no directory {directory.parent}"
            )
            raise InputError(f"cannot create the directory {directory}: {problem}")
        directory.mkdir()
    try:
        yield
    finally:
        if is_new and not any(directory.iterdir()):
            directory.rmdir()
