"""Stripes in a sinogram: a bias of each detector bin, which reconstructs as rings."""

from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float

from pnpjax.estimation.sinogram import MAD_TO_SIGMA, Sinogram

Profile = Float[np.ndarray, " bins"]

_MIN_VIEWS = 12
_MIN_SIGNIFICANCE = 2.0  # of the stripes, over the standard error of a bin's mean
_MIN_LEVEL = 1e-3  # of the sinogram's peak
_SPIKE_SIGMAS = 6.0
_CURVATURE = 0.3  # the typical second difference of the true profile, over the stripes' level
_REWEIGHTINGS = 20


class Stripes(NamedTuple):
    """The biases of isolated defective bins and those of all bins, each (bins, 1).

    `level` is the standard deviation of the second kind.
    """

    spikes: Any
    biases: Any
    level: Any

    @classmethod
    def make_zero(cls, bin_count: int) -> Self:
        """Return the stripes of a perfect detector."""
        return cls(np.zeros((bin_count, 1)), np.zeros((bin_count, 1)), 0.0)

    def subtract(self, y: Any) -> Any:
        """Return the sinogram without both kinds of bias."""
        return y - self.spikes - self.biases


def estimate_stripes(y: Sinogram, axis: float) -> Stripes:
    """Estimate each bin's bias. It is zero unless significant.

    The mean over views is a piecewise smooth profile plus the biases. A robust trend filter
    separates the two, and keeps the edges of an object that is centered on `axis`.

    >>> y = np.outer(np.hanning(40), np.ones(20))
    >>> y[7] += 0.5
    >>> int(estimate_stripes(y, 19.5).spikes.argmax())
    7
    """
    stripes = Stripes.make_zero(len(y))
    if y.shape[1] < _MIN_VIEWS:
        return stripes
    stripes = stripes._replace(spikes=_estimate_spikes(y, axis)[:, None])
    y = stripes.subtract(y)
    differences = np.diff(y, 4, axis=0) / 70**0.5
    errors = differences.std(axis=1) / y.shape[1] ** 0.5
    level = MAD_TO_SIGMA * np.median(abs(differences.mean(axis=1)))
    if level <= max(_MIN_SIGNIFICANCE * np.median(errors), _MIN_LEVEL * abs(y).max()):
        return stripes
    profile = y.mean(axis=1)
    return Stripes(stripes.spikes, (profile - _filter_trend(profile, level))[:, None], level)


def _estimate_spikes(y: Sinogram, axis: float) -> Profile:
    """Return the bias of isolated defective bins, and zero at the others."""
    from scipy.ndimage import maximum_filter1d, median_filter

    residual = y - median_filter(y, (5, 1), mode="nearest")
    spikes = np.median(residual, axis=1)
    scatter = MAD_TO_SIGMA * np.median(abs(np.diff(y.mean(axis=1), 2))) / 6**0.5
    spread = np.median(abs(residual - spikes[:, None]), axis=1)
    # A wire on the axis or a centered tube also leaves spikes, but symmetric ones.
    mirrored = np.interp(
        2 * axis - np.arange(len(y)), np.arange(len(y)), maximum_filter1d(abs(spikes), 3), 0, 0
    )
    threshold = _SPIKE_SIGMAS * scatter + _MIN_LEVEL * abs(y).max()
    return np.where(abs(spikes) > np.maximum(threshold + spread, 4 * mirrored), spikes, 0)


def _filter_trend(profile: Profile, noise: float) -> Profile:
    """Fit `profile` with heavy-tailed second differences, by reweighted least squares."""
    from scipy.linalg import solveh_banded
    from scipy.ndimage import gaussian_filter1d

    scale, trend = _CURVATURE * noise, gaussian_filter1d(profile, 0.8)
    for _ in range(_REWEIGHTINGS):
        weights = noise**2 / (scale**2 + np.diff(trend, 2) ** 2 / 2)
        bands = np.zeros((3, len(profile)))
        bands[0] = 1 + np.convolve(weights, [1, 4, 1])
        bands[1, :-1], bands[2, :-2] = np.convolve(weights, [-2, -2]), weights
        trend = solveh_banded(bands, profile, lower=True)
    return trend
