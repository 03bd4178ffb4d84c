"""Bands and spectra of cubes, side by side."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from pnpjax.errors import InputError
from pnpjax.plot.figures import compute_value_range, create_figure, escape_mathtext, show_image

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def bands(cubes: Mapping[str, ArrayLike], indices: Sequence[int]) -> "Figure":
    """A row for each band, counted from 0, and a column for each cube, on the last one's scale.

    >>> len(bands({"noisy": np.ones((4, 4, 9)), "clean": np.ones((4, 4, 9))}, [0, 8]).axes)
    4
    """
    arrays, shape = _validate_cubes(cubes)
    if len(indices) == 0 or not all(0 <= index < shape[2] for index in indices):
        raise InputError(f"give one or more bands from 0 to {shape[2] - 1}, not {list(indices)}")
    height = 3 * np.clip(shape[0] / shape[1], 0.3, 2) + 0.3
    figure, axes = create_figure(len(indices), len(arrays), (3, height))
    for row, index in zip(axes, indices, strict=True):
        limits = compute_value_range([*arrays.values()][-1][..., index])
        for panel, (name, cube) in zip(row, arrays.items(), strict=True):
            show_image(panel, cube[..., index], f"{name}, band {index}", limits)
    return figure


def spectra(
    cubes: Mapping[str, ArrayLike],
    pixels: Sequence[tuple[int, int]],
    wavelengths: ArrayLike | None = None,
) -> "Figure":
    """A panel for each (row, column), with its spectrum in every cube.

    >>> len(spectra({"noisy": np.ones((4, 4, 9))}, [(0, 0), (3, 1)]).axes)
    2
    """
    arrays, shape = _validate_cubes(cubes)
    if len(pixels) == 0 or not all(0 <= r < shape[0] and 0 <= c < shape[1] for r, c in pixels):
        raise InputError(f"give one or more pixels inside {shape[:2]}, not {list(pixels)}")
    positions = np.arange(shape[2]) if wavelengths is None else np.asarray(wavelengths)
    if positions.shape != shape[2:]:
        raise InputError(f"there are {shape[2]} bands but {positions.size} wavelengths")
    figure, axes = create_figure(1, len(pixels))
    for panel, (row, column) in zip(axes[0], pixels, strict=True):
        for name, cube in arrays.items():
            panel.plot(positions, cube[row, column], linewidth=1, label=escape_mathtext(name))
        panel.set_title(f"row {row}, column {column}")
        panel.set_xlabel("band" if wavelengths is None else "wavelength")
    axes[0, 0].legend()
    return figure


def _validate_cubes(
    cubes: Mapping[str, ArrayLike],
) -> tuple[dict[str, np.ndarray], tuple[int, ...]]:
    arrays = {name: np.asarray(cube) for name, cube in cubes.items()}
    shapes = sorted({array.shape for array in arrays.values()})
    if len(shapes) != 1 or len(shapes[0]) != 3:
        raise InputError(f"expected cubes of one shape (rows, columns, bands), not {shapes}")
    return arrays, shapes[0]
