"""A cube with masks that exclude its dead bands, missing pixels and padding from statistics."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Bool, Float

from pnpjax.errors import InputError
from pnpjax.hyperspectral.components import Components, compute_principal_components
from pnpjax.hyperspectral.imputation import impute_gaps
from pnpjax.hyperspectral.padding import find_padding
from pnpjax.tiling.gaps import fill_by_reflection
from pnpjax.tiling.storage import zeros
from pnpjax.tiling.windowed import Grid, Windowed, mapped, strips

Cube = Float[np.ndarray, "rows columns bands"]
PixelMask = Bool[np.ndarray, "rows columns"]
Map = Float[np.ndarray, "rows columns"]

_MAX_GAP_FRACTION = 0.1  # the fraction of a band, or of a spectrum, that may be missing
_MAX_BANDS = 4096


@dataclasses.dataclass(frozen=True, eq=False)
class Scene:
    """A cube and the parts of it that count. Build one with `prepare_scene`.

    Attributes:
        cube: The values, finite at every valid pixel of every band in use. They may be
            `Windowed`; those of `scene[rows, columns]` are in memory.
        valid: The pixels that enter the statistics.
        bands: The bands that do.
        facts: What was left out or filled in, for a report.
    """

    cube: Any
    valid: PixelMask
    bands: Bool[np.ndarray, " bands"]
    facts: dict[str, Any] = dataclasses.field(default_factory=dict)

    def __getitem__(self, window: slice | tuple[slice, ...]) -> Scene:
        return Scene(self.cube[window], self.valid[window], self.bands)

    def spectra(self, stage: str | None = None) -> Iterator[Float[np.ndarray, "pixels bands"]]:
        """The valid pixels in row order, in blocks, so that a large cube is never copied whole."""
        return (
            self._select_bands(block) for block in iterate_spectra(self.cube, self.valid, stage)
        )

    def values(self) -> Any:
        """The cube without the bands that are left out."""
        return mapped(self._select_bands, self.cube)

    def _select_bands(self, values: np.ndarray) -> np.ndarray:
        return values if self.bands.all() else values.compress(self.bands, axis=-1)

    @functools.cached_property
    def components(self) -> Components:
        """The principal components of the valid pixels."""
        return compute_principal_components(self.spectra("Finding components"))

    def images(self, components: Components, count: int, stage: str | None = None) -> Any:
        """The first `count` component images at unit variance; zero where there are none."""
        images = zeros((*self.valid.shape, count), np.float32)
        for rows in strips(self.cube, stage):
            part = np.zeros((*self.valid[rows].shape, count), np.float32)
            if self.valid[rows].any():
                projected = components.project(next(self[rows].spectra()), count)
                part[self.valid[rows], : projected.shape[1]] = projected
            images[rows] = part
        return images


def iterate_spectra(
    cube: Grid, valid: PixelMask, stage: str | None = None
) -> Iterator[Float[np.ndarray, "pixels bands"]]:
    """The `valid` pixels of a cube in row order, in blocks that are not empty."""
    for rows in strips(cube, stage):
        if valid[rows].any():
            block = cube[rows]
            yield block.reshape(-1, cube.shape[2]) if valid[rows].all() else block[valid[rows]]


def prepare_scene(cube: ArrayLike | Windowed) -> tuple[Scene, PixelMask]:
    """The scene in a real cube of any dtype, and the mask of its padding.

    NaN, infinite and masked values are missing. Excluded are constant bands, bands that lack over
    10% of the pixels, pixels that lack over 10% of the other bands, and padding: regions of one
    repeated spectrum along the border. Smaller gaps are predicted from the rest of the spectrum.

    Example:
        >>> cube = np.random.default_rng(0).integers(1000, size=(20, 20, 5), dtype=np.uint16)
        >>> cube[:2] = 65535
        >>> int(prepare_scene(cube)[1].sum())
        40
    """
    values: Any = mapped(convert_to_float, cube)  # pyright: ignore[reportArgumentType]
    if values.ndim != 3 or values.shape[2] > _MAX_BANDS:
        raise InputError(
            f"the cube must have shape (rows, columns, bands), with at most {_MAX_BANDS} bands "
            f"on the last axis, got {values.shape}"
        )
    bands = np.ones(values.shape[2], bool)
    counts, gaps = _count_gaps(values, bands)
    if not counts.any():
        raise InputError("the cube holds no data: every value is NaN, infinite or no-data")
    bands = counts >= (1 - _MAX_GAP_FRACTION) * counts.max()
    if not bands.all():
        _, gaps = _count_gaps(values, bands)
    valid = gaps <= _MAX_GAP_FRACTION * bands.sum()
    padding = find_padding(values, valid, bands)
    valid &= ~padding
    bands = _find_varying_bands(Scene(values, valid, bands))
    if not bands.any():
        raise InputError("the cube has no band that varies from pixel to pixel")
    gaps = np.where(valid, gaps, 0)
    if gaps.any():
        values = impute_gaps(values, valid, bands, gaps > 0)
    facts = {
        "bands_used": int(bands.sum()),
        "bands_left_out": (np.flatnonzero(~bands) + 1).tolist(),
        "no_data_pixels": int(np.sum(~valid & ~padding)),
        "padding_pixels": int(padding.sum()),
        "pixels_with_gaps_filled": int(np.count_nonzero(gaps)),
    }
    return Scene(values, valid, bands, facts), padding


def convert_to_float(values: ArrayLike) -> np.ndarray:
    """`values` as native float64 if they are that wide, else float32. Masked values become NaN."""
    array = np.asanyarray(values)
    if array.dtype.kind not in "biuf":
        raise InputError(f"the cube must hold real numbers, not {array.dtype.name}")
    is_double = array.dtype.kind == "f" and array.dtype.itemsize >= 8
    return np.ma.filled(array.astype(np.float64 if is_double else np.float32, copy=False), np.nan)


def reduce_to_float32(tile: Cube) -> tuple[Cube, Any, float]:
    """(`tile` − offset) / scale in float32, the offset and the scale. Float32 is unchanged."""
    if tile.dtype == np.float32:
        return tile, 0.0, 1.0
    offset = tile[0, 0].astype(float)  # the offset or the range may be beyond float32
    centered = tile - offset
    scale = float(max(centered.max(), -centered.min())) or 1.0
    return np.divide(centered, scale, out=np.empty(tile.shape, np.float32)), offset, scale


def fill_invalid_pixels(tile: Cube, valid: PixelMask) -> Cube:
    """`tile` with valid spectra mirrored into the other pixels, or else their mean."""
    is_mixed = valid.any() and not valid.all()
    return fill_by_reflection(tile, valid, tile[valid].mean(0) if is_mixed else None)


def _count_gaps(cube: Grid, bands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The number of finite values in each band, and of each pixel's missing values in `bands`."""
    counts, gaps = np.zeros(len(bands), int), np.zeros(cube.shape[:2], np.int16)
    for rows in strips(cube, "Surveying"):
        finite = np.isfinite(cube[rows])
        if finite.all():
            counts += gaps[rows].size
        else:
            counts += finite.sum(0).sum(0)
            gaps[rows] = np.sum(~finite & bands, 2)
    return counts, gaps


def _find_varying_bands(scene: Scene) -> np.ndarray:
    low, high = np.full(scene.bands.sum(), np.inf), np.full(scene.bands.sum(), -np.inf)
    for block in scene.spectra("Surveying"):
        finite = np.isfinite(block)
        where = True if finite.all() else finite
        low = np.minimum(low, block.min(0, initial=np.inf, where=where))
        high = np.maximum(high, block.max(0, initial=-np.inf, where=where))
        if np.all(high > low):
            break
    bands = scene.bands.copy()
    bands[bands] = high > low
    return bands
