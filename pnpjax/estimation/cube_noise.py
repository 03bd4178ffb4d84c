"""The noise model of a cube, from the residual of each band's regression on the others."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from pnpjax.denoisers.noise_level import estimate_sigma
from pnpjax.denoisers.noise_model import NoiseModel
from pnpjax.estimation.band_correlation import fit_band_covariance
from pnpjax.hyperspectral.band_noise import Levels, band_noise
from pnpjax.hyperspectral.denoising.whitening import Whitening
from pnpjax.hyperspectral.repair.spikes import MIN_BANDS
from pnpjax.hyperspectral.scene import Cube, PixelMask, fill_invalid_pixels
from pnpjax.linalg.cosines import build_dct_matrix
from pnpjax.tiling.windowed import Grid, gather_pixels, sample_mosaic

Spectrum = Float[np.ndarray, "row_bins column_bins"]

_MAX_SAMPLE_COUNT = 20_000  # pixels, which fix a noise level to half a percent
_CROP_SIDE = 96
_MIN_CROP_SIDE = 16
_RESOLUTION = 1e-6  # the minimum noise level, as a fraction of a band's standard deviation
_MIN_CORRELATION = 0.15
_CORRELATION_TOLERANCE = 0.1
_MAX_SPECTRUM_SIDE = 24
_MIN_POWER = 0.03  # of the mean: bounds the gain of the whitening filter
_MIN_SLOPE_SIGMAS = 4.0


class CubeNoise(NamedTuple):
    """The noise of a cube, and the band statistics of the sample that it was estimated from.

    Attributes:
        model: The levels, their dependence on the signal, and the correlations.
        spectrum: The spatial power spectrum of the noise, or `None` if it is flat.
        mean: Each band's mean.
        deviation: Each band's standard deviation.
    """

    model: NoiseModel
    spectrum: Spectrum | None
    mean: Levels
    deviation: Levels


def estimate_cube_noise(cube: Grid, valid: PixelMask, sigma: Levels | None = None) -> CubeNoise:
    """Each band's noise level and signal dependence, and the correlation in space and spectrum.

    Args:
        cube: Float values, finite at the `valid` pixels.
        valid: The pixels to use.
        sigma: Known positive levels, which replace the estimated ones.

    >>> rng = np.random.default_rng(0)
    >>> cube = rng.poisson(50 * rng.random((40, 40, 2)) @ rng.random((2, 30))).astype(float)
    >>> round(np.median(estimate_cube_noise(cube, np.ones((40, 40), bool)).model.gain))
    1
    """
    indices = np.flatnonzero(valid)
    if len(indices) > _MAX_SAMPLE_COUNT:
        indices = np.random.default_rng(0).choice(indices, _MAX_SAMPLE_COUNT, replace=False)
    sample = gather_pixels(cube, indices).astype(float)
    mean, scale = sample.mean(0), sample.std(0)
    scale[scale == 0] = 1
    sample = (sample - mean) / scale
    (pixel_count, band_count), covariance = sample.shape, sample.T @ sample / len(sample)
    levels = band_noise(sample)
    model, spectrum, area = NoiseModel(levels), None, 1.0

    window = _select_crop(valid)
    crop = np.float32((fill_invalid_pixels(cube[window], valid[window]) - mean) / scale)
    is_measurable = pixel_count >= 4 * band_count and min(crop.shape[:2]) >= _MIN_CROP_SIDE
    if is_measurable and valid[window].mean() > 0.5:
        precision = np.linalg.inv(covariance + 1e-10 * np.eye(band_count))
        residual = crop @ np.float32(precision / np.diag(precision))
        model = _fit_signal_dependence(crop - residual, residual, levels)
        correlations = np.median(measure_adjacent_correlation(residual), axis=1)
        is_correlated = abs(correlations).max() > _MIN_CORRELATION
        if is_correlated and band_count < MIN_BANDS:
            is_correlated = _has_correlated_noise(crop)  # the residual also holds texture
        if is_correlated:
            spectrum = _measure_spectrum(residual)
            # A sparse sample of a large scene has fewer correlated pairs.
            area = 1 + (np.mean(spectrum**2) - 1) * pixel_count / valid.sum()
            model = _set_levels(model, band_noise(sample, correlation_area=area))
            model = _replace_fields(model, correlation=float(correlations.mean()))
        if band_count >= MIN_BANDS:
            model = _add_band_correlation(
                model, covariance, pixel_count / area, crop, residual, spectrum
            )
    if spectrum is None and (band_count < MIN_BANDS or pixel_count < band_count):
        # Much of each band is then signal that no other band predicts.
        images = (fill_invalid_pixels(sample_mosaic(cube), sample_mosaic(valid)) - mean) / scale
        bound = np.asarray(estimate_sigma(np.float32(images), per_channel=True), float)
        model = _set_levels(model, np.minimum(model.sigma, bound))
    model = _set_levels(
        model, np.maximum(model.sigma, _RESOLUTION) if sigma is None else sigma / scale
    )
    return CubeNoise(model.rescale(1 / scale, -mean / scale), spectrum, mean, scale)


def measure_adjacent_correlation(images: Cube) -> Float[np.ndarray, "2 bands"]:
    """Each image's correlation between vertically and between horizontally adjacent pixels."""
    images = images - images.mean((0, 1))
    pairs = (images[1:], images[:-1]), (images[:, 1:], images[:, :-1]), (images, images)
    down, across, variance = (np.einsum("ijb,ijb->b", a, b) / a[..., 0].size for a, b in pairs)
    return np.array([down, across], float) / (variance + np.finfo(np.float32).tiny)


def _select_crop(valid: PixelMask) -> tuple[slice, slice]:
    """The window, on a coarse grid, that has the most valid pixels."""
    starts = (
        np.linspace(0, max(n - _CROP_SIDE, 0), 9, dtype=int)[[4, *range(9)]] for n in valid.shape
    )
    tops, lefts = starts
    windows = [np.s_[i : i + _CROP_SIDE, j : j + _CROP_SIDE] for i in tops for j in lefts]
    return max(windows, key=lambda window: np.count_nonzero(valid[window]))


def _fit_signal_dependence(signal: Cube, residual: Cube, levels: Levels) -> NoiseModel:
    """Regress each band's squared residual on its signal, and keep the significant slopes."""
    signal, power = (values.reshape(-1, len(levels)) for values in (signal, residual**2))
    power = power / (power.mean(0) + np.finfo(np.float32).tiny)
    centered = signal - signal.mean(0)
    products, variance = centered * (power - 1), centered.var(0) + 1e-12
    is_significant = products.mean(0) > _MIN_SLOPE_SIGMAS * products.std(0) / len(signal) ** 0.5
    slope = np.where(is_significant, products.mean(0) / variance, 0).astype(float)
    # The variance is linear down to a tenth of its mean, and constant below that.
    depth = np.minimum(-centered.min(0), 0.9 / np.maximum(slope, 1e-12))
    dark_sigma = levels * np.sqrt(1 - slope * depth)
    return NoiseModel(levels, slope * levels**2, signal.mean(0) - depth, dark_sigma)


def _has_correlated_noise(crop: Cube) -> bool:
    """The verdict of the image estimator on the band in the middle of `crop`."""
    from pnpjax.estimation.noise import estimate_noise

    return bool(estimate_noise(crop[..., crop.shape[2] // 2]).correlation > _MIN_CORRELATION)


def _measure_spectrum(residual: Cube) -> Spectrum:
    """The mean DCT power of the residual's bands in coarse bins, relative to its overall mean."""
    rows, columns = (np.float32(build_dct_matrix(length)) for length in residual.shape[:2])
    bands = np.moveaxis(residual / (residual.std((0, 1)) + np.finfo(np.float32).tiny), 2, 0)
    power = np.mean((rows @ bands @ columns.T) ** 2, 0, dtype=float)
    for axis, length in enumerate(power.shape):
        bins = np.array_split(power, min(length // 3, _MAX_SPECTRUM_SIDE), axis)
        power = np.stack([part.mean(axis) for part in bins], axis)
    return np.maximum(power / power.mean(), _MIN_POWER)


def _add_band_correlation(
    model: NoiseModel,
    covariance: np.ndarray,
    pixel_count: float,
    crop: Cube,
    residual: Cube,
    spectrum: Spectrum | None,
) -> NoiseModel:
    """`model` with correlation between bands, if that explains components that look like noise."""

    # Texture can match the noise's correlation either before or after whitening, but rarely both.
    whitening = Whitening(spectrum)
    crops = [crop] if spectrum is None else [crop, np.asarray(whitening.apply(crop))]
    expected = [model.correlation]
    if spectrum is not None:
        white = np.asarray(whitening.apply(residual))
        expected.append(np.median(measure_adjacent_correlation(white)))

    def count_noise_like(axes: np.ndarray) -> int:
        found = [measure_adjacent_correlation(part @ np.float32(axes)).mean(0) for part in crops]
        return int(np.all(abs(np.transpose(found) - expected) < _CORRELATION_TOLERANCE, 1).sum())

    fitted = fit_band_covariance(covariance, model.sigma, pixel_count, count_noise_like)
    if fitted is None:
        return model
    levels = np.sqrt(np.diag(fitted))
    correlation = fitted / np.outer(levels, levels)
    return _replace_fields(_set_levels(model, levels), channel_correlation=correlation)


def _set_levels(model: NoiseModel, levels: Levels) -> NoiseModel:
    """`model` with its variance in each band scaled to these levels."""
    ratio = np.divide(levels, model.sigma, out=np.zeros(len(levels)), where=model.sigma > 0)
    dark_sigma = np.where(ratio > 0, ratio * model.dark_sigma, levels)
    changes = {"gain": ratio**2 * model.gain, "dark_sigma": dark_sigma, "white_sigma": levels}
    return _replace_fields(model, sigma=levels, **changes)


def _replace_fields(model: NoiseModel, **changes: object) -> NoiseModel:
    return NoiseModel(**vars(model) | changes)
