"""Running a command's job on one file or on many. Importing this must stay quick."""

import contextlib
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from pnpjax.cli.messages import console, describe_error, print_diagnostic
from pnpjax.cli.outputs import (
    check_derived_output,
    check_outputs,
    create_output_directory,
    list_output_files,
    make_output_name,
)
from pnpjax.cli.progress import show_progress
from pnpjax.cli.reports import save_report, show_report
from pnpjax.errors import InputError

Inputs = Annotated[
    list[str],
    typer.Argument(metavar="IN...", help="One file or many. Name a variable as in scene.mat:data."),
]
Output = Annotated[
    Path,
    typer.Option(
        "--output",
        "-o",
        help="The result, in the format of its extension, or a directory for results.",
    ),
]
Extension = Annotated[
    str | None,
    typer.Option(help="The format of results in a directory, such as tif. [default: each input's]"),
]
Work = Callable[[str, Path], dict[str, Any]]


def run_batch(
    work: Work,
    inputs: Sequence[str],
    output: Path,
    *,
    extension: str | None = None,
    report: Path | None = None,
    also_read: Iterable[Path | str | None] = (),
    also_written: Callable[[Path], Iterable[Path | None]] = lambda output: (),
) -> None:
    """Call `work(input, output)` for each input, and print and save the reports that it returns.

    Before any work, outputs that coincide or are inputs are refused. With a directory, a file that
    fails is reported and skipped, and the command then ends with status 1.
    """
    from pnpjax.io.reading import list_input_files

    is_directory = output.is_dir() or not output.suffix
    if len(inputs) > 1 and not is_directory:
        raise InputError(f"with {len(inputs)} inputs, -o must name a directory, not {output}")
    if extension is not None and not is_directory:
        raise InputError("--extension applies only where -o names a directory")
    outputs = (
        [output / make_output_name(path, extension) for path in inputs]
        if is_directory
        else [output]
    )
    with create_output_directory(output) if is_directory else contextlib.nullcontext():
        written = [path for out in outputs for path in (out, *also_written(out)) if path]
        read = [file for path in (*inputs, *also_read) if path for file in list_input_files(path)]
        check_outputs(
            [*(file for path in written for file in list_output_files(path)), report], read
        )
        for out in outputs:
            for path in filter(None, also_written(out)):
                check_derived_output(path, out)
        if is_directory:
            _run_inputs(work, inputs, outputs, report)
        else:
            show_report(_run_timed(work, inputs[0], output, ""), report)


def _run_inputs(
    work: Work, inputs: Sequence[str], outputs: list[Path], report: Path | None
) -> None:
    reports = []
    for number, (source, output) in enumerate(zip(inputs, outputs, strict=True), 1):
        try:
            entries = _run_timed(work, source, output, f"File {number} of {len(inputs)}: ")
        except Exception as error:  # one file's failure must not stop the others
            message = describe_error(error) or f"{type(error).__name__}: {error}"
            print_diagnostic("Error", message if source in message else f"{source}: {message}")
            reports.append({"input": source, "error": message})
        else:
            reports.append({"input": source, **entries})
            show_report(reports[-1])
            console.print()
    save_report(reports, report)
    if failed := sum("error" in entry for entry in reports):
        raise InputError(f"{failed} of {len(inputs)} files failed")


def _run_timed(work: Work, source: str, output: Path, prefix: str) -> dict[str, Any]:
    started = time.perf_counter()
    with show_progress(prefix):
        entries = work(source, output)
    return {**entries, "seconds": round(time.perf_counter() - started, 2), "output": output}
