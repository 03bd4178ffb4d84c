"""Yoo's self-regularization, which computes `lam` from a bias that is learned with the image."""

import math
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Inexact

from pnpjax._arrays import (
    Scalar,
    as_inexact,
    cast_to_precision_of,
    get_concrete_values,
    norm,
    safe_divide,
)
from pnpjax.deconvolution.filters import ImageLike, PsfLike, make_blur, tikhonov_filter
from pnpjax.errors import InputError
from pnpjax.linalg.cg import cg
from pnpjax.operators import Blur, Convolution, LinearOperator, Mask, fourier
from pnpjax.solvers.driver import iterate
from pnpjax.solvers.lms import LMS
from pnpjax.solvers.solution import Solution

_ZERO_TOLERANCE = 1e-6  # relative to the sum of the terms' magnitudes

_FLAT_PSF_ERROR = (
    "self-regularization gives lam = 0, because the PSF is zero or flat around its center; "
    'use the method "tikhonov"'
)
_NULL_SPACE_ERROR = (
    "self-regularization gives lam = 0, because the operator's adjoint maps ones to 0"
)
_ZERO_BIAS_ERROR = (
    "self-regularization gives no lam, because the image is flat around its first pixel, on "
    'which the rule depends; use the method "tikhonov"'
)
_SMOOTH_ITERATE_ERROR = (
    "self-regularization gives no lam, because the bias or the roughness is zero"
)


class SelfRegularization(NamedTuple):
    """The result of self-regularization.

    Attributes:
        x: The Tikhonov solution at `lam`, which the paper calls SRH.
        iterate: The LMS estimate itself, which the paper calls SR.
        lam: The weight. Under `jit` or `vmap` a degenerate value is NaN, and so is `x`.
        solution: The LMS run: `.steps` counts epochs, and `.state.bias` is the bias.
    """

    x: Inexact[Array, "..."]
    iterate: Inexact[Array, "..."]
    lam: Float[Array, ""]
    solution: Solution


def self_regularize(
    y: ImageLike,
    psf: PsfLike,
    *,
    smoother: str = "laplacian",
    rate: Scalar = 1.0,
    tol: float | None = 1e-2,
    steps: int | None = None,
) -> SelfRegularization:
    """Fit Y ≈ H·X + b·C by complex normalized LMS, and take λ = |b Σ H*·C| / |Σ |C|²·X|.

    The defaults are SRH1 of Yoo, "Self-Regularization Method for Image Restoration" (2016). The
    blur is periodic. A sum over all frequencies is the value at pixel (0, 0), so λ depends on that
    pixel and changes when the image is shifted or cropped. `tikhonov` is the safe choice.

    Args:
        y: The blurred image. Its channels share the bias and λ.
        psf: The kernel, used as given, with its origin at `shape // 2`.
        smoother: C, as in `tikhonov_filter`.
        rate: The learning rate, between 0 and 2.
        tol: Stop when an epoch changes X by at most this fraction of its norm.
        steps: The maximum number of epochs. By default, enough to adjoint_norm `tol`.

    Raises:
        InputError: If λ is zero or undefined.

    Example:
        >>> import jax, pnpjax as pj
        >>> y = jax.random.uniform(jax.random.key(0), (32, 32))
        >>> result = self_regularize(y, pj.operators.gaussian_psf(7, 1.0))
        >>> result.x.shape, bool(result.solution.converged)
        ((32, 32), True)
    """
    y = as_inexact(y)
    steps = _get_epoch_count(rate, tol, steps)
    tolerance = None if tol is None else as_inexact(tol)
    result, failures = _fit_frequency_domain(
        make_blur(y, psf), y, smoother, as_inexact(rate), tolerance, steps
    )
    _raise_first_error(failures, (_FLAT_PSF_ERROR, _ZERO_BIAS_ERROR))
    return result


def self_regularize_spatial(
    operator: LinearOperator,
    y: Inexact[ArrayLike, "..."],
    *,
    smoother: str = "laplacian",
    rate: Scalar = 1.0,
    tol: float | None = 1e-2,
    steps: int | None = None,
) -> SelfRegularization:
    """Fit y ≈ Ax + b by LMS, for any operator A, and take λ = ‖b·Aᴴ1‖ / ‖CᵀCx‖.

    This is the spatial form in Yoo (2016), which reports no experiment with it. A blur passes
    constants, so there b is half the mean of `y` whatever the noise, and λ is far too large.
    Rows are normalized by the bound ‖A‖² + 1. An unknown with one axis is smoothed as a row.
    The other arguments are as in `self_regularize`.

    Example:
        >>> import pnpjax as pj
        >>> A = pj.operators.Downsample((8, 8), 2)
        >>> self_regularize_spatial(A, 1 + jnp.eye(4)).x.shape
        (8, 8)
    """
    y = as_inexact(y)
    if y.shape != operator.output_shape:
        raise InputError(f"y has shape {y.shape}, but the operator gives {operator.output_shape}")
    steps = _get_epoch_count(rate, tol, steps)
    tolerance = None if tol is None else as_inexact(tol)
    result, failures = _fit_spatial_domain(
        operator, y, smoother, as_inexact(rate), tolerance, steps
    )
    _raise_first_error(failures, (_NULL_SPACE_ERROR, _SMOOTH_ITERATE_ERROR))
    return result


def _get_epoch_count(rate: Scalar, tol: float | None, steps: int | None) -> int:
    known_rate = get_concrete_values(rate)
    if known_rate is not None and not ((known_rate > 0) & (known_rate < 2)).all():
        raise InputError(f"rate must be between 0 and 2, got {rate}")
    if steps is not None:
        return steps
    if tol is None or not tol >= 1e-6:
        raise InputError(f"steps is required unless tol >= 1e-6, got tol={tol}")
    # The changes shrink and add up, so the k-th is at most about 1/k of the total.
    return math.ceil(1 / tol) + 10


def _raise_first_error(failures: Array, messages: tuple[str, str]) -> None:
    known = get_concrete_values(failures)
    if known is not None and known.any():
        raise InputError(messages[known.argmax()])


def _sum_terms(terms: Array) -> tuple[Array, Array]:
    """Return |Σ terms|, and whether it is zero to within rounding."""
    total = jnp.abs(jnp.sum(terms.real))
    return total, total <= _ZERO_TOLERANCE * jnp.sum(jnp.abs(terms))


@eqx.filter_jit
def _fit_frequency_domain(
    blur: Blur, y: Array, smoother: str, rate: Array, tol: Array | None, steps: int
) -> tuple[SelfRegularization, Array]:
    convolution, measured = blur.convolution, fourier.forward(y)
    penalty = fourier.smoother_spectrum(smoother, y.shape, y.dtype)
    # With these weights, norms and sums over the half spectrum equal those over the whole.
    weight = jnp.sqrt(fourier.parseval_weights(y.shape, y.dtype))
    column = jnp.broadcast_to(weight * jnp.sqrt(penalty), measured.shape)
    diagonal = Mask(jnp.broadcast_to(convolution.transfer, measured.shape))
    energy, equations = convolution.power + penalty, jnp.asarray(y.size, y.dtype)
    solver = LMS(diagonal, weight * measured, column, energy, equations)
    solution = iterate(solver, solver.init(), {"rate": rate}, steps=steps, tol=tol)

    curvature, flat_psf = _sum_terms(weight * column * convolution.transfer)
    roughness, flat_image = _sum_terms(weight * penalty * solution.x)
    bias = jnp.abs(solution.state.bias)
    no_bias = bias <= jnp.finfo(y.dtype).eps * jnp.abs(y).mean()
    failures = jnp.stack([flat_psf, flat_image | no_bias])
    lam = jnp.where(failures.any(), jnp.nan, safe_divide(bias * curvature, roughness))
    x = tikhonov_filter(y, blur.psf, lam, smoother=smoother)
    estimate = fourier.inverse(solution.x / weight, y.shape)
    return SelfRegularization(x, estimate, lam, solution), failures


@eqx.filter_jit
def _fit_spatial_domain(
    operator: LinearOperator, y: Array, smoother: str, rate: Array, tol: Array | None, steps: int
) -> tuple[SelfRegularization, Array]:
    real = y.real.dtype
    operator = cast_to_precision_of(y, operator).prepare()
    gain, ones = operator.norm().astype(real), jnp.ones(y.shape, real)
    solver = LMS(operator, y, ones, gain**2 + 1, jnp.asarray(y.size, real))
    solution = iterate(solver, solver.init(), {"rate": rate}, steps=steps, tol=tol)

    shape = operator.input_shape if len(operator.input_shape) > 1 else (1, *operator.input_shape)
    gram = Convolution(fourier.smoother_spectrum(smoother, shape, real), shape)

    def apply_penalty(x: Array) -> Array:
        if jnp.iscomplexobj(x):
            return apply_penalty(x.real) + 1j * apply_penalty(x.imag)
        return gram.apply(x.reshape(shape)).reshape(x.shape)

    adjoint_norm, roughness = norm(operator.apply_adjoint(ones)), norm(apply_penalty(solution.x))
    bias = jnp.abs(solution.state.bias)
    no_bias = bias <= jnp.finfo(real).eps * jnp.abs(y).mean()
    smooth = roughness <= _ZERO_TOLERANCE * norm(solution.x)
    failures = jnp.stack([adjoint_norm <= _ZERO_TOLERANCE * gain * norm(ones), no_bias | smooth])
    lam = jnp.where(failures.any(), jnp.nan, safe_divide(bias * adjoint_norm, roughness))
    x = cg(lambda x: operator.normal(x) + lam * apply_penalty(x), operator.apply_adjoint(y))
    return SelfRegularization(
        jnp.where(failures.any(), jnp.nan, x), solution.x, lam, solution
    ), failures
