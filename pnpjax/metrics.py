"""Measures of image quality and of detection.

Every function works under `jit` and `vmap`. All but the detection metrics are differentiable.
Nothing is clipped or rounded first, and integers are converted to floats, so they cannot overflow.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Inexact

from pnpjax._arrays import Scalar, as_inexact, norm, safe_divide, safe_sqrt, squared_magnitude
from pnpjax.errors import InputError

__all__ = [
    "auc",
    "average_precision",
    "detection_rate",
    "isnr",
    "mpsnr",
    "mse",
    "psnr",
    "relative_error",
    "roc",
    "sam",
    "snr",
    "ssim",
]

_SSIM_WINDOW = 11


def mse(x: ArrayLike, truth: ArrayLike) -> Float[Array, ""]:
    """The mean of |x − truth|².

    >>> float(mse(jnp.array([1.0, 3.0]), jnp.zeros(2)))
    5.0
    """
    x, truth = _validate_pair(x, truth)
    return jnp.mean(squared_magnitude(x - truth))


def psnr(x: ArrayLike, truth: ArrayLike, peak: Scalar | None = None) -> Float[Array, ""]:
    """Peak signal-to-noise ratio in dB, 10 log₁₀(peak² / MSE), pooled over all channels.

    `peak` defaults to 255 if `truth` is uint8, to 65535 if it is uint16, and otherwise to 1.

    >>> round(float(psnr(jnp.full((4, 4), 0.1), jnp.zeros((4, 4)))), 2)
    20.0
    """
    return 20 * jnp.log10(_resolve_peak(truth, peak)) - 10 * jnp.log10(mse(x, truth))


def mpsnr(x: ArrayLike, truth: ArrayLike, peak: Scalar | None = None) -> Float[Array, ""]:
    """The mean over the bands (last axis) of each band's PSNR, which favours the best bands.

    >>> round(float(mpsnr(jnp.array([[[0.1, 0.001]]]), jnp.zeros((1, 1, 2)))), 2)
    40.0
    """
    return jnp.mean(
        jax.vmap(psnr, (-1, -1, None))(*_validate_pair(x, truth), _resolve_peak(truth, peak))
    )


def relative_error(x: ArrayLike, truth: ArrayLike) -> Float[Array, ""]:
    """‖x − truth‖ / ‖truth‖.

    >>> float(relative_error(jnp.array([4.0, 1.0]), jnp.array([4.0, 0.0])))
    0.25
    """
    x, truth = _validate_pair(x, truth)
    return norm(x - truth) / norm(truth)


def snr(x: ArrayLike, truth: ArrayLike) -> Float[Array, ""]:
    """Signal-to-noise ratio in dB, 20 log₁₀(‖truth‖ / ‖x − truth‖).

    >>> round(float(snr(jnp.array([11.0]), jnp.array([10.0]))), 2)
    20.0
    """
    return -20 * jnp.log10(relative_error(x, truth))


def isnr(x: ArrayLike, truth: ArrayLike, y: ArrayLike) -> Float[Array, ""]:
    """The gain of `x` over the measurement `y` in dB, 20 log₁₀(‖y − truth‖ / ‖x − truth‖).

    >>> round(float(isnr(jnp.array([0.1]), jnp.zeros(1), y=jnp.array([1.0]))), 2)
    20.0
    """
    return 10 * jnp.log10(mse(y, truth) / mse(x, truth))


def ssim(x: ArrayLike, truth: ArrayLike, peak: Scalar | None = None) -> Float[Array, ""]:
    """Structural similarity of two (H, W) or (H, W, C) images, averaged over channels (MSSIM).

    The mean of (2μₓμₜ + c₁)(2σₓₜ + c₂) / ((μₓ² + μₜ² + c₁)(σₓ² + σₜ² + c₂)) over every 11×11
    Gaussian window of width 1.5 that lies inside the image, with c₁ = (0.01 peak)² and
    c₂ = (0.03 peak)². Wang, Bovik, Sheikh and Simoncelli, "Image quality assessment: from error
    visibility to structural similarity", 2004. scikit-image gives the same with
    `gaussian_weights=True, use_sample_covariance=False`.

    >>> image = jnp.eye(16)
    >>> round(float(ssim(image, image)), 4)
    1.0
    """
    peak, (x, truth) = _resolve_peak(truth, peak), _validate_pair(x, truth)
    if x.ndim not in (2, 3) or min(x.shape[:2]) < _SSIM_WINDOW or jnp.iscomplexobj(x - truth):
        raise InputError(f"SSIM needs real images of at least 11×11 pixels, not shape {x.shape}")
    return _compute_ssim(x / peak, truth / peak)


@jax.jit
def _compute_ssim(x: Float[Array, "h w *c"], truth: Float[Array, "h w *c"]) -> Float[Array, ""]:
    level = jnp.mean(truth)  # variances of centered values keep their digits
    x, truth = x - level, truth - level
    mean_x, mean_t = _average_windows(x), _average_windows(truth)
    variances = _average_windows(x * x + truth * truth) - mean_x**2 - mean_t**2
    covariance = _average_windows(x * truth) - mean_x * mean_t
    mean_x, mean_t = mean_x + level, mean_t + level
    luminance = (2 * mean_x * mean_t + 0.01**2) / (mean_x**2 + mean_t**2 + 0.01**2)
    return jnp.mean(luminance * (2 * covariance + 0.03**2) / (variances + 0.03**2))


def _average_windows(x: Float[Array, "h w *c"]) -> Float[Array, "h-10 w-10 *c"]:
    taps = np.exp(-0.5 * ((np.arange(_SSIM_WINDOW) - _SSIM_WINDOW // 2) / 1.5) ** 2)
    for axis in (0, 1):
        size = x.shape[axis] - _SSIM_WINDOW + 1
        total = jnp.zeros((), x.dtype)
        for start, tap in enumerate((taps / taps.sum()).tolist()):
            total += tap * jax.lax.slice_in_dim(x, start, start + size, axis=axis)
        x = total
    return x


def sam(x: ArrayLike, truth: ArrayLike) -> Float[Array, ""]:
    """The mean angle, in radians, between the spectra (last axis) of `x` and `truth`.

    A pixel that is zero in either has no direction, and counts as an angle of zero.

    >>> round(float(sam(jnp.array([[1.0, 0.0]]), jnp.array([[3.0, 3.0]]))), 4)
    0.7854
    """

    def compute_norms(v: Array) -> Array:
        return safe_sqrt(jnp.sum(squared_magnitude(v), axis=-1, keepdims=True))

    x, truth = _validate_pair(x, truth)
    u, v = safe_divide(x, compute_norms(x)), safe_divide(truth, compute_norms(truth))
    defined = (compute_norms(x) != 0) & (compute_norms(truth) != 0)
    # The arccosine loses small angles to rounding, and has an infinite slope at zero.
    angle = 2 * jnp.arctan2(compute_norms(u - v), jnp.where(defined, compute_norms(u + v), 1))
    return jnp.mean(jnp.where(defined, angle, 0))


def roc(scores: ArrayLike, truth: ArrayLike) -> tuple[Float[Array, " n+1"], Float[Array, " n+1"]]:
    """False alarm and detection rates, from (0, 0) to (1, 1), as the threshold falls.

    `truth` is non-zero at targets. There is one point per pixel, and pixels of equal score share
    theirs, so a tie is one straight segment. Pixels whose score is NaN are left out. Without
    both a target and a background pixel, the rates are NaN.

    >>> [rates.tolist() for rates in roc(jnp.array([0.2, 0.9]), jnp.array([0, 1]))]
    [[0.0, 0.0, 1.0], [0.0, 1.0, 1.0]]
    """
    scores, truth = _validate_pair(scores, truth)
    return _compute_roc(scores.ravel(), truth.ravel() != 0)


@jax.jit
def _compute_roc(scores: Float[Array, " n"], target: Bool[Array, " n"]) -> tuple[Array, Array]:
    keys, target = jax.lax.sort_key_val(-scores, target)
    scored = ~jnp.isnan(keys)
    ends_tie = jnp.append(keys[1:] != keys[:-1], True)
    last = jax.lax.cummin(jnp.where(ends_tie, jnp.arange(keys.size), keys.size), reverse=True)

    def compute_rate(members: Array) -> Array:
        counts = jnp.pad(jnp.cumsum(members & scored)[last], (1, 0)).astype(scores.dtype)
        return counts / counts[-1]

    return compute_rate(~target), compute_rate(target)


def auc(scores: ArrayLike, truth: ArrayLike) -> Float[Array, ""]:
    """The area under `roc`: the chance that a target outscores the background, a tie being half.

    >>> float(auc(jnp.array([0.1, 0.5, 0.5, 0.9]), jnp.array([0, 0, 1, 1])))
    0.875
    """
    false_alarms, detections = roc(scores, truth)
    return jnp.trapezoid(detections, false_alarms)


def average_precision(scores: ArrayLike, truth: ArrayLike) -> Float[Array, ""]:
    """Σₖ (Rₖ − Rₖ₋₁) Pₖ, for the recall R and the precision P at each distinct threshold.

    Unlike `auc`, it is dominated by the top of the ranking. NaN scores are ignored.

    >>> round(float(average_precision(jnp.array([0.1, 0.5, 0.7, 0.9]), jnp.array([0, 1, 0, 1]))), 3)
    0.833
    """
    scores, truth = _validate_pair(scores, truth)
    false_alarms, recall = roc(scores, truth)
    scored = ~jnp.isnan(scores)
    hits = recall[1:] * jnp.sum(scored & (truth != 0))
    precision = hits / (hits + false_alarms[1:] * jnp.sum(scored & (truth == 0)))
    return jnp.sum(jnp.diff(recall) * precision)


def detection_rate(
    scores: ArrayLike, truth: ArrayLike, false_alarm_rate: Scalar = 1e-3
) -> Float[Array, ""]:
    """The highest detection rate on `roc` whose false-alarm rate is at most `false_alarm_rate`.

    >>> float(detection_rate(jnp.array([0.1, 0.5, 0.7, 0.9]), jnp.array([0, 1, 0, 1])))
    0.5
    """
    false_alarms, detections = roc(scores, truth)
    admissible = jnp.max(jnp.where(false_alarms <= false_alarm_rate, detections, 0))
    return jnp.where(jnp.isnan(false_alarms[-1]), jnp.nan, admissible)


def _resolve_peak(truth: ArrayLike, peak: Scalar | None) -> Float[Array, ""]:
    if peak is None:
        stored = np.dtype(getattr(truth, "dtype", float)).name
        peak = {"uint8": 255.0, "uint16": 65535.0}.get(stored, 1.0)
    return as_inexact(peak)


def _validate_pair(
    x: ArrayLike, truth: ArrayLike
) -> tuple[Inexact[Array, "..."], Inexact[Array, "..."]]:
    x, truth = as_inexact(x), as_inexact(truth)
    if x.shape != truth.shape:
        raise InputError(f"cannot compare shape {x.shape} with a truth of shape {truth.shape}")
    return x, truth
