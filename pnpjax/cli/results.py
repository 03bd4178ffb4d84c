"""What the commands that write a restored image share: options, and the steps around the job."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from pnpjax.io import Raster

Restored = tuple[Any, dict[str, Any]]

Sigma = Annotated[
    float | None,
    typer.Option(help="The noise's standard deviation, in the file's units. [default: estimated]"),
]
DType = Annotated[
    str | None,
    typer.Option(help="The type to store, such as uint16. [default: float, where the format can]"),
]
Stretch = Annotated[
    bool, typer.Option("--stretch", help="Rescale the result to fill an integer type's range.")
]


def fill_nodata(source: "Raster") -> Any:
    """The values of `source` as floats, with its no-data pixels filled by reflection."""
    from pnpjax.tasks.large_inputs import as_real_grid
    from pnpjax.tiling.gaps import fill_gaps

    image = as_real_grid(source.array, "image")
    return fill_gaps(image, source.missing()) if source.marks_gaps else image


def restore_to_file(
    job: Callable[["Raster"], Restored],
    source: "Raster",
    output: Path,
    dtype: str | None,
    stretch: bool,
) -> dict[str, Any]:
    """Check that the result can be written, and only then compute and write it."""
    from pnpjax import io

    io.check_writable(output, source.array.shape, like=source, dtype=dtype)
    io.check_values(output, source, dtype=dtype, stretch=stretch)
    result, report = job(source)
    io.write(output, result, like=source, dtype=dtype, stretch=stretch)
    return report
