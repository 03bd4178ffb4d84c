"""The `train` command."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from pnpjax.cli.messages import error_console, escape_control_characters
from pnpjax.cli.outputs import check_outputs
from pnpjax.cli.progress import show_progress
from pnpjax.cli.reports import show_report
from pnpjax.cli.shared import ReportPath


def train(
    directory: Annotated[
        Path, typer.Argument(help="Clean images or cubes, in any format and units.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The .safetensors file, for use as --method.")
    ],
    start: Annotated[
        str | None,
        typer.Option(
            help="Weights to fine-tune: default, star-net, ... or a file. [default: from scratch]"
        ),
    ] = None,
    architecture: Annotated[
        str | None,
        typer.Option(help="unet, constrained, star-net or star-net-s. [default: unet]"),
    ] = None,
    operator: Annotated[
        str | None,
        typer.Option(help="blur or super-resolution: train a prior through that job's solver."),
    ] = None,
    psf: Annotated[
        Path | None, typer.Option(help="Your instrument's PSF. [default: random kernels]")
    ] = None,
    factor: Annotated[int, typer.Option(help="The factor of super-resolution.")] = 2,
    steps: Annotated[int, typer.Option(help="The number of batches.")] = 2000,
    sigma: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="LOW HIGH", help="Noise levels, as fractions of an image's range."),
    ] = None,
    patch: Annotated[int | None, typer.Option(help="The side of a patch.")] = None,
    batch: Annotated[int | None, typer.Option(help="The patches in a batch.")] = None,
    rate: Annotated[float | None, typer.Option(help="The peak learning rate.")] = None,
    seed: Annotated[int, typer.Option(help="Chooses weights, patches and noise.")] = 0,
    report: ReportPath = None,
) -> None:
    """Train a denoiser or a prior on your own images. Run it again to resume."""
    from pnpjax.tasks.training import get_checkpoint_path, train_denoiser
    from pnpjax.tasks.training_images import list_image_files
    from pnpjax.tiling.progress import report_progress

    start_time = time.perf_counter()
    check_outputs([output], [start])
    check_outputs(
        [output, get_checkpoint_path(output), report], [start, psf, *list_image_files(directory)]
    )
    if get_checkpoint_path(output).exists():
        error_console.print(
            escape_control_characters(f"Resuming from {get_checkpoint_path(output)}")
        )

    def print_progress(progress: Any) -> None:
        report_progress("Training", progress.step, steps)
        if progress.validation is not None:
            error_console.print(
                f"Step {progress.step} of {steps}: {progress.validation:.2f} dB gain held out"
            )

    with show_progress():
        result = train_denoiser(
            directory,
            output,
            start=start,
            architecture=architecture,
            operator=operator,
            psf=psf,
            factor=factor,
            steps=steps,
            patch=patch,
            batch=batch,
            sigma=sigma,
            rate=rate,
            seed=seed,
            on_progress=print_progress,
        )
    seconds = round(time.perf_counter() - start_time, 2)
    show_report({**result, "seconds": seconds, "output": output}, report)
