"""Mapping a command's job over the axes that a file declares."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pnpjax.io import Raster

Job = Callable[["Raster", dict[str, int]], tuple[Any, Mapping[str, Any]]]

MIN_CUBE_BANDS = 5


def map_stack(job: Job, source: "Raster", core_axes: str = "ZS") -> tuple[Any, Mapping[str, Any]]:
    """Call `job(part, index)` at each index along the declared axes that are not `core_axes`.

    `part.array` is (H, W), followed by the core axes in the order of `core_axes`, and `index` is
    such as `{"T": 0, "C": 1}`. Without Z or S, a C axis of at least `MIN_CUBE_BANDS` is spectral,
    and is a core axis too. A file that declares no axes is one part.

    Returns:
        The results in the axis order of `source`, and the report, which lists those of the parts.
    """
    import numpy as np

    axes = source.axes
    if axes is None:
        return job(source, {})
    sizes = dict(zip(axes, source.array.shape, strict=True))
    core = "YX" + "".join(axis for axis in core_axes if axis in axes)
    if not {"Z", "S"} & set(axes) and "C" not in core and sizes.get("C", 0) >= MIN_CUBE_BANDS:
        core += "C"
    if core == axes:
        return job(source, {})
    outer = [axis for axis in axes if axis not in core]
    order = [axes.index(axis) for axis in (*outer, *core)]
    source = source.in_memory()
    parts, results, reports = source.array.transpose(order), [], []
    template = dataclasses.replace(source, axes=core, wavelengths=None, band_facts={})
    for position in itertools.product(*(range(sizes[axis]) for axis in outer)):
        index = dict(zip(outer, position, strict=True))
        result, report = job(dataclasses.replace(template, array=parts[position]), index)
        results.append(np.asarray(result))
        reports.append({"index": index, **report})
    stacked = np.reshape(results, (*parts.shape[: len(outer)], *results[0].shape))
    return np.moveaxis(stacked, range(len(order)), order), {"axes": axes, "parts": reports}
