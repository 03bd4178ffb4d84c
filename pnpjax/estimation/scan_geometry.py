"""The angles and the rotation axis of a parallel-beam scan, from its consistency conditions.

An object that every view contains satisfies the moment conditions of Helgason and Ludwig. Any
other still satisfies y(axis + s, θ) = y(axis − s, θ + 180°).
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from pnpjax.errors import InputError
from pnpjax.estimation.sinogram import Angles, Scan, Sinogram

_MIN_VIEWS = 12  # to infer the angles
_MIN_SHIFT = 0.2  # in bins: a smaller distance from the middle bin is within the estimate's error
_MAX_MISFIT_RATIO, _MIN_MISFIT = 0.4, 1e-4
_OTHER_SPANS = (*range(60, 171, 5), *range(190, 351, 5))
_MAX_GAP, _FIT_SPAN = 13.0, 6.0  # degrees: the gap to extrapolate over, and the views to fit
_MIN_ASYMMETRY = 0.1  # of the detector's width, for the detector to count as offset
_MIN_OVERLAP = 6  # bins
_MAX_MISMATCH = 0.3  # of opposite views: 0 if they are equal, and 1 if they are unrelated


class Extension(NamedTuple):
    """The bins to add before and after the detector, and each ray's factor in a back-projection."""

    padding: tuple[int, ...]
    taper: Float[np.ndarray, "bins #views"]
    field_of_view: int
    is_truncated: bool


class _Match(NamedTuple):
    axis: float
    mismatch: float


def estimate_geometry(
    scan: Scan, angles: Angles | None, axis: float | None
) -> tuple[Angles, float, int]:
    """Return the angles and the axis, estimated where `None`, and the field of view in bins."""
    if angles is None or len(angles) == len(scan.y):
        _check_orientation(scan)
    angles = estimate_angles(scan) if angles is None else angles
    axis = float(estimate_axis(scan, angles) if axis is None else axis)
    return angles, axis, plan_extension(scan, angles, axis, 0.0).field_of_view


def _check_orientation(scan: Scan) -> None:
    """Raise `InputError` if the rows of the sinogram, and not its columns, have equal sums."""
    columns, rows = (s.std() / (abs(s).max() or 1) for s in (scan.y.sum(0), scan.y.sum(1)))
    has_air = abs(scan.y[:, [0, -1]]).mean() < abs(scan.y[[0, -1]]).mean()
    if rows < _MAX_MISFIT_RATIO * columns and has_air:
        raise InputError(
            "the sinogram seems to have a row for each angle, and not a column; transpose it, or "
            "use --angles-first"
        )


def estimate_angles(scan: Scan) -> Angles:
    """Return even steps over 180°, or over 360° if the views fit those far better."""
    count = scan.y.shape[1]
    usual = [np.linspace(0, end, count, closed) for end in (180, 360) for closed in (False, True)]
    if count < _MIN_VIEWS:
        return usual[0]
    if not _has_moments(scan) or _bound_centroid_bias(scan.y) > _MIN_SHIFT:
        matches = [_match_opposite_views(scan.y, angles) for angles in usual]
        best = min((2, 3), key=lambda index: matches[index].mismatch)
        if matches[best].mismatch < min(matches[0].mismatch, _MAX_MISMATCH):
            return usual[best]
        if not _has_moments(scan) or matches[0].mismatch < _MAX_MISMATCH / 10:
            return usual[0]
    moments = _compute_moments(scan.y)
    misfits = [_compute_misfit(moments, angles) for angles in usual]
    others = {end: _compute_misfit(moments, np.linspace(0, end, count)) for end in _OTHER_SPANS}
    if min(others.values()) < _MAX_MISFIT_RATIO * min(misfits):
        raise InputError(
            f"the views seem to span about {min(others, key=others.__getitem__)}°, and not 180° "
            "or 360°; pass angles"
        )
    return usual[int(np.argmin(misfits)) if min(misfits) < _MAX_MISFIT_RATIO * misfits[0] else 0]


def estimate_axis(scan: Scan, angles: Angles) -> float:
    """Return the bin of the rotation axis, or raise `InputError` if the data do not determine it.

    The views' centroids circle the axis, unless the object is truncated. Then the axis is where
    opposite views mirror each other.
    """
    middle, harmonics = len(scan.y) // 2, _make_harmonics(angles, (0, 1))
    if not np.ptp(scan.y):
        return middle  # every axis gives the same image
    has_centroids = _has_moments(scan) and np.linalg.matrix_rank(harmonics) == 3
    if not has_centroids or _bound_centroid_bias(scan.y) > _MIN_SHIFT:
        match = _match_opposite_views(scan.y, angles)
        if match.mismatch < _MAX_MISMATCH:
            return match.axis if abs(match.axis - middle) > _MIN_SHIFT else middle
    if not has_centroids:
        raise InputError(
            "cannot estimate the rotation axis: the views' centroids do not determine it, as when "
            "the object is truncated, and no two views 180° apart match; check the angles, or pass "
            f"axis (the middle detector is {middle})"
        )
    centroids = np.arange(len(scan.y)) @ scan.y / scan.y.sum(axis=0)
    inverse = np.linalg.pinv(harmonics)
    residual = centroids - harmonics @ (inverse @ centroids)
    error = np.linalg.norm(residual) * np.linalg.norm(inverse[0]) / max(len(angles) - 3, 1) ** 0.5
    axis = float(inverse[0] @ centroids)
    return axis if abs(axis - middle) > max(3 * error, _MIN_SHIFT) else middle


def plan_extension(scan: Scan, angles: Angles, axis: float, noise: float) -> Extension:
    """Plan a detector that is symmetric about `axis` and holds the whole object.

    A truncated end is extended by a ramp to zero. In a full turn, the rays that an offset detector
    measures once are instead weighted double, with a smooth transition (Wang, "X-ray micro-CT with
    a displaced detector array", 2002).
    """
    count, shift = len(scan.y), axis - len(scan.y) // 2
    short_end, asymmetry = int(shift > 0), 2 * int(abs(shift))
    is_truncated, padding = scan.find_truncated_ends(noise), np.zeros(2, int)
    padding[short_end], ramps = asymmetry, is_truncated * (count // 4)
    is_offset = bool(is_truncated[short_end] and asymmetry > _MIN_ASYMMETRY * count)
    is_half_acquisition = is_offset and compute_missing_wedge(angles, 360) < _MAX_GAP
    ramps[short_end] *= not is_half_acquisition
    padding += max((ramps - padding).max(), 0)
    bins, lengths = np.arange(-padding[0], count + padding[1])[:, None], ramps[:, None]
    if ramps.any() and not is_half_acquisition:
        # All views have the same total, so the one that is closest to complete limits the others.
        totals, added = abs(scan.y.sum(axis=0)), ramps @ abs(scan.y[[0, -1]]) / 2 + 1e-12
        total = max((totals + 2 * added).min(), totals.max())
        lengths = lengths * np.minimum((total - totals) / added, 1)
    taper = np.minimum(1 + bins / (lengths[0] + 1), 1 + (count - 1 - bins) / (lengths[1] + 1))
    taper = taper.clip(0, 1)
    if is_half_acquisition:
        overlap = min(axis, count - 1 - axis) + 0.5
        width, distances = min(overlap, count / 4), (bins - axis) * np.sign(-shift)
        progress = np.clip((abs(distances) - overlap) / width + 1, 0, 1)
        taper *= 1 + np.sign(distances) * np.sin(np.pi / 2 * progress) ** 2
    field_of_view = count + asymmetry * is_offset
    return Extension(tuple(padding.tolist()), taper, field_of_view, bool(is_truncated.any()))


def compute_missing_wedge(angles: Angles, period: float = 180.0) -> float:
    """Return how much wider the widest gap between views is than the next, in degrees.

    >>> [compute_missing_wedge(np.arange(0.0, end, 10)) for end in (180, 140)]
    [0.0, 40.0]
    """
    ordered = np.sort(angles % period)
    return float(np.ptp(np.sort(np.diff(ordered, append=ordered[0] + period))[-2:]))


def _has_moments(scan: Scan) -> bool:
    totals = scan.y.sum(axis=0)
    return bool(abs(np.sign(totals).sum()) == len(totals) and not scan.find_truncated_ends().any())


def _bound_centroid_bias(y: Sinogram) -> float:
    """Return the centroid's shift in bins from the mass past each end, extrapolated linearly."""
    profile = abs(y.mean(axis=1))
    ends, slopes = profile[[0, -1]], (profile[[2, -3]] - profile[[0, -1]]) / 2
    lengths = ends / np.maximum(slopes, 4 * ends / len(y) + 1e-12)
    return float(np.max(ends * lengths) * len(y) / (4 * profile.sum()))


def _match_opposite_views(y: Sinogram, angles: Angles) -> _Match:
    """Find the axis about which opposite views are mirror images, over all overlaps."""
    from scipy.ndimage import gaussian_filter1d
    from scipy.signal import fftconvolve

    pairs = _pair_opposite_views(y, angles)
    if pairs is None:
        return _Match(math.nan, math.inf)
    a, b = (gaussian_filter1d(views - y.mean(), 1.0, axis=0, mode="nearest") for views in pairs)
    # Index k of a convolution sums over the bins s and k − s, which mirror about k / 2.
    ones = np.ones(len(y))
    overlap = np.convolve(ones, ones)
    mean, power = (np.convolve(v.mean(axis=1), ones) / overlap for v in (a + b, a**2 + b**2))
    squared_error = power - 2 * fftconvolve(a, b, axes=0).mean(axis=1) / overlap
    floor = 1e-6 * y.var() + 1e-30
    mismatch = (squared_error.clip(0) + floor) / ((power - mean**2 / 2).clip(0) + floor)
    # A log-likelihood ratio: a few bins can match by chance, unless they do in many views.
    evidence = np.minimum(overlap * a.shape[1], len(y)) ** 0.5 * -np.log(mismatch)
    index = int(np.argmax(np.where(overlap >= _MIN_OVERLAP, evidence, -np.inf)))
    for _ in range(len(y) // 8 + 1):  # descend to the nearest minimum of the error
        index += int(np.argmin(squared_error[index - 1 : index + 2])) - 1
        if overlap[index] < _MIN_OVERLAP:
            return _Match(math.nan, math.inf)
    before, at, after = squared_error[index - 1 : index + 2]
    shift = np.clip((before - after) / (2 * (before - 2 * at + after) + 1e-30), -1, 1)
    return _Match(float(index + shift) / 2, float(mismatch[index]))


def _pair_opposite_views(y: Sinogram, angles: Angles) -> tuple[Sinogram, Sinogram] | None:
    """Return views at θ and at θ + 180°: interpolated, or extrapolated past the last view."""
    order = np.argsort(angles % 360)
    gaps = np.diff(angles[order] % 360, append=angles[order[0]] % 360 + 360)
    order = np.roll(order, -1 - int(gaps.argmax()))
    y, angles = y[:, order], (angles[order] - angles[order[0]]) % 360
    is_paired = angles + 180 <= angles[-1] + 1e-6
    if is_paired.any():
        position = np.interp(angles[is_paired] + 180, angles, np.arange(len(angles)))
        lower, fraction = position.astype(int), position % 1
        upper = np.minimum(lower + 1, len(angles) - 1)
        return y[:, is_paired], y[:, lower] * (1 - fraction) + y[:, upper] * fraction
    gap = 180 - angles[-1]
    if gap > _MAX_GAP:
        return None

    def extrapolate_edges(distances: Angles) -> Sinogram:
        is_near = distances <= max(distances.min() + _FIT_SPAN, np.unique(distances)[1])
        return np.polyfit(distances[is_near], y[:, is_near].T, 1)[1][:, None]

    return extrapolate_edges(angles + gap / 2), extrapolate_edges(180 - gap / 2 - angles)


def _compute_misfit(moments: Float[np.ndarray, "3 views"], angles: Angles) -> float:
    """A view's k-th moment has only the harmonics k, k − 2, ... in the angle."""
    misfit = _MIN_MISFIT**2
    for values, orders in zip(moments, [(0, 1), (0, 2), (1, 3)], strict=True):  # 0 for the axis
        harmonics = _make_harmonics(angles, orders)
        misfit += np.mean((values - harmonics @ np.linalg.lstsq(harmonics, values)[0]) ** 2)
    return math.sqrt(misfit)


def _compute_moments(y: Sinogram) -> Float[np.ndarray, "3 views"]:
    """Return each view's centroid and its second and third central moments, in half detectors."""
    density, positions = y / y.sum(axis=0), np.linspace(-1, 1, len(y))
    centroids = positions @ density
    offsets = positions[:, None] - centroids
    return np.stack([centroids, *(np.sum(offsets**power * density, axis=0) for power in (2, 3))])


def _make_harmonics(angles: Angles, orders: tuple[int, ...]) -> Float[np.ndarray, "views k"]:
    phases = np.outer(np.deg2rad(angles), orders)
    return np.hstack([np.cos(phases), np.sin(phases[:, np.flatnonzero(orders)])])
