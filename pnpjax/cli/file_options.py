"""The options about files that every kind of `pnpjax reconstruct` takes, declared once."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pnpjax.cli.batch import Extension, Inputs, Output, Work, run_batch
from pnpjax.cli.results import DType, Restored, Stretch, restore_to_file
from pnpjax.cli.shared import ReportPath

if TYPE_CHECKING:
    from pnpjax.io import Raster


class FileOptions(NamedTuple):
    """Which files a command reads and writes, and how it stores a result."""

    inputs: Inputs
    output: Output
    dtype: DType = None
    stretch: Stretch = False
    extension: Extension = None
    report: ReportPath = None

    def run(self, work: Work, *also_read: str | None) -> None:
        """`run_batch` on these files."""
        options: Any = {"extension": self.extension, "report": self.report, "also_read": also_read}
        run_batch(work, self.inputs, self.output, **options)

    def restore(self, job: Callable[[], Restored], like: "Raster", target: Path) -> dict[str, Any]:
        """`restore_to_file`, for a result with the shape and metadata of `like`."""
        return restore_to_file(lambda _: job(), like, target, self.dtype, self.stretch)


def add_file_options(function: Callable[..., None]) -> Callable[..., None]:
    """A command for Typer, in which the fields of `FileOptions` replace the first parameter."""

    @functools.wraps(function)
    def run_command(**options: Any) -> None:
        files = FileOptions(*map(options.pop, FileOptions._fields))
        function(files, **options)

    _, *own = inspect.signature(function).parameters.values()
    inputs, output, *rest = inspect.signature(FileOptions).parameters.values()
    parameters = [one.replace(kind=one.KEYWORD_ONLY) for one in (inputs, output, *own, *rest)]
    run_command.__signature__ = inspect.Signature(parameters)  # pyright: ignore[reportAttributeAccessIssue]
    return run_command
