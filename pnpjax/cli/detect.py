"""The `detect` command: from a cube file to a map of anomaly scores."""

from pathlib import Path
from typing import Annotated, Any

import typer
import typer.core

from pnpjax.cli.batch import Extension, Inputs, Output, run_batch
from pnpjax.cli.shared import Layout, NoData, ReportPath, Rows
from pnpjax.errors import InputError, require_choice

_DEFAULT_FLAG_FRACTION = 0.01


class DetectCommand(typer.core.TyperCommand):
    """Lists `DETECTORS` in the help text. Only `detect --help` then has to import JAX."""

    def get_help(self, ctx: Any) -> str:
        from pnpjax.hyperspectral import DETECTORS

        for parameter in self.params:
            if parameter.name == "method":
                parameter.help = f"One of: {', '.join(DETECTORS)}."  # pyright: ignore[reportAttributeAccessIssue]
        return super().get_help(ctx)


def detect(
    inputs: Inputs,
    output: Output,
    method: Annotated[str, typer.Option(help="The detector.")] = "auto",
    truth: Annotated[
        str | None,
        typer.Option(
            help="A map that is non-zero at anomalies: adds AUC, average precision, the detection "
            "rate at 0.1% false alarms, and plots."
        ),
    ] = None,
    picture: Annotated[
        Path | None, typer.Option(help="Where the picture goes. [default: OUTPUT-picture.png]")
    ] = None,
    no_picture: Annotated[bool, typer.Option("--no-picture", help="Draw no picture.")] = False,
    flags: Annotated[
        Path | None, typer.Option(help="Also write a binary map of the highest scores.")
    ] = None,
    share: Annotated[
        float | None,
        typer.Option(help="The fraction of pixels that the binary map flags. [default: 0.01]"),
    ] = None,
    components: Annotated[
        int | None,
        typer.Option(help="Principal components to use. [default: those above the noise]"),
    ] = None,
    denoiser: Annotated[
        str | None, typer.Option(help="The prior of pnp-tlra: a name or a weights file.")
    ] = None,
    target_size: Annotated[
        str | None,
        typer.Option(help="For auto: small, or large to score wide regions too. [default: small]"),
    ] = None,
    nodata: NoData = None,
    layout: Layout = "bands-last",
    rows: Rows = None,
    extension: Extension = None,
    report: ReportPath = None,
) -> None:
    """Score each pixel of hyperspectral or multispectral cubes, of any size, as an anomaly."""
    import numpy as np

    from pnpjax import io, plot
    from pnpjax.io import maps
    from pnpjax.io.formats import split_extension
    from pnpjax.plot.figures import FIGURE_EXTENSIONS
    from pnpjax.tasks import detection
    from pnpjax.tasks.truth import evaluate_scores, extract_targets
    from pnpjax.tiling import mapped, spilling_to

    if share is not None:
        detection.validate_fraction(share)
    if picture is not None and no_picture:
        raise InputError("--picture and --no-picture contradict each other")
    if picture is not None:
        require_choice("picture extension", picture.suffix.lower(), FIGURE_EXTENSIONS)
    if len(inputs) > 1 and (flags or picture):
        raise InputError("--flags and --picture name one file each; for several inputs use --share")
    labels = None if truth is None else io.read_raster(truth, ndim=2)

    def get_companion_paths(target: Path) -> tuple[Path | None, Path | None]:
        stem, suffix = split_extension(target)
        flags_path = None if share is None else target.with_name(f"{stem}-flags{suffix}")
        picture_path = None if no_picture else target.with_name(f"{stem}-picture.png")
        return flags or flags_path, picture or picture_path

    def process_file(path: str, target: Path) -> dict[str, Any]:
        flags_path, picture_path = get_companion_paths(target)
        source = io.open_raster(path, layout=layout, rows=rows, ndim=3).with_nodata(nodata)
        shape, cube = source.array.shape[:2], source.measurements()
        cube = mapped(np.atleast_3d, cube) if source.names_axes else cube
        targets = None if labels is None else extract_targets(labels, shape)
        for file in filter(None, (target, flags_path)):
            io.check_writable(file, shape, like=source)
        with spilling_to(target.parent):
            scores, entries = detection.detect_anomalies_with_report(
                cube,
                method=method,
                components=components,
                denoiser=denoiser,
                target_size=target_size,
            )
        maps.write_scores(target, scores, source)
        if flags_path is not None:
            flagged = detection.flag_anomalies(scores, share or _DEFAULT_FLAG_FRACTION)
            maps.write_flags(flags_path, flagged, np.isnan(scores), source)
            entries |= {"flagged_pixels": int(flagged.sum()), "flags": flags_path}
        if targets is not None:
            scores, quality = evaluate_scores(scores, targets)
            entries |= quality
        if picture_path is not None:
            plot.save(plot.detection(scores, cube, targets), picture_path)
            entries["picture"] = picture_path
        if (wavelengths := source.wavelengths) is not None:
            entries["wavelength_range"] = [float(wavelengths.min()), float(wavelengths.max())]
        return entries

    run_batch(
        process_file,
        inputs,
        output,
        extension=extension,
        report=report,
        also_read=[truth, denoiser],
        also_written=get_companion_paths,
    )
