"""Repair of the dead lines, stripes and impulses of a whole scene."""

from typing import Any, NamedTuple

import numpy as np

from pnpjax.denoisers.noise_model import NoiseModel
from pnpjax.hyperspectral.repair.dead_lines import find_dead_lines
from pnpjax.hyperspectral.repair.outliers import Repair, repair_outliers
from pnpjax.hyperspectral.repair.screening import find_faulty_bands
from pnpjax.hyperspectral.repair.spikes import MIN_BANDS
from pnpjax.hyperspectral.scene import PixelMask, fill_invalid_pixels
from pnpjax.tiling.tiles import Tiling, map_tiles
from pnpjax.tiling.windowed import Grid, Window, mapped, strips

_TILE = 128


class Repaired(NamedTuple):
    """A cube, the pixels that are now valid, the impulses removed if any, and counts."""

    cube: Grid
    valid: PixelMask
    removed: Grid | None
    facts: dict[str, int]


def repair_defects(cube: Grid, valid: PixelMask, padding: PixelMask, noise: NoiseModel) -> Repaired:
    """A copy of `cube` without its defects, or `cube` itself if it has none.

    A line of zeros in all bands is `padding`, and is interpolated. `noise` sets the spike limit.
    """
    lines = find_dead_lines(cube, valid | padding)
    dead_count = int(lines.columns.sum() + lines.rows.sum())
    data = lines.interpolate_cube(cube) if dead_count else cube
    unrecoverable = lines.select_unrecoverable()
    interpolated = unrecoverable.mask_pixels() & (valid | padding)
    usable, tiling = valid & ~interpolated, Tiling(cube.shape, _TILE)
    faulty = find_faulty_bands(data, usable, tiling.windows, noise)
    facts = {"dead_lines": dead_count, "values_replaced": 0, "stripe_segments": 0}
    band_count, removed = cube.shape[2], None

    def read_tile(window: Window) -> tuple[np.ndarray, ...] | None:
        mask = usable[window]
        dead = lines.crop_window(window).mask_values() & mask[..., None]
        suspect = faulty[window] | dead.any((0, 1))
        if not suspect.any() or mask.sum() < 2 * band_count:
            return None
        return fill_invalid_pixels(data[window], mask), mask, dead, suspect

    def finish_tile(window: Window, arrays: Any, fixed: Repair | None) -> np.ndarray:
        """The repaired bands, followed by the impulses that were removed from each."""
        tile = data[window]
        if fixed is None:
            return np.dstack([tile, np.zeros_like(tile)])
        facts["stripe_segments"] += int(fixed.stripes)
        impulses = (arrays[0] - fixed.cube) * fixed.replaced
        repaired = np.where(usable[window][..., None], fixed.cube, tile)
        return np.concatenate([repaired, impulses], 2, dtype=tile.dtype)

    if band_count >= MIN_BANDS and (dead_count or any(map(np.any, faulty.values()))):
        both = map_tiles(
            lambda arrays: repair_outliers(*arrays),
            tiling,
            read_tile,
            finish_tile,
            stage="Repairing",
        )
        data = mapped(lambda values: values[..., :band_count], both)
        removed = mapped(lambda values: values[..., band_count:], both)
        facts["values_replaced"] = sum(int(np.count_nonzero(removed[at])) for at in strips(removed))
    if interpolated.any():
        data = unrecoverable.interpolate_cube(data)  # again, from the repaired neighbors
        for rows in strips(data):
            interpolated[rows] &= np.isfinite(data[rows]).all(2)
    return Repaired(data, valid | interpolated, removed, facts)
