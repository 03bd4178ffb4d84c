"""The estimation step of `denoise`: the channels, their scaling and the denoiser."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float

from pnpjax._callables import as_pytree
from pnpjax.denoisers.adapters import (
    BayerDenoiser,
    BlendedDenoiser,
    ComponentDenoiser,
    RootDenoiser,
    UpsampledDenoiser,
    average_cells,
    compute_principal_components,
    split_phases,
)
from pnpjax.denoisers.blind import estimate_scale
from pnpjax.denoisers.clean_range import compute_clean_range, fit_unit_range
from pnpjax.denoisers.impulses import ImpulseDenoiser, replace_impulses
from pnpjax.denoisers.noise_level import estimate_patch_levels
from pnpjax.denoisers.noise_model import NoiseModel
from pnpjax.denoisers.real_noise import RealNoiseDenoiser
from pnpjax.estimation.mosaic_noise import estimate_mosaic_noise
from pnpjax.estimation.noise import estimate_noise
from pnpjax.estimation.outliers import has_impulse_noise
from pnpjax.estimation.pixel_grid import find_upsampling_factor, has_bayer_pattern
from pnpjax.estimation.risk import estimate_sure_weight
from pnpjax.estimation.sampling import crop_center
from pnpjax.estimation.whiteness import classify_noise
from pnpjax.models.weights import load_packaged
from pnpjax.priors import Denoiser
from pnpjax.priors.slicewise import Slicewise
from pnpjax.restoration.denoising import PreparedDenoiser
from pnpjax.restoration.layout import find_distinct_channels
from pnpjax.restoration.scaling import Scaling
from pnpjax.tiling.windowed import Grid, sample_mosaic, strips

Image = Float[np.ndarray, "h w c"]
Levels = Float[np.ndarray, " c"]

_MAX_SHARED_LEVEL_RATIO = 1.15  # channels whose levels are within this ratio share one
_MAX_RGB_LEVEL_RATIO = 4.0  # the blind network was trained up to here
_RGB_SCALE_RATIO = 2.0  # the scale reads correlated noise at frequencies where it is weak
_MAX_OPACITY_LEVEL = 0.1  # of the other channels' noise
_GRID_WINDOW_SIZE, _MAX_SAMPLE_SIZE = 256, 1024
_MAX_SAMPLE_SLICES = 16
_VOLUME_WINDOW_SIZE = 48
_MIN_LATERAL_WEIGHT = 0.15


class DenoisingPlan:
    """What `denoise` finds out about an image or volume `y`, with its `sigma` if that is known."""

    def __init__(self, y: Grid, sigma: float | None, spatial_dims: int) -> None:
        self.y, self.sigma, self.spatial_dims = y, sigma, spatial_dims
        sample = _sample_image(y, spatial_dims)
        distinct, inverse = self._find_distinct_channels()
        sample = sample if len(distinct) == len(inverse) else sample[..., distinct]
        is_noisy = np.full(len(distinct), sigma != 0)
        if len(distinct) in (2, 4):
            levels = estimate_patch_levels(sample)
            is_noisy[-1] &= levels[-1] >= _MAX_OPACITY_LEVEL * levels[:-1].min()
        self.sample = sample if is_noisy.all() else sample[..., is_noisy]
        self.channels = tuple(distinct[is_noisy].tolist())
        self.sources = tuple(np.where(is_noisy, np.cumsum(is_noisy) - 1, -1)[inverse].tolist())
        self.is_bayer, self.has_impulses, self.upsampling_factor = False, False, 1
        self.shares_tiles = False
        self._noise: NoiseModel | None = None

    def get_noise(self) -> NoiseModel:
        """The noise model of the denoised channels, estimated on first use."""
        if self._noise is None and self.sample.size:
            sample = self.sample[..., 0] if self.sample.shape[2] == 1 else self.sample
            self._noise = estimate_noise(sample, sigma=self.sigma)
        return self._noise or NoiseModel(0.0)

    def get_levels(self) -> Levels:
        """The white noise level of each denoised channel."""
        return self._merge_levels(self.get_noise().white_sigma)

    def prepare_default(self) -> tuple[str, PreparedDenoiser]:
        """The name and job of the Gaussian network for white noise, or else of the blind one."""
        if self.spatial_dims == 2 and self.channels:
            self._detect_pixel_grid()
            self.shares_tiles = self.upsampling_factor == 1  # padding would shift the cells
        if self.sigma is not None or not self.channels:
            return "default", self.prepare_gaussian(load_packaged("default"))
        if has_impulse_noise(self.sample):
            self.get_noise()  # the report describes the impulses too
            self.sample, self.has_impulses = replace_impulses(self.sample), True
        if self.is_bayer:
            return "default", self._prepare_mosaic()
        noise_class = classify_noise(self.sample)
        if noise_class == "white":
            levels = self._merge_levels(estimate_patch_levels(self.sample))
            return "default", self.prepare_gaussian(load_packaged("default"), levels)
        return "blind", self.prepare_blind(is_correlated=noise_class == "correlated")

    def prepare_gaussian(
        self, denoiser: Denoiser, levels: Levels | None = None
    ) -> PreparedDenoiser:
        """The job in which `denoiser` sees one noise level, and the clean image filling [0, 1]."""
        if levels is None:
            levels = self.get_levels() if self.sigma is None else self._merge_levels(self.sigma)
        if not levels.any():
            return self._build_job(None, 0.0, Scaling(0.0, 1.0))
        levels = np.where(levels > 0, levels, 1e-3 * levels[levels > 0].min())
        parts = (self._select_channels(self.y[rows]) for rows in strips(self.y, "Surveying"))
        ranges = np.array([compute_clean_range(part, levels) for part in parts])
        low, high = ranges[:, 0].min(0), ranges[:, 1].max(0)
        if len(levels) == 3 and not np.ptp(levels):  # keep the hues that a color network knows
            low, high = np.full(3, low.min()), np.full(3, high.max())
        scaling = Scaling(*fit_unit_range(low, high, levels))
        return self._build_job(as_pytree(denoiser), levels[0] / scaling.scale[0], scaling)

    def prepare_blind(self, *, is_correlated: bool = False) -> PreparedDenoiser:
        """The job of the `"blind"` network, whose scale is fixed for the whole image."""
        values = self.sample.reshape(len(self.sample), -1, len(self.channels) or 1)
        if not (values != values[:1, :1]).any():
            return self._build_job(None, 0.0, Scaling(0.0, 1.0))
        low, high = values.min(0).min(0).astype(float), values.max(0).max(0).astype(float)
        scale = np.full_like(low, (high - low).max())
        if len(scale) > 1:
            levels = estimate_patch_levels(self.sample)
            is_rgb = len(levels) == 3 and levels.max() <= _MAX_RGB_LEVEL_RATIO * levels.min()
            if levels.any() and not is_rgb:
                levels = np.where(levels > 0, levels, levels.max())
                scale = levels * np.max((high - low) / levels)
        scaling, network = Scaling(low, scale), RealNoiseDenoiser(load_packaged("blind"))
        unit = scaling.normalize(self.sample).astype(np.float32)
        if unit.shape[2] == 3 and is_correlated:
            refined = RealNoiseDenoiser(network.network, load_packaged("default"))
            return self._build_job(refined, _RGB_SCALE_RATIO * estimate_scale(unit), scaling)
        if unit.shape[2] in (1, 3):
            return self._build_job(network, estimate_scale(unit), scaling)
        components = np.asarray(compute_principal_components(unit)[0])
        factors = np.array([estimate_scale(plane) for plane in np.moveaxis(components, 2, 0)])
        return self._build_job(ComponentDenoiser(network, factors), 1.0, scaling)

    def _prepare_mosaic(self) -> PreparedDenoiser:
        scaling = Scaling(*np.array([[self.sample.min()], [np.ptp(self.sample.astype(float))]]))
        noise, offset, level = estimate_mosaic_noise(scaling.normalize(self.sample).astype(float))
        self._noise = noise.rescale(1 / scaling.contrast, -scaling.offset.item() / scaling.contrast)
        return self._build_job(
            RootDenoiser(load_packaged("default"), np.float32(offset)), level, scaling
        )

    def _detect_pixel_grid(self) -> None:
        """Replace the sample by the phases of a Bayer mosaic, or by the means of its cells."""
        window = self._select_channels(crop_center(self.y, _GRID_WINDOW_SIZE))
        self.is_bayer = self.sources == (0,) and has_bayer_pattern(window[..., 0])
        self.upsampling_factor = 1 if self.is_bayer else find_upsampling_factor(window)
        if self.is_bayer or self.upsampling_factor > 1:
            # The blocks of the usual sample are not aligned to the grid.
            window = self._select_channels(crop_center(self.y, _MAX_SAMPLE_SIZE))
            if self.is_bayer:
                self.sample = split_phases(window[..., 0])
            else:
                factor = self.upsampling_factor
                self.sample = _apply_normalized(lambda x: average_cells(x, factor)[0], window)

    def _merge_levels(self, levels: Any) -> Levels:
        """One level for each denoised channel: the mean of all if they are similar, or Bayer's."""
        levels = np.atleast_1d(levels).astype(float)
        is_shared = self.is_bayer or levels.max() < _MAX_SHARED_LEVEL_RATIO * levels.min()
        shared = levels.mean() if np.ptp(levels) else levels[0]
        return np.full(len(self.channels), shared if is_shared or len(levels) == 1 else levels)

    def _build_job(self, denoiser: Any, sigma: Any, scaling: Scaling) -> PreparedDenoiser:
        if denoiser and self.has_impulses:
            denoiser = ImpulseDenoiser(denoiser)
        if denoiser and self.is_bayer:
            denoiser = BayerDenoiser(denoiser)
        elif denoiser and self.upsampling_factor > 1:
            denoiser = UpsampledDenoiser(denoiser, self.upsampling_factor)
        layout = self.y.shape, self.channels, self.sources, self.spatial_dims, self.shares_tiles
        job = PreparedDenoiser(denoiser, np.float32(sigma), scaling, *layout)
        return self._extend_to_volume(job) if self.spatial_dims == 3 and denoiser else job

    def _extend_to_volume(self, job: PreparedDenoiser) -> PreparedDenoiser:
        """`job` with its denoiser on the slices, blended with the lateral views by SURE."""
        assert job.denoiser is not None
        planar, lateral = Slicewise(job.denoiser, (2,)), Slicewise(job.denoiser, (0, 1))
        weight = 0.0
        if self.y.shape[2] > 1:
            weight = estimate_sure_weight(
                job.normalize_tile(_select_volume_window(self.y)),
                lambda volume: planar(volume, job.sigma),
                lambda volume: lateral(volume, job.sigma),
                self.get_noise().rescale(job.scaling.scale, job.scaling.offset),
            )
        blended = BlendedDenoiser(planar, lateral, np.float32(weight))
        return dataclasses.replace(
            job, denoiser=blended if weight > _MIN_LATERAL_WEIGHT else planar
        )

    def _select_channels(self, window: np.ndarray) -> Image:
        values = _flatten_depth(window, self.spatial_dims)
        return values if len(self.channels) == values.shape[2] else values[..., self.channels]

    def _find_distinct_channels(self) -> tuple[np.ndarray, np.ndarray]:
        """`find_distinct_channels` of the first strip that has no duplicates, if there is one."""
        distinct = inverse = np.zeros(1, int)
        for rows in strips(self.y):
            distinct, inverse = find_distinct_channels(
                _flatten_depth(self.y[rows], self.spatial_dims)
            )
            if len(distinct) == len(inverse):
                break
        return distinct, inverse


def _apply_normalized(function: Callable[[Any], Any], image: Image) -> np.ndarray:
    """A float32 JAX function of an image whose range may not fit that type."""
    scaling = Scaling.from_image(image)
    result = function(np.float32(scaling.normalize(image)))
    return scaling.denormalize(np.asarray(result), image.dtype)


def _sample_image(y: Grid, spatial_dims: int) -> Image:
    """A mosaic of blocks of an image, or of evenly spaced slices of a volume."""
    if spatial_dims == 2:
        return np.atleast_3d(sample_mosaic(y))
    indices = np.linspace(0, y.shape[2] - 1, min(y.shape[2], _MAX_SAMPLE_SLICES))
    return _flatten_depth(sample_mosaic(y, side=256)[:, :, indices.round().astype(int)], 3)


def _flatten_depth(values: np.ndarray, spatial_dims: int) -> Image:
    """An image with a channel axis; the slices of a volume are placed side by side."""
    if spatial_dims == 2:
        return np.atleast_3d(values)
    height, width, depth = values.shape[:3]
    return values.swapaxes(1, 2).reshape(height, depth * width, -1)


def _select_volume_window(y: Grid) -> np.ndarray:
    """The middle slices of the window with the most structure, among nine."""
    size, first = _VOLUME_WINDOW_SIZE, max(y.shape[2] - _MAX_SAMPLE_SLICES, 0) // 2
    starts = (np.linspace(0, max(side - size, 0), 3, dtype=int) for side in y.shape[:2])
    windows = (
        y[top : top + size, left : left + size][:, :, first : first + _MAX_SAMPLE_SLICES]
        for top, left in itertools.product(*starts)
    )
    return max(windows, key=lambda window: window.std(dtype=float))
