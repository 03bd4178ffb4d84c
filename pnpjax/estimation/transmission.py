"""From a scanner's raw values to line integrals: flat and dark fields, and invalid rays."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from pnpjax._arrays import get_namespace
from pnpjax.errors import InputError
from pnpjax.estimation.sinogram import MAD_TO_SIGMA, Scan, Sinogram, estimate_air

Stack = Float[np.ndarray, "bins _ slices"]

_MIN_GAIN = 0.05  # of the median: a bin with less response is dead
_MIN_TRANSMISSION = 1e-5
_FLATNESS_RATIO = 3.0
_ZINGER_SIGMAS, _MIN_ZINGER = 8.0, 0.05  # the second is a fraction of the peak


class Calibration(NamedTuple):
    """The map from one slice of the input to its line integrals. It takes NumPy or JAX arrays.

    Attributes:
        flat: The counts without an object, or `None` if the input holds line integrals.
        dark: The counts without a beam.
        min_transmission: The value at which (y − dark) / (flat − dark) is clipped from below.
        source_index: For each ray, the flat index of the nearest valid one, if any is invalid.
        offset: The line integral of air, which is subtracted.
    """

    flat: Any = None
    dark: Any = 0.0
    min_transmission: Any = _MIN_TRANSMISSION
    source_index: Int[np.ndarray, "bins views"] | None = None
    offset: Any = 0.0

    def apply(self, y: Any) -> Any:
        """Return the line integrals."""
        xp, dtype = get_namespace(y), y.dtype
        if self.flat is not None:
            y = (y - self.dark) / (self.flat - self.dark)
        if self.source_index is not None:
            y = y.ravel()[self.source_index]
        if self.flat is not None:
            y = -xp.log(xp.maximum(y, self.min_transmission))
        return (y - self.offset).astype(dtype)


class CalibratedSlice(NamedTuple):
    """A slice of the input, the weights of its rays, and its calibration."""

    y: Sinogram
    weights: Sinogram
    calibration: Calibration


def calibrate_slices(
    y: Stack,
    weights: Stack,
    flat: Stack | None,
    dark: Stack | None,
    transmission: bool | None,
    offset: float | None,
) -> tuple[list[CalibratedSlice], Scan]:
    """Calibrate each slice, and return also their mean line integrals. `None` means estimate."""
    has_field, field_shape = flat is not None or dark is not None, (len(y), 1, y.shape[2])
    if transmission is False and has_field:
        raise InputError("flat and dark apply to transmitted counts, but transmission=False")
    if flat is None and transmission is not False:
        is_valid = weights.all(axis=2)
        mean = y.mean(axis=2, dtype=float)
        mean = Calibration(source_index=_find_nearest_valid(is_valid)).apply(mean)
        level = estimate_flat_level(mean) if is_valid.any() else None
        if level is None and (transmission or has_field):
            level = np.nanquantile(mean, 0.99)
        flat = None if level is None else np.full(field_shape, level)
    dark = np.zeros(field_shape) if dark is None else dark
    slices, total = [], np.zeros(y.shape[:2])
    for index in range(y.shape[2]):
        values, rays = y[..., index], weights[..., index]
        fields = None if flat is None else flat[..., index], dark[..., index]
        calibration, is_valid = _estimate_calibration(values, rays > 0, *fields, offset)
        slices.append(CalibratedSlice(values, rays * is_valid, calibration))
        total += calibration.apply(values)
    return slices, Scan.normalize(total, weights.mean(axis=2))


def estimate_flat_level(y: Sinogram) -> float | None:
    """Return the level of air if `y` holds transmitted counts, in which air is the maximum.

    >>> y = np.pad(np.outer(np.hanning(20), np.ones(20)), [(6, 6), (0, 0)])
    >>> estimate_flat_level(500 * np.exp(-y)), estimate_flat_level(y), estimate_flat_level(-y)
    (500.0, None, None)
    """
    bright, dark = estimate_air(-y), estimate_air(y)
    if bright is None or np.quantile(y, 0.01) <= 0.05 * bright.level:
        return None
    is_flatter = dark is None or _FLATNESS_RATIO * bright.rise < dark.rise
    return -bright.level if is_flatter else None


def _estimate_calibration(
    y: Sinogram,
    is_valid: Bool[np.ndarray, "bins views"],
    flat: Float[np.ndarray, "bins 1"] | None,
    dark: Float[np.ndarray, "bins 1"],
    offset: float | None,
) -> tuple[Calibration, Bool[np.ndarray, "bins views"]]:
    """Return the calibration of a slice, and `is_valid` without dead bins and zingers."""
    calibration = Calibration()
    if flat is not None:
        gain = flat - dark
        if not np.median(gain) > 0:
            raise InputError("flat must be brighter than dark; are the two swapped?")
        is_alive = (gain > _MIN_GAIN * np.median(gain)) & (y > dark).any(axis=1, keepdims=True)
        is_valid, gain = is_valid & is_alive, np.where(is_alive, gain, np.median(gain))
        transmission = ((y - dark) / gain)[is_valid & (y > dark)]
        if not transmission.size:
            raise InputError("no count of the sinogram is above dark")
        floor = max(transmission.min() / 2, _MIN_TRANSMISSION)
        calibration = Calibration(dark + gain, dark, floor, _find_nearest_valid(is_valid))
        is_valid = is_valid & ~_find_zingers(calibration.apply(y))
    calibration = calibration._replace(source_index=_find_nearest_valid(is_valid))
    if offset is None:
        lines = calibration.apply(y).astype(float)
        air = estimate_air(lines)
        offset = air.level if air and abs(air.level) > 3 * air.error else 0.0
    return calibration._replace(offset=np.float64(offset)), is_valid


def _find_zingers(y: Sinogram) -> Bool[np.ndarray, "bins views"]:
    """Mark rays far brighter than all eight neighbors, as when a photon hits the sensor itself."""
    from scipy.ndimage import minimum_filter

    neighbors = np.arange(9).reshape(3, 3) != 4
    scatter = MAD_TO_SIGMA * np.median(abs(np.diff(y, 2, axis=0))) / 6**0.5
    threshold = _ZINGER_SIGMAS * scatter + _MIN_ZINGER * np.quantile(abs(y), 0.99)
    return y < minimum_filter(y, footprint=neighbors, mode="mirror") - threshold


def _find_nearest_valid(is_valid: np.ndarray) -> Int[np.ndarray, "bins views"] | None:
    from scipy.ndimage import distance_transform_edt

    if is_valid.all():
        return None
    nearest = distance_transform_edt(~is_valid, return_distances=False, return_indices=True)
    return np.ravel_multi_index(tuple(np.asarray(nearest)), is_valid.shape).astype(np.int32)
