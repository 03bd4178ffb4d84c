"""The stopping test and the final status of a solve."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from pnpjax._arrays import Scalar, Signal, norm, safe_divide
from pnpjax.solvers.solution import Status

_MAX_RESIDUAL_GROWTH = 10.0
# A solve drifts if its peak magnitude exceeds the reference, and during its second half the l1
# norm grows while the residual does not decay. Deconvolution and sparse recovery raise the peak
# but not the l1 norm, and inpainting raises the l1 norm but not the peak.
_DRIFT_MIN_PEAK_RATIO = 2.0
_DRIFT_MIN_L1_RATIO = 1.05
_DRIFT_MIN_RESIDUAL_RATIO = 0.9
_DRIFT_MIN_STEPS = 10


class Scales(NamedTuple):
    """Reference magnitudes of a problem.

    Attributes:
        peak: The expected max |x|, or zero if it is unknown.
        curvature: A typical second derivative of the data term, or zero if it is unknown.
    """

    peak: Scalar
    curvature: Scalar = 0.0


class Optimality(NamedTuple):
    """What makes the stopping test independent of the step size.

    Attributes:
        rho: The inverse step size, so that rho·residual is the dual residual ‖∇f + lam·∂g‖.
            None if the data step is a projection.
        prior_change: ‖lam·∂g‖/rho: the distance between the prior step's input and output.
    """

    rho: Scalar | None
    prior_change: Scalar


def measure_optimality(v: Signal, x: Signal, lam: ArrayLike, rho: Scalar | None) -> Optimality:
    """The `Optimality` of a step in which the prior mapped `v` to `x`."""
    return Optimality(rho, jnp.where(jnp.any(jnp.asarray(lam) > 0), norm(v - x), 0))


def compute_error(
    x: Signal, residual: Float[Array, ""], optimality: Optimality | None, curvature: Scalar
) -> Float[Array, ""]:
    """The relative error that `tol` bounds. With d = rho·residual, it is the maximum of:

    residual/‖x‖, the primal residual;
    d/(curvature·‖x‖), the dual residual, which a small step size does not reduce;
    (d/‖lam·∂g‖)², which a small `lam` does not reduce.
    """
    x_norm = norm(x)
    if optimality is None:
        return jnp.where(residual == 0, 0, residual / x_norm)
    rho, prior_change = optimality
    gain = 1.0 if rho is None else jnp.maximum(safe_divide(rho, curvature), 1)
    rounding = jnp.finfo(x.dtype).eps * x_norm
    # An update below the rounding level leaves x unchanged, which is not convergence.
    distance = jnp.maximum(gain * residual, (gain - 1) * rounding / 4)
    imbalance = safe_divide(residual, prior_change) ** 2
    return jnp.maximum(
        jnp.where(distance == 0, 0, distance / x_norm),
        jnp.where(gain * residual > 4 * rounding, imbalance, 0),
    )


def detect_drift(
    x: Signal,
    residuals: Float[Array, " steps"],
    l1_norms: Float[Array, " steps"],
    step_count: Int[Array, ""],
    peak: Scalar,
) -> Bool[Array, ""]:
    """Whether the iterates of a solve with constant parameters grow at an undiminished rate."""
    middle, last = step_count // 2, step_count - 1
    return (
        (step_count >= _DRIFT_MIN_STEPS)
        & jnp.greater(peak, 0)
        & (jnp.max(jnp.abs(x)) > _DRIFT_MIN_PEAK_RATIO * peak)
        & (l1_norms[last] > _DRIFT_MIN_L1_RATIO * l1_norms[middle])
        & (residuals[last] > _DRIFT_MIN_RESIDUAL_RATIO * residuals[middle])
    )


def compute_status(
    x: Signal,
    residuals: Float[Array, " steps"],
    step_count: Int[Array, ""],
    is_converged: Bool[Array, ""],
    is_drifting: Bool[ArrayLike, ""],
) -> Int[Array, ""]:
    """The `Status` code of a finished solve."""
    last, x_norm = residuals[step_count - 1], norm(x)
    limit = jnp.maximum(_MAX_RESIDUAL_GROWTH * jnp.nanmin(residuals), residuals[0])
    has_grown = last > jnp.maximum(limit, jnp.finfo(last.dtype).eps ** 0.5 * x_norm)
    status = jnp.where(has_grown, Status.DIVERGED.value, Status.STEP_LIMIT.value)
    status = jnp.where(is_converged, Status.CONVERGED.value, status)
    status = jnp.where(is_drifting, Status.DIVERGED.value, status)
    return jnp.where(jnp.isfinite(last + x_norm), status, Status.NON_FINITE.value)
