"""Run a detector on overlapping tiles, so that its statistics are local in a large scene.

A target that fills a thousandth of a tile has a principal component of its own there, which it
would not have in a scene a hundred times larger.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, PyTree

from pnpjax.hyperspectral.components import MAX_COMPONENTS, Components
from pnpjax.hyperspectral.scene import Cube, Map, PixelMask, Scene
from pnpjax.tiling.gaps import fill_by_reflection
from pnpjax.tiling.progress import track
from pnpjax.tiling.tiles import Tiling, map_tiles
from pnpjax.tiling.windowed import Window

_MAX_UNTILED_SIDE = 160
_SIDE, _MARGIN, _BLEND = 124, 6, 12
_MIN_PIXELS = 500  # below this a tile uses the components of the scene


class Tile(NamedTuple):
    """Principal component images at unit variance, filled in where they are not `valid`, and the
    `part` of the scene that they come from."""

    images: Cube
    variances: Float[np.ndarray, " components"]
    valid: PixelMask
    part: Scene


def plan_tiles(shape: tuple[int, ...]) -> Tiling:
    """The overlapping tiles in which a scene of this shape is scored."""
    return Tiling(shape, [n if n <= _MAX_UNTILED_SIDE else _SIDE for n in shape], _MARGIN, _BLEND)


def over_tiles(
    scene: Scene,
    detector: Callable[[Tile], PyTree],
    components: int | None = None,
    kernel: Callable[[PyTree], PyTree] | None = None,
) -> tuple[Map, dict[str, int]]:
    """Blend the maps that `detector` gives for each tile.

    All tiles have the same shape and the same number of `components`, by default the most that
    any of them needs, so a detector compiles once. Also returns those choices. With a JAX `kernel`,
    which spreads over a mesh, a tile's map is `kernel(detector(tile))` over its median.
    """
    tiling = plan_tiles(scene.valid.shape)
    used = [window for window in tiling.windows if scene.valid[window].any()]

    def select_basis(part: Scene) -> Components:
        is_own = len(used) > 1 and part.valid.sum() >= _MIN_PIXELS
        return part.components if is_own else scene.components

    bases: dict[Window, Components] = {}
    if components is None:
        components = 1
        for window in track(used, "Finding local components"):
            basis = select_basis(scene[window])
            components = max(components, basis.estimate_rank())
            bases[window] = basis.truncate(MAX_COMPONENTS)

    def read_tile(window: Window) -> PyTree:
        if not scene.valid[window].any():
            return None
        part = scene[window]
        basis = (bases.get(window) or select_basis(part)) if components else None
        return detector(_project_tile(part, basis, components))

    def finish_tile(window: Window, _: PyTree, scores: Map | None) -> Map:
        if scores is None:
            return np.zeros(tiling.tile_shape, np.float32)
        scores = normalize_by_median(scores, scene.valid[window]) if kernel else scores
        return np.asarray(scores, np.float32)

    run = kernel or (lambda scores: scores)
    blended = map_tiles(run, tiling, read_tile, finish_tile, stage="Scoring tiles")
    return np.asarray(blended), {"components": components, "tiles": len(used)}


def _project_tile(part: Scene, basis: Components | None, count: int) -> Tile:
    if basis is None:
        return Tile(np.zeros((*part.valid.shape, 0), np.float32), np.zeros(0), part.valid, part)
    images = fill_by_reflection(np.asarray(part.images(basis, count)), part.valid)
    return Tile(images, np.pad(basis.variances, (0, count))[:count], part.valid, part)


def normalize_by_median(
    values: Float[np.ndarray, "*shape"], valid: Bool[np.ndarray, "*shape"]
) -> Float[np.ndarray, "*shape"]:
    """Non-negative `values` in units of their median, so that tiles are comparable."""
    known = values[valid]
    # The mean replaces the median where over half the values are zero, as in a scene without noise.
    return values / (max(np.median(known), 0.05 * known.mean()) or 1)
