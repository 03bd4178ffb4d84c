"""Images side by side."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from pnpjax import metrics
from pnpjax.errors import InputError
from pnpjax.plot.figures import compute_value_range, create_figure, show_image, to_display_array

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def compare(
    images: Mapping[str, ArrayLike],
    truth: ArrayLike | None = None,
    *,
    peak: float | None = None,
    columns: int = 4,
) -> "Figure":
    """Titled images on one shared scale, that of `truth` or else of the first image.

    `truth` is shown too, and each title then includes a PSNR. `peak` defaults to 1, 255 or 65535,
    the first that bounds `truth`, and titles show it unless it is 1.

    >>> figure = compare({"too bright": np.eye(8) + 0.1}, np.eye(8))
    >>> [axes.get_title() for axes in figure.axes]
    ['truth', 'too bright, 20.00 dB']
    """
    if not images:
        raise InputError("images must not be empty")
    panels = list(images.items())
    if truth is not None:
        truth = np.asarray(truth)
        maximum = float(np.abs(truth).max())
        peak = peak or next((level for level in (1, 255, 65535) if maximum <= level), maximum)
        unit = "dB" if peak == 1 else f"dB (peak {peak:g})"
        scored = [
            (f"{title}, {metrics.psnr(np.asarray(image), truth, peak):.2f} {unit}", image)
            for title, image in panels
        ]
        panels = [("truth", truth), *scored]
    first = to_display_array(panels[0][1])
    aspect = float(np.clip(first.shape[0] / first.shape[1], 0.25, 2))
    columns = min(columns, len(panels))
    figure, grid = create_figure(
        math.ceil(len(panels) / columns), columns, (3.6, 3.5 * aspect + 0.4)
    )
    for axes, (title, image) in zip(grid.flat, panels, strict=False):
        show_image(axes, image, title, compute_value_range(first))
    for axes in grid.flat[len(panels) :]:
        axes.remove()
    return figure
