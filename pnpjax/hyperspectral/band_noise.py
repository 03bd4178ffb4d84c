"""The noise level of each band, from what the other bands cannot predict of it.

As in `components`, this is NumPy in double precision.
"""

import math

import numpy as np
from jaxtyping import ArrayLike, Float

from pnpjax.errors import InputError

Spectra = Float[np.ndarray, "pixels bands"]
Levels = Float[np.ndarray, " bands"]

_PIXELS_PER_BAND = 4
_TOLERANCE = 1e-3
_RIDGE = 1e-12  # of a band's variance: about what single precision resolves


def hysime(cube: ArrayLike) -> tuple[Float[np.ndarray, "bands rank"], Levels]:
    """An orthonormal basis of the signal's subspace, and each band's noise level.

    The noise is the residual of regressing each band on all others. An eigenvector of what
    remains is kept if the data's power along it is over twice the noise's. No mean is removed,
    and values are expected to be of order 1. Bioucas-Dias and Nascimento, "Hyperspectral
    subspace identification" (2008).

    Example:
        >>> rng = np.random.default_rng(0)
        >>> cube = rng.random((40, 40, 3)) @ rng.random((3, 30))
        >>> hysime(cube + 0.01 * rng.standard_normal(cube.shape))[0].shape
        (30, 3)
    """
    spectra = _validate_spectra(cube)
    pixels, bands = spectra.shape
    power = spectra.T @ spectra / pixels
    precision = np.linalg.inv(power + 1e-6 / pixels * np.eye(bands))
    to_noise = precision / np.diag(precision)
    variances = np.maximum(np.sum(to_noise * (power @ to_noise), 0), 0)
    to_signal = np.eye(bands) - to_noise
    signal = to_signal.T @ power @ to_signal
    axes = np.linalg.eigh(signal)[1]
    noise = (variances + np.trace(signal) / (1e5 * bands)) @ axes**2
    cost = 2 * noise - np.sum(axes * (power @ axes), 0)
    return axes[:, np.argsort(cost)[: max(1, np.sum(cost < 0))]], np.sqrt(variances)


def band_noise(cube: ArrayLike, *, rounds: int = 30, correlation_area: float = 1.0) -> Levels:
    """The standard deviation of each band's noise, for a cube with many more bands than materials.

    A regression residual, as in `hysime`, also holds the noise that the other bands bring in,
    which in a quiet band is max_rank of it. Its variance is σ² / (1 − h), where h is the band's
    leverage in the whitened signal subspace, and this solves that equation for σ in at max_rank
    `rounds`. For noise that is correlated in space, `correlation_area` is the number of pixels per
    independent sample.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> cube = rng.random((60, 60, 3)) @ rng.random((3, 30))
        >>> round(float(band_noise(cube + 0.05 * rng.standard_normal(cube.shape)).mean()), 2)
        0.05
    """
    spectra = _validate_spectra(cube)
    pixels, bands = spectra.shape
    # With few pixels, interleaved sets of bands keep each regression overdetermined.
    sets = min(math.ceil(_PIXELS_PER_BAND * bands / pixels), bands)
    levels = np.empty(bands)
    for first in range(sets):
        levels[first::sets] = _fit_factor_model(spectra[:, first::sets], rounds, correlation_area)
    return levels


def compute_noise_edge(pixels: float, bands: int, margin: float = 1.05) -> float:
    """A variance that no principal component of unit white noise reaches (Marchenko-Pastur)."""
    return margin * (1 + math.sqrt(bands / pixels)) ** 2


def _fit_factor_model(spectra: Spectra, rounds: int, correlation_area: float) -> Levels:
    pixels, bands = spectra.shape
    centered = spectra - spectra.mean(0)
    covariance = centered.T @ centered / pixels
    deviation = np.sqrt(np.diag(covariance))
    divisor = np.where(deviation > 0, deviation, 1)
    correlation = covariance / np.outer(divisor, divisor) + _RIDGE * np.eye(bands)
    pixels = max(pixels / correlation_area, min(pixels, 2 * bands))
    residual = pixels / max(pixels - bands, 1) / np.diag(np.linalg.inv(correlation))
    variances, max_rank = residual, bands // 2  # more factors than that could explain any noise
    for _ in range(rounds):
        values, axes = np.linalg.eigh(correlation / np.sqrt(np.outer(variances, variances)))
        values, axes = values[bands - max_rank :], axes[:, bands - max_rank :]
        signal = values > compute_noise_edge(pixels, bands)
        leverage = axes[:, signal] ** 2 @ (1 - 1 / values[signal])
        previous, variances = variances, residual * np.maximum(1 - leverage, 1e-3)
        if np.allclose(variances, previous, rtol=_TOLERANCE, atol=0):
            break
    return deviation * np.sqrt(variances)


def _validate_spectra(cube: ArrayLike) -> Spectra:
    values = np.asarray(cube, float)
    if values.ndim not in (2, 3) or values.size == 0:
        raise InputError(f"expected (rows, columns, bands) or (pixels, bands), not {values.shape}")
    if not np.isfinite(values).all():
        raise InputError("the spectra hold NaN or infinite values")
    return values.reshape(-1, values.shape[-1])
