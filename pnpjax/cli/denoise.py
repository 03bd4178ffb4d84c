"""The `denoise` command, for images, volumes and cubes."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pnpjax.cli.batch import Extension, Inputs, Output, run_batch
from pnpjax.cli.results import DType, Restored, Sigma, Stretch, fill_nodata, restore_to_file
from pnpjax.cli.shared import Layout, NoData, ReportPath, Rows
from pnpjax.cli.stacks import MIN_CUBE_BANDS, map_stack
from pnpjax.models.tables import DENOISE_METHODS
from pnpjax.tasks.cube_methods import CUBE_METHODS

if TYPE_CHECKING:
    from pnpjax.io import Raster


def denoise(
    inputs: Inputs,
    output: Output,
    method: Annotated[
        str,
        typer.Option(
            help=f"{', '.join(DENOISE_METHODS)}, or a weights file. For cubes also "
            f"{', '.join(name for name in CUBE_METHODS if name not in DENOISE_METHODS)}."
        ),
    ] = "auto",
    sigma: Sigma = None,
    spatial_dims: Annotated[
        int | None,
        typer.Option(
            min=2,
            max=3,
            help="3 takes the third axis for depth; 2 denoises a declared Z axis slice by slice. "
            "[default: as the file declares]",
        ),
    ] = None,
    dtype: DType = None,
    stretch: Stretch = False,
    nodata: NoData = None,
    layout: Layout = "bands-last",
    rows: Rows = None,
    extension: Extension = None,
    report: ReportPath = None,
) -> None:
    """Remove noise from images, z-stacks, or cubes of five bands or more, of any size."""

    def denoise_part(part: "Raster", _: dict[str, int]) -> Restored:
        dims = spatial_dims or part.spatial_dims
        if dims == 2 and math.prod(part.array.shape[2:]) >= MIN_CUBE_BANDS:
            from pnpjax.tasks.cube_denoising import denoise_cube_with_report

            cube = part.measurements()
            result, chosen = denoise_cube_with_report(cube, sigma=sigma, method=method)
            return part.completing(result), chosen
        from pnpjax.tasks.denoising import denoise_with_report

        return denoise_with_report(fill_nodata(part), sigma=sigma, method=method, spatial_dims=dims)

    def denoise_stack(source: "Raster") -> Any:
        return map_stack(denoise_part, source, "S" if spatial_dims == 2 else "ZS")

    def process_file(path: str, target: Path) -> dict[str, Any]:
        from pnpjax.io import open_raster
        from pnpjax.io.atomic import check_disk_space
        from pnpjax.tiling import Windowed, spilling_to

        source = open_raster(path, layout=layout, rows=rows).with_nodata(nodata)
        if isinstance(source.array, Windowed):  # a temporary copy and the result
            check_disk_space(target, 2 * source.array.size * source.with_nan().dtype.itemsize)
        with spilling_to(target.parent):
            return restore_to_file(denoise_stack, source, target, dtype, stretch)

    run_batch(process_file, inputs, output, extension=extension, report=report, also_read=[method])
