"""A sinogram's noise, air level, sign and truncation, estimated from its values."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

Sinogram = Float[np.ndarray, "bins views"]
Angles = Float[np.ndarray, " views"]
Samples = Float[np.ndarray, " n"]

MAD_TO_SIGMA = 1.4826

_NEGLIGIBLE_LEVEL, _TRUNCATION_LEVEL = 0.02, 0.15  # fractions of the peak
_MAX_OUTLIER_FRACTION = 0.002
# Distant views are unrelated, and sharp edges survive differences within one view.
_STENCILS = np.array([[1, -4, 6, -4, 1]]).T, np.outer([1, -2, 1], [1, -2, 1])
_MAX_GROUPS, _GROUP_SIZE = 12, 300
_MIN_NOISE_RATIO = 1.5  # between groups of rays, for weights to be estimated
_MIN_AIR_FRACTION = 0.15  # of the detector's two ends over all views
_MAX_AIR_RISE = 0.02  # over an end of the detector, as a fraction of the contrast


class Scan(NamedTuple):
    """One slice with a peak of 1, and the weights of its rays with a median of 1."""

    y: Sinogram
    weights: Sinogram

    @classmethod
    def normalize(cls, y: Sinogram, weights: Sinogram) -> Self:
        """Build a scan from arrays in any units."""
        peak = float(abs(y).max()) or 1.0
        return cls(y.astype(float) / peak, weights / np.median(weights[weights > 0]).item())

    def find_truncated_ends(self, noise: float = 0.0) -> Bool[np.ndarray, " 2"]:
        """Return whether the object extends well past the first bin, and past the last."""
        ends = np.sort(abs(self.y[[0, -1]]), axis=1)
        # An off-center object leaves the detector in only some views.
        largest = ends[:, -max(ends.shape[1] // 8, 1) :].mean(axis=1)
        return (ends.mean(axis=1) > noise + _TRUNCATION_LEVEL) | (
            largest > 2 * (noise + _TRUNCATION_LEVEL)
        )

    def is_within_square(self, side: int, angles: Angles, axis: float, noise: float) -> bool:
        """Return whether the rays that miss a square of `side` about `axis` are zero."""
        radians = np.deg2rad(angles)
        extent = (side / 2 + 1) * (abs(np.cos(radians)) + abs(np.sin(radians)))
        outside = self.y[abs(np.arange(len(self.y)) - axis)[:, None] > extent]
        is_nonzero = abs(outside) > 4 * noise + _NEGLIGIBLE_LEVEL / 4
        return bool(outside.size and is_nonzero.mean() < _MAX_OUTLIER_FRACTION)

    def is_signed(self, noise: float) -> bool:
        """Return whether some rays are more negative than `noise` explains."""
        from scipy.ndimage import uniform_filter

        is_negative = uniform_filter(self.y, 5) < -2 * noise - _NEGLIGIBLE_LEVEL
        return bool(is_negative.mean() > _MAX_OUTLIER_FRACTION)


class Air(NamedTuple):
    """The value of the rays that miss the object, its standard error, and their flatness."""

    level: float
    error: float
    rise: float


def estimate_air(y: Sinogram) -> Air | None:
    """Find a plateau at the detector's ends that is also the minimum of `y`, if there is one.

    >>> y = np.pad(np.full((8, 20), 3.0), [(6, 6), (0, 0)]) + 0.5
    >>> estimate_air(y).level, estimate_air(-y)
    (0.5, None)
    """
    from scipy.ndimage import uniform_filter

    width = max(len(y) // 32, 3)
    ends = np.hstack([y[:width], y[: -width - 1 : -1]])
    # Second differences along the detector include stripes, which no number of views averages out.
    scatter = MAD_TO_SIGMA * np.median(abs(np.diff(y, 2, axis=0))) / 6**0.5
    stripes = MAD_TO_SIGMA * np.median(abs(np.diff(y.mean(axis=1), 2))) / 6**0.5
    low, high = np.quantile(uniform_filter(y, 3), [0.01, 0.99])
    means, contrast = ends.mean(axis=0), high - low
    tolerance = 3 * scatter / width**0.5 + 0.005 * contrast
    level = np.quantile(means, _MIN_AIR_FRACTION / 2)
    for _ in range(3):
        level = np.median(means[abs(means - level) <= max(tolerance, abs(means - level).min())])
    is_air = abs(means - level) <= tolerance
    if is_air.mean() < _MIN_AIR_FRACTION or level > low + 2 * tolerance + 0.15 * contrast:
        return None
    error = np.hypot(stripes, scatter / is_air.sum() ** 0.5) / width**0.5
    rise = width * np.polyfit(np.arange(width), ends[:, is_air].mean(axis=1), 1)[0]
    if rise > _MAX_AIR_RISE * contrast + 10 * error:  # a slope's error is √12 times a mean's
        return None
    return Air(float(level), float(error), float(abs(rise) + means[is_air].std()))


def estimate_ray_noise(scan: Scan, angles: Angles) -> tuple[Scan, float]:
    """Return the scan and the noise of a ray of weight 1, from differences that cancel smooth data.

    Rays are grouped by value, and reweighted if the groups' noise differs, as in X-ray scans.
    """
    from scipy.ndimage import uniform_filter1d

    smooth, order = uniform_filter1d(scan.y, 5, axis=0), np.argsort(angles, kind="stable")
    arrays = [array[:, order] for array in (*scan, smooth)]
    samples = [_compute_responses(stencil, *arrays) for stencil in _STENCILS]
    samples = [pair for pair in samples if pair[0].size]
    if not samples:
        return scan, 0.0
    responses, values = min(samples, key=lambda pair: np.median(pair[0]))
    groups = np.array_split(np.argsort(values), min(len(values) // _GROUP_SIZE + 1, _MAX_GROUPS))
    centers, levels = (np.array([np.median(a[g]) for g in groups]) for a in (values, responses))
    if levels.max() < _MIN_NOISE_RATIO * levels.min():
        return scan, float(np.median(responses))
    precisions = scan.weights / np.interp(smooth, centers, levels) ** 2
    return Scan.normalize(scan.y, precisions), float(np.median(precisions[precisions > 0]) ** -0.5)


def _compute_responses(
    stencil: np.ndarray, y: Sinogram, weights: Sinogram, smooth: Sinogram
) -> tuple[Samples, Samples]:
    """Return magnitudes whose median is the noise level, and the sinogram's value at each."""
    from scipy.ndimage import correlate

    with np.errstate(divide="ignore"):
        variances = correlate(1 / weights, stencil**2, mode="constant", cval=np.inf)
    response = abs(correlate(y, stencil))
    is_used = (response > 1e-12) & np.isfinite(variances)  # air may have been set to a constant
    return MAD_TO_SIGMA * response[is_used] / np.sqrt(variances[is_used]), smooth[is_used]
