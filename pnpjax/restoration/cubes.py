"""The pipeline of `denoise_cube`: repair, noise model, subspace, and one method on each tile."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool

from pnpjax.errors import InputError
from pnpjax.estimation.cube_noise import CubeNoise, estimate_cube_noise
from pnpjax.hyperspectral.band_noise import Levels
from pnpjax.hyperspectral.components import compute_moments
from pnpjax.hyperspectral.denoising.detail import DetailModel, compute_detail_fractions
from pnpjax.hyperspectral.denoising.features import restore_features
from pnpjax.hyperspectral.denoising.methods import CubeMethod
from pnpjax.hyperspectral.denoising.refinement import Refinement, refine_estimate
from pnpjax.hyperspectral.denoising.whitening import Whitening
from pnpjax.hyperspectral.repair.defects import Repaired, repair_defects
from pnpjax.hyperspectral.scene import PixelMask, Scene, fill_invalid_pixels, prepare_scene
from pnpjax.hyperspectral.subspace import Subspace, build_subspace
from pnpjax.restoration.report import Report
from pnpjax.restoration.scaling import Scaling
from pnpjax.tiling.progress import track
from pnpjax.tiling.storage import zeros
from pnpjax.tiling.tiles import Tiling, map_tiles
from pnpjax.tiling.windowed import Grid, Window, strips

Bands = Bool[np.ndarray, " bands"]

_TILE, _MARGIN, _BLEND = 192, 4, 6
_MIN_PIXELS = 64
_MAX_SUBSPACE_PIXELS = 2**17  # more would only reveal components too weak to matter


def restore_cube(cube: Grid, method: CubeMethod, sigma: Levels | None) -> tuple[Any, Report]:
    """The denoised float `cube`, and what was estimated. A band whose `sigma` is 0 is unchanged."""
    scene, padding = prepare_scene(cube)
    bands, valid = scene.bands if sigma is None else scene.bands & (sigma > 0), scene.valid
    if valid.sum() < _MIN_PIXELS:
        raise InputError(f"the cube has {valid.sum()} usable pixels, and needs {_MIN_PIXELS}")
    report, levels = Report(scene.facts, sigma_estimated=sigma is None), np.zeros(len(bands))
    if bands.any():
        known = None if sigma is None else sigma[bands]
        values = Scene(scene.cube, valid, bands).values()
        data, noise = Repaired(values, valid, None, {}), estimate_cube_noise(values, valid, known)
        if method.repairs:
            data = repair_defects(values, valid, padding, noise.model)
        if data.cube is not values:
            noise = estimate_cube_noise(data.cube, data.valid, known)
        result, rank = _denoise_tiles(method, data, noise, bands, is_blind=sigma is None)
        valid, levels[bands] = data.valid, noise.model.sigma if known is None else known
        report |= {**data.facts, "rank": rank, "noise": _describe_noise(noise)}
    else:
        result = zeros(cube.shape, cube.dtype)
    residual = _restore_excluded_values(result, cube, valid, bands)
    return result, report | {"sigma": levels, "residual": residual}


def _describe_noise(noise: CubeNoise) -> dict[str, Any]:
    """The model's fields, with only the first off-diagonal of the band correlation matrix."""
    fields, matrix = noise.model.to_dict(), noise.model.channel_correlation
    return fields | {"channel_correlation": None if matrix is None else np.diag(matrix, 1).tolist()}


def _denoise_tiles(
    method: CubeMethod, data: Repaired, noise: CubeNoise, bands: Bands, *, is_blind: bool
) -> tuple[Any, int]:
    """The estimate of `bands` among zeros for the others, and the rank that all tiles share."""
    dtype, tiling = data.cube.dtype, Tiling(data.cube.shape, _TILE, _MARGIN, _BLEND)
    scaling = Scaling(noise.mean.astype(dtype), noise.model.sigma.astype(dtype))
    whitening = Whitening()
    if method.count_channels is not None:
        whitening = Whitening(noise.spectrum, noise.model.channel_correlation)

    def read_tile(window: Window) -> tuple[np.ndarray, np.ndarray | None] | None:
        if not data.valid[window].any():
            return None
        y = scaling.normalize(fill_invalid_pixels(data.cube[window], data.valid[window]))
        y = y.astype(np.float32, copy=False)
        if data.removed is None or not whitening.is_identity:  # whitening would spread impulses
            return y, None
        return y, (data.removed[window] / scaling.scale).astype(np.float32)

    def iterate_spectra() -> Iterator[np.ndarray]:
        for window in track(tiling.windows, "Finding the subspace"):
            if (arrays := read_tile(window)) is not None:
                white = np.asarray(whitening.apply(arrays[0]))
                yield white.reshape(-1, white.shape[2])[np.flatnonzero(data.valid[window])[::step]]

    step = math.ceil(data.valid.sum() / _MAX_SUBSPACE_PIXELS)
    mean, covariance, _ = compute_moments(iterate_spectra())
    pixel_count = int(data.valid.sum()) // step
    subspace = build_subspace(*scaling, covariance + np.outer(mean, mean), pixel_count)
    kernel = _build_kernel(method, subspace, whitening, noise, scaling, is_blind=is_blind)

    def finish_tile(window: Window, _: Any, estimate: np.ndarray | None) -> np.ndarray:
        if estimate is not None and not np.isfinite(estimate.sum()):
            raise InputError("the method returned NaN or infinity")
        if estimate is not None and bands.all():
            return scaling.denormalize(estimate, dtype)
        tile = np.zeros((*tiling.tile_shape, len(bands)), dtype)
        if estimate is not None:
            tile[..., bands] = scaling.denormalize(estimate, dtype)
        return tile

    return map_tiles(kernel, tiling, read_tile, finish_tile, stage="Denoising"), subspace.rank()


def _build_kernel(
    method: CubeMethod,
    subspace: Subspace,
    whitening: Whitening,
    noise: CubeNoise,
    scaling: Scaling,
    *,
    is_blind: bool,
) -> Any:
    """The map from a tile in noise levels, and its outliers, to its estimate."""
    model = jax.tree.map(np.float32, noise.model.rescale(scaling.scale, scaling.offset))
    variances = (noise.deviation / noise.model.sigma) ** 2
    detail = DetailModel.from_subspace(subspace, variances) if is_blind else None
    refinement = None
    if method.count_channels is not None:
        channel_count = method.count_channels(subspace)
        refinement = Refinement.from_subspace(subspace, channel_count, whitening.coloring)

    def denoise_tile(arrays: tuple[Any, Any]) -> Any:
        y, outliers = arrays
        white = whitening.apply(y)
        estimate = method.denoise_tile(white, subspace, outliers)
        if refinement is not None:
            estimate = refine_estimate(refinement, estimate, white)
        fractions = None if detail is None else compute_detail_fractions(detail, estimate, white)
        estimate = whitening.invert(estimate)
        if refinement is not None:
            estimate = restore_features(estimate, y, model, outliers)
        return estimate if fractions is None else _interpolate_bands(estimate, y, fractions)

    return denoise_tile


@jax.jit
def _interpolate_bands(estimate: Any, y: Any, fractions: Any) -> Any:
    return estimate + fractions * (y - estimate)


def _restore_excluded_values(result: Any, cube: Grid, valid: PixelMask, bands: Bands) -> float:
    """Copy the excluded pixels and bands of `cube` to `result`, and return the residual's RMS."""
    norms, count = [], 0
    for rows in strips(cube, "Finishing"):
        values, estimate = cube[rows], result[rows]
        known = np.isfinite(values)
        if not (known.all() and valid[rows].all() and bands.all()):
            values = np.where(known, values, 0)
            estimate = np.where(known & valid[rows, :, None] & bands, estimate, values)
            result[rows] = np.where(known, estimate, np.nan)
        norms.append(_compute_norm(estimate - values))
        count += np.count_nonzero(known)
    return math.hypot(*norms) / math.sqrt(count)


def _compute_norm(values: np.ndarray) -> float:
    """The Euclidean norm, by BLAS, which scales the values so that no square overflows."""
    from scipy import linalg

    return float(linalg.norm(values.ravel(), check_finite=False))
