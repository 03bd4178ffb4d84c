"""Figure helpers. None imports pyplot, so no window opens and no global state is kept."""

import functools
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from pnpjax.errors import InputError, require_choice
from pnpjax.io.atomic import PathLike, write_atomically

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.image import AxesImage

FIGURE_EXTENSIONS = (".png", ".pdf", ".svg", ".jpg", ".jpeg")


def create_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (4.5, 3.5)
) -> tuple["Figure", np.ndarray]:
    """Create a figure and its (rows, columns) array of axes, each of `size` inches."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    # A notebook shows any object that has this method.
    vars(figure)["_repr_png_"] = functools.partial(_render_png, figure)
    return figure, figure.subplots(rows, columns, squeeze=False)


def _render_png(figure: "Figure") -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()


def save(figure: "Figure", path: PathLike, dpi: int = 130) -> None:
    """Write `figure` atomically, in the format that the extension names."""
    require_choice("figure extension", Path(path).suffix.lower(), FIGURE_EXTENSIONS)
    # The commands recognize their own earlier PNG output by this tag.
    metadata = {"Software": "pnpjax"} if Path(path).suffix.lower() == ".png" else None
    with write_atomically(Path(path).expanduser()) as temporary_path:
        figure.savefig(temporary_path, dpi=dpi, bbox_inches="tight", metadata=metadata)


def escape_mathtext(text: object) -> str:
    """Escape `text` so that matplotlib does not parse it as mathtext."""
    return str(text).replace("$", r"\$")


def to_display_array(image: ArrayLike) -> np.ndarray:
    """Convert to grayscale or RGB: complex values by magnitude, other band counts by mean."""
    values = np.asarray(image)
    if values.ndim not in (2, 3):
        raise InputError(f"cannot show an array of shape {values.shape} as an image")
    values = np.abs(values) if np.iscomplexobj(values) else values.astype(float)
    return values.mean(axis=2) if values.ndim == 3 and values.shape[2] != 3 else values


def compute_value_range(image: ArrayLike) -> tuple[float, float]:
    """Return the finite minimum and maximum of the displayed values, with low < high."""
    values = to_display_array(image)
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 1.0)
    return low, high if high > low else low + (abs(low) or 1)


def show_image(
    axes: "Axes",
    image: ArrayLike,
    title: str = "",
    limits: tuple[float, float] | None = None,
    **options: Any,
) -> "AxesImage":
    """Draw `image` without ticks, from black to white over `limits`. Options go to `imshow`."""
    values = to_display_array(image)
    low, high = limits or compute_value_range(values)
    if values.ndim == 3:
        values = np.clip((values - low) / (high - low), 0, 1)
    elif "norm" not in options:
        options = {"vmin": low, "vmax": high} | options
    axes.set_axis_off()
    axes.set_title(escape_mathtext(title))
    options.setdefault("cmap", "gray")
    return axes.imshow(values, **options)
