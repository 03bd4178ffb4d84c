"""The default detector: the maximum of three score maps, computed tile by tile."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from pnpjax.hyperspectral.detection.features import compute_features
from pnpjax.hyperspectral.detection.large_objects import score_large_objects
from pnpjax.hyperspectral.detection.tile_components import (
    StandardTile,
    compute_tile_components,
    standardize_tile,
)
from pnpjax.hyperspectral.detection.tiles import plan_tiles
from pnpjax.hyperspectral.scene import Map, Scene
from pnpjax.tiling.tiles import map_tiles
from pnpjax.tiling.windowed import Window

WEIGHTS = (1.0, 1.0, 0.0, 1.0)

# Each term is exp(bias) times a product of powers of features. `experiments/fit_detector.py`
# prints this table.
# fmt: off
EXPONENTS = {
    "small": {"line": 0.51, "near": 0.2, "far": 0.19, "peak": 0.1,
              "clutter": -1.02, "surface": -0.27},
    "rare": {"white_line": 0.24, "white_far": 0.44, "rx": 0.22,
             "surface": -0.29, "white_surface": -0.24, "bias": 0.07},
    "faint": {"remainder": 0.66, "bias": 0.09},
}
# fmt: on


class Evidence(NamedTuple):
    """Four score maps, none of which depends on the cube's units.

    Attributes:
        small: Contrast with lines and rings of neighbors, divided by the surrounding clutter. It
            finds objects up to about five pixels across.
        rare: RX and contrast in the whitened components, relative to the surface below. It
            ranks a target above the road, roof or water that it lies on.
        solid: Rarity of the material, and RX in uniform regions. It finds large objects, roads
            and roofs included, and has weight 0 by default.
        faint: RX in the remaining components. It finds narrow spectral features.
    """

    small: Map
    rare: Map
    solid: Map
    faint: Map

    def score(self, weights: tuple[float, ...] = WEIGHTS) -> Map:
        """The largest weighted score at each pixel: about 1 for typical background."""
        weighted = (weight * term for weight, term in zip(weights, self, strict=True))
        return functools.reduce(np.maximum, weighted)


def gather_evidence(
    scene: Scene, components: int | None = None, *, large_objects: bool = True
) -> tuple[Evidence, dict[str, int]]:
    """The score maps of a scene, and the numbers of components and tiles.

    Args:
        scene: The result of `prepare_scene`.
        components: The number of leading principal components; by default, those above the noise.
        large_objects: False leaves `solid` at zero, which saves several passes over the scene.

    Example:
        >>> from pnpjax.hyperspectral import prepare_scene
        >>> cube = np.random.default_rng(0).normal(size=(40, 40, 5))
        >>> cube[10:20, 10:20] += 10
        >>> evidence, _ = gather_evidence(prepare_scene(cube)[0])
        >>> Evidence._fields[np.argmax([term[15, 15] for term in evidence])]
        'solid'
    """
    tiling, counts = plan_tiles(scene.valid.shape), []

    def read_tile(window: Window) -> StandardTile | None:
        return standardize_tile(scene[window]) if scene.valid[window].any() else None

    def finish_tile(window: Window, arrays: object, result: tuple | None) -> np.ndarray:
        if result is None:
            return np.zeros((*tiling.tile_shape, 3), np.float32)
        counts.append(result[1])
        return result[0]

    kernel = functools.partial(_score_tile, components)
    maps = np.asarray(map_tiles(kernel, tiling, read_tile, finish_tile, stage="Scoring tiles"))
    small, rare, faint = np.moveaxis(maps, 2, 0)
    rank = components or int(max(counts))
    solid = score_large_objects(scene, rank) if large_objects else np.zeros_like(small)
    return Evidence(small, rare, solid, faint), {"components": rank, "tiles": len(counts)}


@functools.partial(jax.jit, static_argnums=0)
def _score_tile(components: int | None, tile: StandardTile) -> tuple[Array, Array]:
    """The maps `small`, `rare` and `faint` on the last axis, and the number of components."""
    basis = compute_tile_components(tile, components)
    features = compute_features(basis, tile.valid) | {"bias": 1.0}
    terms = [sum(row[name] * features[name] for name in row) for row in EXPONENTS.values()]
    return jnp.exp(jnp.stack(terms, 2)), basis.rank
