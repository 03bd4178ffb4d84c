"""The logarithmic feature maps of a tile, which the default detector combines linearly."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pnpjax._arrays import HIGHEST
from pnpjax.hyperspectral.detection import contrast
from pnpjax.hyperspectral.detection.filters import Maps, blur_gaussian, erode_and_dilate
from pnpjax.hyperspectral.detection.tile_components import TileComponents
from pnpjax.hyperspectral.detection.tubes import Mask

# Powers of each component's standard deviation: 0 whitens, and 1 keeps the raw spectra.
_EXPONENTS = np.float32([[0.57], [0.38], [0]])
_FLOOR = 0.02  # of a map's mean: bounds the logarithm in a scene without noise
_MIN_LOG_SURFACE = -2.3
_LOG_LINE_DISCOUNT = 0.36


@jax.jit
def compute_features(basis: TileComponents, valid: Mask) -> dict[str, Float[Array, "rows columns"]]:
    """The logarithm of each feature, where all but the last two have a mean of zero.

    `line`, `near` and `far` are contrasts with lines and with rings of radius 4 and 8, and the
    `white_` maps are those of the whitened components. `rx` is the distance from the tile's mean.
    `clutter` and the surfaces are what an opening keeps: wide objects, long edges, and the texture
    of the surface below. `peak` is the largest contrast nearby. `remainder` is the excess of RX in
    the weak components, less sensor stripes.
    """
    weights = basis.deviations ** (2 * _EXPONENTS)
    lines, area = contrast.compute_median_contrasts(basis.images, weights)
    near, far = contrast.compute_ring_contrast(basis.images, weights)
    rx = jnp.linalg.norm(basis.images, axis=0)
    maps = blur_gaussian(jnp.stack([lines[0], lines[2], near[1], far[1], far[2], area[0], rx]), 0.5)
    maps = jnp.concatenate([maps, basis.remainder[None]])
    fractions = valid / valid.sum(dtype=maps.dtype)

    def compute_means(maps: Maps) -> Array:
        return jnp.tensordot(maps, fractions, precision=HIGHEST)[:, None, None]

    maps = jnp.log(maps + _FLOOR * compute_means(maps) + 1e-20)
    maps -= compute_means(maps)
    line, white_line, near, far, white_far, area, rx, remainder = maps
    local = line / 2 + (near + far) / 4
    excess = jnp.expm1(jnp.maximum(remainder, 0)) / (2 * compute_means(abs(maps))[-1] + 0.01)

    openings = [(area, 3, 3), (area, 0, 7), (area, 7, 0), (local, 5, 5), (white_far, 3, 3)]
    openings += [(excess, 0, 3), (excess, 3, 0)]
    radii = np.array([2 * [radius] for _, *radius in openings] + [[(0, 0), (2, 2)]])
    opened = erode_and_dilate(jnp.stack([image for image, *_ in openings] + [local]), radii)
    edges = jnp.maximum(opened[1], opened[2]) - _LOG_LINE_DISCOUNT
    clutter = jnp.log((1 + jnp.exp(jnp.maximum(opened[0], edges))) / 2)
    structure = jnp.concatenate([clutter[None], jnp.maximum(opened[3:5], _MIN_LOG_SURFACE)])
    structure -= compute_means(structure)
    return {
        "line": line,
        "near": near,
        "far": far,
        "white_line": white_line,
        "white_far": white_far,
        "rx": rx,
        "clutter": structure[0],
        "surface": structure[1],
        "white_surface": structure[2],
        "peak": opened[7],
        "remainder": jnp.log(excess - jnp.maximum(opened[5], opened[6]) + 0.3),
    }
