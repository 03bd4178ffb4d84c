"""The `pnpjax` command. Nothing here imports JAX, so help and usage errors are fast."""

import gc
import logging
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from pnpjax.cli import compile_cache, deblur, demo, denoise, detect, reconstruct, train
from pnpjax.cli.messages import console, describe_error, print_diagnostic

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (demo.demo, denoise.denoise, deblur.deblur, train.train):
    app.command()(_command)
app.command(cls=detect.DetectCommand)(detect.detect)
app.add_typer(reconstruct.app, name="reconstruct")


@app.callback(invoke_without_command=True)
def _apply_global_options(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
    all_devices: Annotated[
        bool, typer.Option("--all-devices", help="Spread tiles and training over every device.")
    ] = False,
) -> None:
    """Plug-and-play image restoration in JAX. Start with: pnpjax demo"""
    if version:
        from importlib import metadata

        console.print(f"pnpjax {metadata.version('pnpjax')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        console.print(context.get_help())
        return
    compile_cache.enable_cache()
    if all_devices:
        from pnpjax import parallel

        context.with_resource(parallel.all_devices())


def _show_warning(message: object, *_: object, **__: object) -> None:
    if not compile_cache.handle_warning(str(message)):
        print_diagnostic("Warning", message)


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status. Bad input is reported on one line."""
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            command = typer.main.get_command(app)
            return command.main(list(arguments), "pnpjax", standalone_mode=False) or 0
        except KeyboardInterrupt, typer.Abort:
            return 128 + signal.SIGINT
        except Exception as error:
            if usage := getattr(error, "format_message", None):  # Click's, or Typer's copy of it
                print_diagnostic("Error", f"{usage()} See --help.")
                return 2
            if (message := describe_error(error)) is None:
                raise
            print_diagnostic("Error", message)
    return 1


def main() -> None:
    """The entry point."""
    # Exiting by an exception removes temporary files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # its errors are reported as ours
    # Imports create about 300,000 long-lived objects, which need no cycle detection.
    gc.set_threshold(500_000)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
