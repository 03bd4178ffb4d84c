"""Parallel-beam tomography in one call."""

import math

import numpy as np
from jaxtyping import ArrayLike

from pnpjax.errors import InputError
from pnpjax.estimation.scan_geometry import estimate_geometry
from pnpjax.estimation.transmission import calibrate_slices
from pnpjax.restoration import Method, PreparedJob, Report, define_job, methods
from pnpjax.restoration.ray_solve import RaySolve
from pnpjax.restoration.slices import Slices
from pnpjax.restoration.tomography import TomographyProblem
from pnpjax.tasks.inputs import (
    as_real_array,
    require_finite,
    require_result_size,
    validate_nonnegative,
)

MIN_BINS, MAX_BINS, MAX_VIEWS = 8, 4096, 8192

_CLASSICAL = "fbp", "tv", "qggmrf"
METHODS = tuple(dict.fromkeys(["auto", *_CLASSICAL, *methods.METHODS]))


@define_job
def reconstruct_tomography(
    y: ArrayLike,
    angles: ArrayLike | None = None,
    *,
    size: int | None = None,
    axis: float | None = None,
    flat: ArrayLike | None = None,
    dark: ArrayLike | None = None,
    transmission: bool | None = None,
    offset: float | None = None,
    rings: bool = True,
    weights: ArrayLike | None = None,
    sigma: float | None = None,
    method: Method = "auto",
) -> PreparedJob:
    """Estimate x from its line integrals y = Ax + noise, laid out as by scikit-image's `radon`.

    A pixel is as wide as a detector bin, and x is in the units of `y` per pixel. It is kept from
    being negative, unless `y` clearly is.

    Args:
        y: The sinogram, (detectors, views) or (detectors, views, slices).
        angles: The angle of each view, in degrees. By default they are even steps over half a
            turn, or over a whole one if the data show that.
        size: The side of the result, about the axis. By default it is the number of detectors,
            or the diameter that an offset detector covers.
        axis: The detector index of the rotation axis. By default it is estimated; if the data
            do not determine it, that is an error.
        flat: The counts without an object: a number, (detectors,), or like `y` with any number of
            frames in place of the views. `y` then holds transmitted counts.
        dark: The counts without a beam, in the same form.
        transmission: Whether `y` holds transmitted counts. By default it does if `flat` or `dark`
            is given, or if air is its maximum. Without `flat`, the level of air stands in for it.
        offset: The line integral of air, instead of the estimate.
        rings: Whether to estimate and remove a bias of each detector.
        weights: The inverse variance of each ray, at any scale. Rays of zero weight may be NaN.
            Noise that grows with a ray's value is found without them.
        sigma: The noise level of a ray of median weight, instead of the estimate.
        method: `"auto"`, `"fbp"`, `"tv"`, `"qggmrf"`, or a denoiser as for `denoise`.

    Example:
        >>> import pnpjax as pj
        >>> A = pj.operators.Radon(np.arange(0, 180, 6), (24, 24), detectors=24)
        >>> y = A(np.pad(np.full((8, 8), 5), 8))
        >>> round(float(pj.reconstruct("tomography", y, method="fbp")[12, 12]))
        5
    """
    sigma = None if sigma is None else validate_nonnegative(sigma, "sigma")
    y, layout = as_real_array(y, "sinogram"), Slices()
    _check_geometry(y.shape, size, axis, offset)
    weights = _validate_weights(weights, y.shape)
    require_finite(np.where(weights > 0, y, 0), "sinogram")
    degrees = None if angles is None else _validate_angles(angles, y.shape)
    fields = _validate_field(flat, "flat", y.shape), _validate_field(dark, "dark", y.shape)
    name = methods.get_method_name(method, METHODS)
    name, prior = (name, name) if name in _CLASSICAL else methods.resolve_denoiser(method)

    slices, mean = calibrate_slices(*np.atleast_3d(y, weights), *fields, transmission, offset)
    degrees, axis, field_of_view = estimate_geometry(mean, degrees, axis)
    size = int(size or field_of_view)
    require_result_size((size, size, len(slices)))
    options = {"angles": degrees, "axis": axis, "size": size, "sigma": sigma, "rings": rings}
    solves, entries = [], []
    for part in slices:
        problem = TomographyProblem.from_slice(*part, **options, is_checked=name != "fbp")
        flags = {"is_signed": problem.is_signed, "is_noise_known": sigma is not None}
        solves.append((problem, RaySolve.from_prior(prior, problem.errors, **flags)))
        entries.append(
            problem.summarize() | {"non_negative": name != "fbp" and not problem.is_signed}
        )
    report = {
        "method": name,
        "angles": [degrees.min(), degrees.max()],
        "axis": axis,
        "transmission": slices[0].calibration.flat is not None,
        "sigma_estimated": sigma is None,
    }
    return PreparedJob(y, solves, Report.stack(entries) | report, layout)


def _check_geometry(
    shape: tuple[int, ...], size: int | None, axis: float | None, offset: float | None
) -> None:
    if len(shape) not in (2, 3) or shape[0] < MIN_BINS:
        raise InputError(
            "a sinogram has shape (detectors, angles) or (detectors, angles, slices), with at "
            f"least {MIN_BINS} detectors, not {shape}"
        )
    if shape[0] > MAX_BINS or shape[1] > MAX_VIEWS:
        raise InputError(
            f"the sinogram has shape {shape}, and the limit is {MAX_BINS} detectors and "
            f"{MAX_VIEWS} angles"
        )
    if size is not None and not (isinstance(size, int | np.integer) and 1 <= size <= MAX_BINS):
        raise InputError(f"size must be a whole number from 1 to {MAX_BINS}, not {size}")
    require_result_size((int(size or shape[0]),) * 2 + shape[2:])
    if axis is not None and (np.ndim(axis) or not 0 <= axis <= shape[0] - 1):
        raise InputError(f"axis must be an index from 0 to {shape[0] - 1}, not {axis}")
    if offset is not None and (np.ndim(offset) or not np.isfinite(offset)):
        raise InputError(f"offset must be a finite number, not {offset}")


def _validate_angles(values: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    angles = np.atleast_1d(as_real_array(values, "list of angles").squeeze()).astype(float)
    require_finite(angles, "list of angles")
    if angles.shape != shape[1:2]:
        hint = "; transpose it, or use --angles-first" if angles.shape == shape[:1] else ""
        raise InputError(
            f"the angles have shape {angles.shape}, but the sinogram has {shape[1]} columns, one "
            f"for each view{hint}"
        )
    if len(angles) > 1 and np.ptp(angles) <= 2 * math.pi + 1e-3:
        raise InputError(
            f"the angles span only {np.ptp(angles):.3g}°; if they are radians, give degrees"
        )
    return angles


def _validate_weights(values: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray:
    if values is None:
        return np.broadcast_to(np.float32(1), shape)
    weights = as_real_array(values, "array of weights")
    require_finite(weights, "array of weights")
    if weights.shape not in (shape, shape[:2]):
        raise InputError(f"the weights have shape {weights.shape} but the sinogram {shape}")
    if weights.min() < 0 or not weights.any(axis=(0, 1)).all():
        raise InputError("the weights must not be negative, nor all zero in a slice")
    return np.broadcast_to(weights.T, shape[::-1]).T


def _validate_field(
    values: ArrayLike | None, name: str, shape: tuple[int, ...]
) -> np.ndarray | None:
    """Return a flat or dark field as (detectors, 1, slices), averaged over its frames."""
    if values is None:
        return None
    field, expected = as_real_array(values, f"{name} field").astype(float), (shape[0], *shape[2:])
    require_finite(field, f"{name} field")
    given, field = field.shape, field.mean(axis=1) if field.ndim == len(shape) else field
    if field.shape not in ((), shape[:1], expected):
        raise InputError(
            f"{name} has shape {given}; expected {expected}, or frames in place of the views of "
            f"the sinogram's {shape}"
        )
    return np.broadcast_to(field.T, expected[::-1]).T.reshape(shape[0], 1, -1)
