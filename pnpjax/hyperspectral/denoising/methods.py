"""The subspace methods of `denoise_cube`. Each maps a whitened tile to its estimate."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, ArrayLike

from pnpjax._arrays import matmul
from pnpjax.hyperspectral.denoising.fasthyde import denoise_images
from pnpjax.hyperspectral.subspace import Subspace
from pnpjax.priors import Denoiser
from pnpjax.unrolled.star import star
from pnpjax.unrolled.star_blocks import SIDE
from pnpjax.unrolled.star_net import STARNet

_MAX_CHANNELS = 5 * SIDE  # weaker components only get a Wiener gain
_OUTLIER_THRESHOLD = 2.5
_MIN_ROBUST_FRACTION = 0.01  # of outliers, at which STAR-Net-S outperforms STAR-Net


class CubeMethod(NamedTuple):
    """A denoiser of whitened tiles.

    Attributes:
        denoise_tile: `(white, subspace, outliers) -> estimate`. `white` is without the
            `outliers`, which are `None` if there are none.
        count_channels: The number of axes that it uses. `None` marks a comparison method, which
            assumes white noise and whose estimate is not refined.
        repairs: Whether stripes, dead lines and impulses are repaired first.
    """

    denoise_tile: Callable[[Any, Subspace, Any], ArrayLike]
    count_channels: Callable[[Subspace], int] | None = None
    repairs: bool = False


def make_default_method(network: STARNet, robust_network: STARNet) -> CubeMethod:
    """STAR-Net after the repair, or STAR-Net-S in a tile with many outliers."""

    def denoise_tile(white: Any, subspace: Subspace, outliers: Any) -> Array:
        if outliers is None or np.count_nonzero(outliers) < _MIN_ROBUST_FRACTION * outliers.size:
            return _run_network(network, white, subspace, None)
        return _run_network(robust_network, white, subspace, outliers)

    return CubeMethod(denoise_tile, _count_block_channels, repairs=True)


def make_network_method(network: STARNet) -> CubeMethod:
    """A given STAR-Net or STAR-Net-S."""
    denoise_tile = functools.partial(_run_network, network)
    return CubeMethod(denoise_tile, _count_block_channels, network.robust)


def make_star_method(robust: bool = False) -> CubeMethod:
    """The ADMM of STAR, or of STAR-S if `robust`."""

    def denoise_tile(white: Any, subspace: Subspace, outliers: Any) -> Array:
        cube = white if outliers is None else white + outliers
        basis = subspace.basis(_count_block_channels(subspace))
        return _solve_star(cube, basis, _OUTLIER_THRESHOLD if robust else None, outliers)

    return CubeMethod(denoise_tile, _count_block_channels, robust)


def make_fasthyde_method(denoiser: Denoiser) -> CubeMethod:
    """An image `denoiser` on each component image."""

    def denoise_tile(white: Any, subspace: Subspace, _: Any) -> np.ndarray:
        basis = subspace.basis(_count_channels(subspace))
        return denoise_images(denoiser, np.asarray(white) @ basis) @ basis.T

    return CubeMethod(denoise_tile, _count_channels)


def _run_network(network: STARNet, white: Any, subspace: Subspace, outliers: Any) -> Array:
    basis = subspace.basis(_count_block_channels(subspace))
    return network(white if outliers is None else white + outliers, basis, outliers)


@jax.jit
def _solve_star(cube: ArrayLike, basis: ArrayLike, mu: Any, outliers: Any) -> Array:
    state = star(cube, basis, mu=mu, sparse=outliers).state
    # G keeps a fraction of the noise by design, and the blocks' average does not.
    return matmul(state.average, state.basis.T)


def _count_channels(subspace: Subspace) -> int:
    return min(subspace.rank(), _MAX_CHANNELS)


def _count_block_channels(subspace: Subspace) -> int:
    rank = _count_channels(subspace)
    return rank + -rank % SIDE
