"""Impulses and stripes: values that the rest of their spectrum contradicts."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from pnpjax.hyperspectral.band_noise import Levels, Spectra, band_noise
from pnpjax.hyperspectral.repair.spikes import filter_separable_median
from pnpjax.hyperspectral.scene import Cube, PixelMask
from pnpjax.hyperspectral.subspace import Subspace, find_subspace

Flags = Bool[np.ndarray, "rows columns bands"]

_FACTORS = (4, 6, 8, 10, 12, 12)  # in each round: an early fit with many would absorb outliers
_MAX_STUCK_FRACTION = 0.75  # of a spectrum: past that, nothing is left to predict from
_STRIPE_LIMIT = 4.0
_MIN_STUCK_FRACTION = 0.002  # of all values
_NEIGHBOR_COUNT = 15  # 10, and a margin for the many shapes of a group
_MAX_GROWTH = 0.5
_CHANCE_CLUSTER_FRACTION = 2e-3
_MEDIAN_TO_SIGMA = 1.4826


class Repair(NamedTuple):
    """A cube without its stripes and outliers, where the outliers were, and the stripes' count."""

    cube: Cube
    replaced: Flags
    stripes: int


def repair_outliers(
    cube: Cube,
    valid: PixelMask | None = None,
    dead: Flags | None = None,
    suspect: Bool[np.ndarray, " bands"] | bool = True,
) -> Repair:
    """Subtract stripes, and replace outliers by what the rest of their spectrum predicts.

    It starts from the values that differ from their neighbors in space. Then it alternates
    between fitting a factor model to the repaired spectra, and testing each value against its
    prediction from the trusted others. Impulses fall independently, so two things are kept as
    signal: a pixel that fails in far more bands than the scene's rate of outliers explains, and a
    connected group of failures that is too large for that rate.

    Args:
        cube: Finite values, in at least 16 bands.
        valid: The pixels to test, by default all.
        dead: Values known to be wrong, which hold an interpolation.
        suspect: The bands that may be changed, by default all.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> cube = rng.random((30, 30, 2)) @ rng.random((2, 20)) + rng.normal(0, 0.01, (30, 30, 20))
        >>> cube[4, 5, 6] = 9
        >>> bool(repair_outliers(cube).cube[4, 5, 6] < 2)
        True
    """
    valid = np.ones(cube.shape[:2], bool) if valid is None else valid
    dead = np.zeros(cube.shape, bool) if dead is None else dead
    center = cube[valid].mean(0)
    scale = _replace_zeros(cube[valid].std(0, dtype=float)).astype(cube.dtype)
    data = ((cube - center) / scale).astype(np.float32)
    predicted = np.array(filter_separable_median(data))
    sample = _choose_subsample(valid)
    flagged = abs(data - predicted) > 3 * _estimate_mad_sigma((data - predicted)[valid][sample])
    stripes, count, deviation = np.zeros_like(data), 0, np.ones_like(data)
    span = np.ptp(data[valid], axis=0)
    for index, factors in enumerate(_FACTORS):
        flagged = (flagged & suspect) | dead
        if index == 2:
            dead = dead | (_find_stuck_values(cube, flagged & ~dead & valid[..., None]) & suspect)
            flagged |= dead
        level, trusted = (data - stripes)[valid], ~flagged[valid]
        filled = np.where(trusted, level, predicted[valid])
        # An imputed value has no noise, so a band seems less noisy than it is.
        noise = _replace_zeros(band_noise(filled, rounds=3)) / np.sqrt(
            np.maximum(trusted.mean(0), 0.1)
        )
        model = find_subspace(filled, noise)
        predicted[valid], deviation[valid] = _predict_values(level, trusted, model, factors)
        residual = (data - predicted) * valid[..., None]
        excess = np.maximum(
            _estimate_mad_sigma(((residual - stripes) / deviation)[valid][sample]), 1
        )
        noise = excess * _compute_median(deviation[valid][sample], 0)
        if index > 0:
            stripes, count = _estimate_stripes(np.where(dead, stripes, residual) * suspect, noise)
        # The limit at which an outlier, uniform over the band's span, is likelier than noise.
        rate = np.clip(np.mean((flagged & ~dead)[valid], 0), 1e-5, 0.3)
        limit = np.sqrt(2 * np.log(np.maximum((1 / rate - 1) * span / (2.5 * noise), 50)))
        flagged = abs(residual - stripes) > (limit * excess).astype(np.float32) * deviation
    flagged &= ~dead
    flagged &= suspect & ~_find_clusters(flagged, valid)
    counts = flagged.sum(2)
    typical = counts[valid].mean()
    flagged[counts > typical + 5 * typical**0.5 + 3] = False
    flagged = (flagged | dead) & (valid & (dead.mean(2) < _MAX_STUCK_FRACTION))[..., None]
    repaired = np.where(flagged, predicted * scale + center, cube - stripes * scale)
    return Repair(repaired, flagged, count)


def _find_clusters(flagged: Flags, valid: PixelMask) -> Flags:
    """The outliers in connected groups that are too large to arise from independent impulses."""
    from scipy import ndimage

    adjacency = np.zeros((3, 3, 3), bool)
    adjacency[..., 1] = adjacency[1, 1] = True
    # Each further member makes a chance group rarer by about this factor, in the worst band.
    rates = flagged[valid].mean(0)
    growth = _NEIGHBOR_COUNT * max(np.quantile(rates, 0.9), 1e-4)
    if growth > _MAX_GROWTH:
        return np.zeros_like(flagged)
    labels = ndimage.label(flagged, adjacency)[0]  # pyright: ignore[reportIndexIssue]
    min_size = round(1 + np.log(_CHANCE_CLUSTER_FRACTION) / np.log(growth))
    return flagged & (np.bincount(labels.ravel()) >= min_size)[labels]


def _find_stuck_values(cube: Cube, flagged: Flags) -> Flags:
    """The values, such as zero or saturation, that a large fraction of many outliers hold."""
    values, counts = np.unique(cube[flagged], return_counts=True)
    return np.isin(cube, values[counts > max(0.1 * counts.sum(), _MIN_STUCK_FRACTION * cube.size)])


def _predict_values(
    spectra: Spectra, trusted: np.ndarray, model: Subspace, factors: int
) -> tuple[Spectra, Spectra]:
    """The mean and the deviation of each value, given the other trusted values of its pixel."""
    rank = min(model.rank(), factors, len(model.axes) // 3)
    axes, white = model.axes[:, :rank].astype(float), model.whiten(spectra)
    pairs = (axes[:, :, None] * axes[:, None, :]).reshape(len(axes), -1)
    prior = np.diag(1 / np.maximum(model.variances[:rank] - 1, 0.01))
    covariance = np.linalg.inv((trusted @ pairs).reshape(-1, rank, rank) + prior)
    coefficients = np.einsum("pij,pj->pi", covariance, (trusted * white) @ axes)
    residual = white - (coefficients @ axes.T).astype(np.float32)
    leverage = (covariance.reshape(len(white), -1) @ pairs.T).astype(np.float32)
    own = np.maximum(1 - trusted * leverage, 1e-4)  # the leave-one-out correction
    variance = np.where(trusted, 1 / own, 1 + leverage)
    return model.restore(white - residual / own), np.sqrt(variance) * model.sigma.astype(np.float32)


def _estimate_stripes(residual: Cube, noise: Levels) -> tuple[Cube, int]:
    """The offsets of the columns and rows that stand out from the others, and their number."""
    offsets, count = np.zeros_like(residual), 0
    for axis in (0, 1):
        medians = _compute_median(residual - offsets, axis)
        typical = np.maximum(
            1.25 * noise / np.sqrt(residual.shape[axis]), _estimate_mad_sigma(medians, 0)
        )
        is_stripe = abs(medians) > _STRIPE_LIMIT * typical
        offsets += np.expand_dims(is_stripe * medians, axis)
        count += int(is_stripe.sum())
    return offsets, count


def _compute_median(values: np.ndarray, axis: int) -> np.ndarray:
    """Sorting is vectorised, which makes it several times faster than `np.median`."""
    return np.sort(values, axis).take(values.shape[axis] // 2, axis)


def _choose_subsample(valid: PixelMask) -> slice:
    return slice(None, None, 1 + valid.sum() // 3000)


def _estimate_mad_sigma(values: Spectra, otherwise: float = 1) -> Levels:
    """A standard deviation that ignores outliers."""
    excess = _MEDIAN_TO_SIGMA * _compute_median(abs(values - _compute_median(values, 0)), 0)
    return np.where(excess > 0, excess, otherwise)


def _replace_zeros(levels: Levels) -> Levels:
    return np.where(levels > 0, levels, 1)
