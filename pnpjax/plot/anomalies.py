"""Score maps, ROC curves and box plots of anomaly detectors."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from pnpjax import metrics
from pnpjax.plot.figures import create_figure, escape_mathtext, show_image

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.image import AxesImage

_MAX_SIDE = 500  # about the dots across one panel


def detection(
    scores: ArrayLike, cube: ArrayLike | None = None, truth: ArrayLike | None = None
) -> "Figure":
    """The score map beside the scene; given `truth`, also its ROC curve and box plot.

    >>> len(detection(np.eye(4), truth=np.eye(4)).axes)  # the color bar counts
    5
    """
    scores = np.asarray(scores, float)
    figure, grid = create_figure(
        1 if truth is None else 2, 1 if cube is truth is None else 2, (5, 4.4)
    )
    panels = list(grid.flat)
    if cube is not None:
        show_scene(panels.pop(0), cube, "Scene", truth, ~np.isnan(scores))
    elif truth is not None:
        show_image(panels.pop(0), np.asarray(truth) != 0, "Truth")
    figure.colorbar(show_scores(panels[0], scores, "Anomaly score"), shrink=0.8, extend="max")
    if truth is not None:
        draw_roc(panels[1], {"": scores}, truth)
        draw_separation(panels[2], scores, truth)
    return figure


def show_scene(
    axes: "Axes",
    cube: Any,
    title: str = "",
    truth: ArrayLike | None = None,
    valid: np.ndarray | None = None,
) -> None:
    """A false-color view of three spread-out bands, with an outline round the true anomalies."""
    step = -(-max(cube.shape[:2]) // _MAX_SIDE)
    small = np.asarray(cube[::step, ::step])  # the whole may not fit in memory
    known = (
        np.isfinite(small) if valid is None else np.isfinite(small) & valid[::step, ::step, None]
    )
    lowest = small.min((0, 1), where=known, initial=small[known].max(initial=0))
    live = np.flatnonzero(np.any(known & (small > lowest), (0, 1)))
    picture = np.ones((*small.shape[:2], 3))
    for channel, position in enumerate((0.6, 0.35, 0.1) if len(live) else ()):
        band = live[round(position * len(live) - 0.25)]
        values = small[..., band][known[..., band]].astype(float)
        low, high = np.percentile(values, [1, 99.5])
        picture[known[..., band], channel] = (values - low) / (high - low or 1)
    extent = (-0.5, cube.shape[1] - 0.5, cube.shape[0] - 0.5, -0.5)
    show_image(axes, picture, title, (0, 1), extent=extent)
    if truth is not None and min(cube.shape[:2]) > 1:
        axes.contour(np.nan_to_num(truth) != 0, [0.5], colors="red", linewidths=0.7)


def show_scores(axes: "Axes", scores: ArrayLike, title: str = "") -> "AxesImage":
    """A score map. A large one is reduced by maxima, so that no single pixel is lost."""
    scores = np.asarray(scores, float)
    step = -(-max(scores.shape) // _MAX_SIDE)
    for axis, length in enumerate(scores.shape):
        scores = np.fmax.reduceat(scores, np.arange(0, length, step), axis)
    low, high = np.nanpercentile(scores, [1, 99.9])
    limits = (low, high) if high > low else None
    return show_image(axes, scores, title, limits, cmap="inferno", interpolation="nearest")


def draw_roc(axes: "Axes", scores: Mapping[str, ArrayLike], truth: ArrayLike) -> None:
    """One ROC curve for each named score map, with its AUC in the legend."""
    truth = np.asarray(truth)
    for name, values in scores.items():
        false_alarms, detections = map(np.asarray, metrics.roc(np.asarray(values), truth))
        label = f"{escape_mathtext(name)} AUC {np.trapezoid(detections, false_alarms):.4f}".strip()
        axes.plot(np.maximum(false_alarms, 0.1 / truth.size), detections, label=label)
    axes.set(xscale="log", xlim=(1 / truth.size, 1), ylim=(0, 1.02))
    axes.set(xlabel="False alarm rate", ylabel="Detection rate")
    axes.legend(loc="lower right", fontsize="x-small")


def draw_separation(axes: "Axes", scores: ArrayLike, truth: ArrayLike) -> None:
    """Boxes from the 10th to the 90th percentile of background and anomalous pixels' scores."""
    scores, targets = np.asarray(scores, float), np.asarray(truth) != 0
    boxes = []
    for label, members in (("Background", ~targets), ("Anomalies", targets)):
        levels = np.nanpercentile(scores[members], [0, 10, 50, 90, 100])
        boxes.append(dict(zip(("whislo", "q1", "med", "q3", "whishi"), levels, strict=True)))
        boxes[-1]["label"] = label
    axes.bxp(boxes, showfliers=False, widths=0.5)
    axes.set(ylabel="Score: range, 10th to 90th percentile, median")
    if np.nanmin(scores) > 0:
        axes.set(yscale="log")
