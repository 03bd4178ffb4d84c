"""The comparison methods of `denoise_cube`. Each maps a whitened tile to its final estimate."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike

from pnpjax.denoisers import BM3D, BM4D
from pnpjax.hyperspectral.band_noise import Levels
from pnpjax.hyperspectral.denoising.llrt import llrt
from pnpjax.hyperspectral.denoising.lrtdtv import lrtdtv
from pnpjax.hyperspectral.denoising.methods import CubeMethod
from pnpjax.hyperspectral.denoising.ngmeet import ngmeet
from pnpjax.hyperspectral.scene import Cube
from pnpjax.hyperspectral.subspace import Subspace
from pnpjax.solvers.solution import Solution
from pnpjax.unrolled.star_blocks import SIDE
from pnpjax.unrolled.star_released import ReleasedSTARNet

_MIN_SIGNAL_VARIANCE = 0.25  # as a fraction of the noise's variance
_MAX_UNIT_RATIO = (
    50  # bands whose deviations differ by a smaller factor are assumed to share their units
)
_SMDS_NOISE = 15 / 255 / 3**0.5  # the RMS of the levels that the network was trained on
_SMDS_MAX_DEVIATION = 0.3  # of a band's signal, at most: the network fails on large values


def make_baseline_method(denoise: Callable[..., Array], *networks: Any) -> CubeMethod:
    """The method that calls `denoise(white, subspace, *networks)`."""
    return CubeMethod(lambda white, subspace, _: denoise(white, subspace, *networks))


def run_bm3d(white: Cube, _: Subspace) -> Array:
    return _denoise_each_band(white)


@jax.jit
def _denoise_each_band(white: ArrayLike) -> Array:
    return jnp.moveaxis(lax.map(lambda band: BM3D()(band, 1.0), jnp.moveaxis(white, 2, 0)), 0, 2)


def run_bm4d(white: Cube, subspace: Subspace) -> Array:
    sigma = _compute_common_levels(subspace)
    return BM4D()(white * sigma, _compute_rms(sigma)) / sigma


def run_llrt(white: Cube, subspace: Subspace) -> Array:
    return _run_solver(llrt, white, _compute_common_levels(subspace))


def run_lrtdtv(white: Cube, subspace: Subspace) -> Array:
    return _run_solver(lrtdtv, white, _compute_common_levels(subspace), rank=subspace.rank())


def run_ngmeet(white: Cube, subspace: Subspace) -> Array:
    return _run_solver(ngmeet, white, 1.0, rank=subspace.rank())


@eqx.filter_jit
def _run_solver(method: Callable[..., Solution], white: Cube, sigma: Any, **fixed: int) -> Array:
    return method(white * sigma, sigma, **fixed).x / sigma


def run_smds_net(white: Cube, subspace: Subspace, network: ReleasedSTARNet) -> Array:
    """The network published for level 15, on a cube scaled to that noise.

    That for level 55 needs larger values, and is seldom better even in strong noise.
    """
    sigma, rank = _compute_common_levels(subspace), subspace.rank()
    sigma *= min(_SMDS_NOISE / _compute_rms(sigma), _SMDS_MAX_DEVIATION)
    signal = sigma[:, None] * subspace.axes[:, :rank] * np.abs(subspace.variances[:rank]) ** 0.5
    basis = np.linalg.svd(signal, full_matrices=False)[0]
    return _run_released_network(network, white, sigma, basis)


def run_rcild(white: Cube, subspace: Subspace, network: Callable[[Any], Array]) -> Array:
    """The published network, which takes whitened bands with their means."""
    offset = (subspace.mean / subspace.sigma).astype(np.float32)
    return network(white + offset) - offset


@jax.jit
def _run_released_network(
    network: ReleasedSTARNet, white: Cube, sigma: Levels, basis: ArrayLike
) -> Array:
    rows, columns, _ = white.shape
    to_blocks = (0, max(SIDE - rows, 0)), (0, max(SIDE - columns, 0)), (0, 0)
    return network(jnp.pad(white * sigma, to_blocks, "symmetric"), basis)[:rows, :columns] / sigma


def _compute_rms(levels: Levels) -> float:
    return float(np.sqrt(np.mean(levels.astype(float) ** 2)))


def _compute_common_levels(subspace: Subspace) -> Levels:
    """Each band's noise level, in units that all bands share and in which the signal is about 1.

    Whitening makes spectra as ragged as the noise levels are, and these methods need them smooth.
    The cube's own units serve best. If its bands seem to have none in common, each is scaled alone.
    """
    variances = np.maximum(subspace.band_variances(), 1)
    signal = np.sqrt(np.maximum(variances - 1, _MIN_SIGNAL_VARIANCE))
    sigma = subspace.sigma / subspace.sigma.max()
    deviations = sigma * np.sqrt(variances)
    has_common_units = deviations.max() <= _MAX_UNIT_RATIO * deviations.min()
    return (sigma / _compute_rms(sigma * signal) if has_common_units else 1 / signal).astype(
        np.float32
    )
