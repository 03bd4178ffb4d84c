"""The score of objects that are too large for local contrast, from whole-scene statistics."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import scipy  # which loads ndimage only when it is used
from jaxtyping import Array, Float

from pnpjax.hyperspectral.components import compute_moments
from pnpjax.hyperspectral.detection.contrast import compute_rarity
from pnpjax.hyperspectral.detection.tiles import normalize_by_median
from pnpjax.hyperspectral.scene import Cube, Map, PixelMask, Scene, iterate_spectra
from pnpjax.tiling.gaps import fill_by_reflection
from pnpjax.tiling.tiles import Tiling, map_tiles
from pnpjax.tiling.windowed import Grid, Window, gather_pixels

Images = Float[np.ndarray, "components rows columns"]

_SIDE, _MARGIN = 256, 12
_RARITY_WEIGHT, _UNIFORM_WEIGHT = 2.1, 0.9


class _Whitener(NamedTuple):
    """An origin and a whitening matrix for the component images."""

    center: Float[np.ndarray, " components"]
    whitening: Float[np.ndarray, "components components"]

    def apply(self, images: Cube) -> Images:
        center, whitening = self.center.astype(np.float32), self.whitening.astype(np.float32)
        return np.tensordot(whitening, images - center, (1, 2))


def score_large_objects(scene: Scene, components: int) -> Map:
    """The larger of two scores in the leading `components`: rarity, and RX in uniform regions."""
    valid, images = scene.valid, scene.images(scene.components, components, "Projecting")
    whitener = _fit_texture_whitener(images, valid)
    # An anomaly covers a smaller fraction of a large scene, where a lake of 5% is background.
    size_factor = float(np.clip(np.sqrt(valid.sum()) / 100, 1, 8))
    groups = _sample_groups(images, valid, whitener, round(8 * size_factor))
    distances = jax.tree_util.Partial(compute_rarity, groups=groups)
    rarity = _measure_tiles(distances, images, valid, whitener, "Measuring rarity")
    uniform = _score_uniform_regions(images, valid, whitener, rarity, 0.25 / size_factor)
    return np.maximum(_RARITY_WEIGHT * np.cbrt(rarity), _UNIFORM_WEIGHT * uniform)


def _score_uniform_regions(
    images: Grid, valid: PixelMask, whitener: _Whitener, rarity: Map, fraction: float
) -> Map:
    """RX within uniform areas, against a background without the highest-scoring `fraction`.

    If included, a large object would inflate the covariance in its own direction and mask itself.
    """
    texture = _measure_tiles(_measure_texture, images, valid, whitener, "Measuring texture")
    texture = np.maximum(scipy.ndimage.uniform_filter(texture, 3), 1)

    def restrict_to_uniform(distance: Map) -> Map:
        cores = scipy.ndimage.minimum_filter(distance / texture, 3)
        return np.minimum(distance, scipy.ndimage.maximum_filter(cores, 7))

    initial_score = scipy.ndimage.maximum_filter(restrict_to_uniform(rarity), 3)
    background = valid & (initial_score <= np.quantile(initial_score[valid], 1 - fraction))
    del initial_score
    mean, covariance, _ = compute_moments(iterate_spectra(images, background))
    covariance = whitener.whitening @ covariance @ whitener.whitening.T + 1e-2 * np.eye(len(mean))
    deviations = _Whitener(mean, _invert_cholesky(covariance) @ whitener.whitening)
    return restrict_to_uniform(
        _measure_tiles(_compute_norms, images, valid, deviations, "Measuring distance")
    )


def _measure_texture(images: Images) -> Map:
    return _compute_norms(images - scipy.ndimage.uniform_filter(images, 3, axes=(1, 2)))


def _compute_norms(images: Images) -> Map:
    return np.linalg.norm(images, axis=0)


def _measure_tiles(
    measure: Callable[..., Map | Array],
    images: Grid,
    valid: PixelMask,
    whitener: _Whitener,
    stage: str,
) -> Map:
    """A local `measure` of the images after whitening by `whitener`, smoothed and normalized."""
    tiling = Tiling(valid.shape, _SIDE, _MARGIN)

    def read_tile(window: Window) -> Images:
        return whitener.apply(fill_by_reflection(images[window], valid[window]))

    values = np.asarray(map_tiles(measure, tiling, read_tile, stage=stage))
    return normalize_by_median(scipy.ndimage.gaussian_filter(values, 0.5), valid)


def _invert_cholesky(covariance: np.ndarray) -> np.ndarray:
    return np.linalg.inv(np.linalg.cholesky(covariance))


def _fit_texture_whitener(images: Grid, valid: PixelMask) -> _Whitener:
    """The whitening of the differences between adjacent pixels.

    Edges and targets are given little weight, so that a foreign material is far from the rest
    however much of the scene it covers.
    """
    step, width = 1 + valid.sum() // 20_000, valid.shape[1]
    above = np.flatnonzero(valid[:-1] & valid[1:])[::step].copy()
    left = np.flatnonzero(np.pad(valid[:, :-1] & valid[:, 1:], [(0, 0), (0, 1)]))[::step].copy()
    indices = (
        np.r_[above, left],
        np.r_[above + width, left + 1],
        np.flatnonzero(valid)[:: 16 * step],
    )
    first, second, typical = (gather_pixels(images, part) for part in indices)
    samples = (second - first if len(first) else typical).astype(float)
    ridge = 1e-6 * np.eye(images.shape[2])
    weights, whitening = np.ones(len(samples)), ridge
    for _ in range(3):
        covariance = (samples.T * weights) @ samples / len(samples)
        whitening = _invert_cholesky(covariance + ridge)
        whitened = samples @ whitening.T
        weights = 1 / np.maximum(normalize_by_median(np.vecdot(whitened, whitened), weights > 0), 1)
    return _Whitener(np.median(typical, axis=0), whitening)


def _sample_groups(images: Grid, valid: PixelMask, whitener: _Whitener, members: int) -> np.ndarray:
    indices = np.random.default_rng(0).choice(np.flatnonzero(valid), 32 * members)
    return np.moveaxis(
        whitener.apply(gather_pixels(images, indices).reshape(32, members, -1)), 0, -1
    )
