"""The `deblur` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pnpjax.cli.batch import Extension, Inputs, Output, run_batch
from pnpjax.cli.results import DType, Restored, Sigma, Stretch, fill_nodata, restore_to_file
from pnpjax.cli.shared import Layout, NoData, ReportPath, Rows
from pnpjax.cli.stacks import map_stack
from pnpjax.models.tables import DEBLUR_METHODS

if TYPE_CHECKING:
    from pnpjax.io import Raster


def deblur(
    inputs: Inputs,
    psf: Annotated[
        str, typer.Option(help="The blur: an image, a text or CSV table, or blurs.mat:kernels{1}.")
    ],
    output: Output,
    method: Annotated[
        str,
        typer.Option(help=f"{', '.join(DEBLUR_METHODS)}, or a weights file."),
    ] = "auto",
    lam: Annotated[
        float | None, typer.Option(help="The weight of the prior. [default: chosen from the data]")
    ] = None,
    sigma: Sigma = None,
    spatial_dims: Annotated[
        int | None,
        typer.Option(
            min=2,
            max=3,
            help="3 takes the third axis for depth; 2 deblurs a declared Z axis slice by slice. "
            "[default: 3 if the file declares Z and the PSF is a stack]",
        ),
    ] = None,
    refine_psf: Annotated[
        bool, typer.Option("--refine-psf", help="Fit the PSF's width and angle to the image.")
    ] = False,
    dtype: DType = None,
    stretch: Stretch = False,
    nodata: NoData = None,
    layout: Layout = "bands-last",
    rows: Rows = None,
    extension: Extension = None,
    report: ReportPath = None,
) -> None:
    """Undo a known blur."""
    from pnpjax.io import read_raster

    def deblur_stack(source: "Raster") -> Any:
        from pnpjax.tasks.deblurring import deblur_with_report

        dims = spatial_dims or source.spatial_dims
        blur = read_raster(psf, ndim=dims, layout=layout if dims == 3 else "bands-last")
        if spatial_dims is None and (blur.array.ndim == 2 or blur.axes == "YXS"):
            dims = 2
        options: dict[str, Any] = {"lam": lam, "sigma": sigma, "refine_psf": refine_psf}
        if dims == 3 and source.spacing.keys() >= set("YXZ"):
            options["spacing"] = [source.spacing[axis] for axis in "YXZ"]

        def deblur_part(part: "Raster", index: dict[str, int]) -> Restored:
            kernel = blur.with_alpha()
            if "C" in index and blur.axes and "C" in blur.axes:
                kernel = kernel.take(index["C"], blur.axes.index("C"))
            return deblur_with_report(
                fill_nodata(part), kernel, method=method, spatial_dims=dims, **options
            )

        return map_stack(deblur_part, source, "ZS" if dims == 3 else "S")

    def process_file(path: str, target: Path) -> dict[str, Any]:
        source = read_raster(path, layout=layout, rows=rows).with_nodata(nodata)
        return restore_to_file(deblur_stack, source, target, dtype, stretch)

    run_batch(
        process_file, inputs, output, extension=extension, report=report, also_read=[method, psf]
    )
