"""Prediction of the missing values of a spectrum from its other bands."""

import numpy as np

from pnpjax.tiling.windowed import Grid, gather_pixels, mapped, strips


def impute_gaps(cube: Grid, valid: np.ndarray, bands: np.ndarray, has_gaps: np.ndarray) -> Grid:
    """A copy with each gap at its Gaussian conditional mean, which makes no pixel look rarer."""
    indices = np.flatnonzero(valid)
    sample = gather_pixels(cube, indices[:: 1 + len(indices) // 20_000])[:, bands].astype(float)
    known = np.isfinite(sample)
    counts = np.maximum(known.sum(0), 1)
    mean = sample.sum(0, where=known) / counts
    scale = np.sqrt(np.sum((sample - mean) ** 2, 0, where=known) / counts)
    scale[scale == 0] = 1
    sample = (sample - mean) / scale

    def estimate_precision(spectra: np.ndarray) -> np.ndarray:
        return np.linalg.inv(spectra.T @ spectra / len(spectra) + 1e-8 * np.eye(len(mean)))

    precision = estimate_precision(np.where(known, sample, 0))
    for _ in range(3):
        precision = estimate_precision(_compute_conditional_mean(sample, precision))

    def fill_window(window: np.ndarray, has_gaps: np.ndarray) -> np.ndarray:
        window = window.copy()
        for rows in strips(window):
            block = window[rows][has_gaps[rows]]
            standard = (block[:, bands] - mean) / scale
            block[:, bands] = mean + scale * _compute_conditional_mean(standard, precision)
            window[rows][has_gaps[rows]] = block
        return window

    return mapped(fill_window, cube, has_gaps)


def _compute_conditional_mean(spectra: np.ndarray, precision: np.ndarray) -> np.ndarray:
    missing = ~np.isfinite(spectra)
    spectra, counts = np.where(missing, 0, spectra), missing.sum(1)
    gradient = spectra @ precision
    for count in np.unique(counts[counts > 0]):
        pixels = np.flatnonzero(counts == count)[:, None]
        gaps = np.nonzero(missing[pixels[:, 0]])[1].reshape(-1, count)
        systems = precision[gaps[:, :, None], gaps[:, None, :]]
        spectra[pixels, gaps] = -np.linalg.solve(systems, gradient[pixels, gaps][..., None])[..., 0]
    return spectra
