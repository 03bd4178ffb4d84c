"""Collaborative filtering of groups of patches: the two stages of BM3D and BM4D."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from pnpjax._arrays import Scalar, Shape, matmul
from pnpjax.linalg.cosines import build_dct_matrix
from pnpjax.linalg.patches import Search, filter_groups, match_patches

Channels = Float[Array, "channels ..."]

_KAISER_BETA = 2.0
_HAAR = np.array([1.0, 1.0])
_BIOR_1_5 = np.array([3.0, -3, -22, 22, 128, 128, 22, -22, -3, 3])


class Stage(NamedTuple):
    """The patch shape and block-matching settings of one stage."""

    patch: Shape
    search: Search


def run_threshold_stage(stage: Stage, noisy: Channels, threshold: Scalar) -> Channels:
    """Suppress the wavelet coefficients below `threshold`, given noise of unit variance."""
    threshold = jnp.asarray(threshold, noisy.dtype)

    def compute_gain(c: Array) -> Array:
        return 1 - 1 / (1 + jnp.minimum(c**2 / threshold**2, 1e4) ** 4)

    bases = [
        _build_wavelet_matrix(side, _BIOR_1_5) if side.bit_count() == 1 else build_dct_matrix(side)
        for side in stage.patch
    ]
    return _filter_stage(stage, bases, compute_gain, noisy)


def run_wiener_stage(stage: Stage, noisy: Channels, pilot: Channels, variance: Scalar) -> Channels:
    """Multiply each DCT coefficient by the empirical Wiener gain computed from `pilot`."""
    variance = jnp.asarray(variance, noisy.dtype)
    bases = [build_dct_matrix(side) for side in stage.patch]
    return _filter_stage(stage, bases, lambda p: p**2 / (p**2 + variance), noisy, pilot)


def _filter_stage(
    stage: Stage,
    bases: Sequence[np.ndarray],
    compute_gain: Callable[[Array], Array],
    *images: Channels,
) -> Channels:
    """Filter `images[0]`, with gains from `images[-1]` and matches from its first channel."""
    patch, dtype = stage.patch, images[0].dtype
    corners = match_patches(images[-1][0], patch, stage.search)
    count = 2 ** int(np.log2(corners.shape[1]))
    group_transform = jnp.asarray(_build_wavelet_matrix(count, _HAAR), dtype)
    patch_transform = functools.reduce(np.kron, bases).T
    forward, inverse = (
        jnp.asarray(patch_transform, dtype),
        jnp.asarray(np.linalg.inv(patch_transform), dtype),
    )
    is_mean = np.arange(count * len(patch_transform)).reshape(count, -1) == 0

    def shrink_group(*groups: Array) -> tuple[Array, Array]:
        spectra = [matmul(group_transform, matmul(group, forward)) for group in groups]
        gain = jnp.where(is_mean, 1, compute_gain(spectra[-1]))
        return matmul(matmul(group_transform.T, gain * spectra[0]), inverse), 1 / jnp.sum(gain**2)

    taper = functools.reduce(np.multiply.outer, [np.kaiser(side, _KAISER_BETA) for side in patch])
    return lax.map(
        lambda channel: filter_groups(
            shrink_group, corners[:, :count], patch, *channel, taper=taper
        )[0],
        images,
    )


def _build_wavelet_matrix(size: int, lowpass: np.ndarray) -> Float[np.ndarray, "size size"]:
    """Return the periodic analysis matrix for `lowpass` and Haar details, coarse rows first."""
    if size == 1:
        return np.ones((1, 1))
    pairs, smooth = np.arange(size // 2), np.zeros((size // 2, size))
    for shift, tap in enumerate(lowpass, 1 - len(lowpass) // 2):
        smooth[pairs, (2 * pairs + shift) % size] += tap
    details = np.kron(np.eye(size // 2), [1, -1])
    rows = np.vstack([_build_wavelet_matrix(size // 2, lowpass) @ smooth, details])
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
