"""Progress display: a bar on a terminal, and periodic lines in a log."""

import contextlib
import time
from collections.abc import Iterator

from pnpjax.cli.messages import error_console

_SECONDS_BETWEEN_LINES = 30


def show_progress(prefix: str = "") -> contextlib.AbstractContextManager[None]:
    """A context in which the stages of jobs are shown, after `prefix`."""
    return _show_bar(prefix) if error_console.is_terminal else _show_lines(prefix)


@contextlib.contextmanager
def _show_bar(prefix: str) -> Iterator[None]:
    from rich import progress

    from pnpjax.tiling import reporting_to

    columns = progress.TextColumn("{task.description}", markup=False), progress.BarColumn()
    columns += progress.TaskProgressColumn(), progress.TimeRemainingColumn()
    with progress.Progress(*columns, console=error_console, transient=True) as bar:
        task = bar.add_task(f"{prefix}Working", total=None)

        def report_progress(stage: str, done: int, total: int) -> None:
            update = bar.update if done else bar.reset
            update(task, description=prefix + stage, completed=done, total=total)

        with reporting_to(report_progress):
            yield


def _show_lines(prefix: str) -> contextlib.AbstractContextManager[None]:
    from pnpjax.tiling import reporting_to

    last = time.monotonic()

    def report_progress(stage: str, done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
            error_console.print(f"{prefix}{stage}: {done / total:.0%}")
            last = time.monotonic()

    return reporting_to(report_progress)
