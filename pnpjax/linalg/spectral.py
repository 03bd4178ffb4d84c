"""Functions of a matrix's singular values, differentiable at repeated and at zero values."""

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Inexact

from pnpjax._arrays import as_inexact, matmul, safe_divide, safe_sqrt, squared_magnitude
from pnpjax.errors import InputError

Matrices = Inexact[Array, "*batch rows columns"]
Values = Float[Array, "*batch rank"]
Rule = Callable[..., Array]
Slope = Callable[[Array], Array]
Gram = bool | Literal["twice"]


def adjoint(m: Matrices) -> Inexact[Array, "*batch columns rows"]:
    """The conjugate transpose of each matrix."""
    return m.mT.conj()


class Spectral(NamedTuple):
    """U diag(f(σ)) Vᴴ as `matrix`, with σ (descending) as `before` and f(σ) as `after`."""

    matrix: Matrices
    before: Values
    after: Values


def spectral_function(rule: Rule, m: ArrayLike, *args: Any, gram: Gram = False) -> Spectral:
    """Map each matrix U diag(σ) Vᴴ to U diag(f(σ)) Vᴴ.

    The derivative of an SVD is infinite where singular values meet, yet this map is as smooth
    there as f is. Its derivative is therefore taken from divided differences of f, after Candès,
    Sing-Long and Trzasko, "Unbiased risk estimates for singular value thresholding and spectral
    estimators" (2013). Second derivatives hold there too; higher ones need distinct, non-zero
    singular values.

    Args:
        rule: `rule(s, spectrum, *args)` returns f(s), with f(0) = 0. Both arrays hold the
            descending singular values along their last axis. Use `s` entry by entry only, and
            `spectrum` for whatever couples the values, such as "the fifth largest".
        m: Real or complex matrices on the last two axes.
        *args: Arrays for the rule. Pass here, not by closure, all that needs a derivative.
        gram: Factor the smaller of M Mᴴ and Mᴴ M, not M. That is faster, above all for oblong
            matrices, but cannot tell apart values below √eps times the largest (3e-4 in float32).
            "twice" repeats the step on the rotated matrix, which resolves those values too.

    Example:
        >>> def keep_above(s, spectrum, level):
        ...     return jnp.where(s > level, s, 0)
        >>> spectral_function(keep_above, jnp.diag(jnp.array([1.0, 3.0])), 2.0).after.tolist()
        [3.0, 0.0]
    """
    m = as_inexact(m)
    if m.ndim < 2 or 0 in m.shape[-2:]:
        raise InputError(f"expected a matrix or a stack of matrices, not shape {m.shape}")
    if gram not in (False, True, "twice"):
        raise InputError(f'gram must be False, True or "twice", not {gram!r}')
    if m.shape[-2] <= m.shape[-1]:
        return _map_wide(rule, gram, m, args)
    result = _map_wide(rule, gram, m.mT, args)
    return result._replace(matrix=result.matrix.mT)


def singular_values(m: ArrayLike) -> Values:
    """Descending singular values. Equal ones share their mean derivative; zeros have none."""
    return spectral_function(lambda s, _: s, m).before


def _factorize_matrices(m: Matrices, gram: Gram) -> tuple[Matrices, Values, Matrices]:
    """U, σ and Vᴴ of wide matrices. With `gram`, rows of Vᴴ that belong to σ = 0 are zero."""
    if not gram:
        u, s, vh = jnp.linalg.svd(m, full_matrices=False)
        return u, s, vh
    scale = jax.lax.stop_gradient(jnp.max(abs(m.real) + abs(m.imag), (-2, -1), keepdims=True))
    unit = m * safe_divide(1, scale)  # squares must neither overflow nor vanish
    u = jnp.linalg.eigh(matmul(unit, adjoint(unit)), symmetrize_input=False)[1][..., ::-1]
    rows = matmul(adjoint(u), unit)
    if gram == "twice":
        rotation = _compute_left_vectors(rows)
        u, rows = matmul(u, rotation), matmul(adjoint(rotation), rows)
    s = safe_sqrt(squared_magnitude(rows).sum(-1))  # more accurate than the eigenvalues' roots
    return u, s * scale[..., 0], rows * safe_divide(1, s)[..., None]


def _compute_left_vectors(rows: Matrices) -> Array:
    """U of a matrix whose rows differ greatly in length, but are far from parallel."""
    products = matmul(rows, adjoint(rows))
    lengths = safe_sqrt(jnp.diagonal(products, axis1=-2, axis2=-1).real)[..., None]
    inverse = safe_divide(1, lengths)
    # The cosines are well conditioned, and a square root of them keeps the lengths unsquared.
    values, vectors = jnp.linalg.eigh(inverse * products * inverse.mT)
    return jnp.linalg.svd(lengths * vectors * safe_sqrt(values)[..., None, :])[0]


def _evaluate_rule(rule: Rule, s: Values, spectrum: Values, args: tuple[Any, ...]) -> Values:
    return rule(s, spectrum, *args).astype(s.dtype)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _map_wide(rule: Rule, gram: Gram, m: Matrices, args: tuple[Any, ...]) -> Spectral:
    u, s, vh = _factorize_matrices(m, gram)
    f = _evaluate_rule(rule, s, s, args)
    return Spectral(matmul(u * f[..., None, :], vh), s, f)


@_map_wide.defjvp
def _map_wide_jvp(rule: Rule, gram: Gram, primals: Any, tangents: Any) -> tuple[Spectral, Spectral]:
    """Differentiate φ(MMᴴ)·M with φ(σ²) = f(σ)/σ, by the formula of Daleckii and Krein."""
    (m, args), (dm, dargs) = primals, tangents
    u, s, rows, coupling = _factorize_smoothly(gram, m)
    scale, is_null, is_tied = _classify_values(s)

    def evaluate_function(each: Values) -> tuple[Values, Values]:
        """f and f′."""
        return jax.jvp(
            lambda each: _evaluate_rule(rule, each, s, args), (each,), (jnp.ones_like(s),)
        )

    def compute_derivative(
        function: Callable[[Values], Array], each: Values
    ) -> tuple[Array, Array]:
        """An entrywise function of σ and its derivative in (σ / scale)²."""
        direction = scale * jnp.where(is_null, 0, safe_divide(0.5, each / scale))
        return jax.jvp(function, (each,), (direction,))

    def compute_ratio(each: Values) -> Values:
        f, slope = evaluate_function(each)
        return jnp.where(
            is_null, slope, safe_divide(f / scale, jnp.where(is_null, 0, each / scale))
        )

    (ratio, ratio_slope), (_, ratio_curvature) = compute_derivative(
        lambda each: jnp.stack(compute_derivative(compute_ratio, each)), s
    )
    gaps = _compute_gaps(s / scale, is_tied)
    first = safe_divide(ratio[..., :, None] - ratio[..., None, :], gaps)
    first = jnp.where(is_tied, (ratio_slope[..., :, None] + ratio_slope[..., None, :]) / 2, first)
    second = safe_divide(ratio_slope[..., :, None] - first, gaps)
    second = jnp.where(is_tied, ratio_curvature[..., :, None] / 2, second)

    # Each product with `coupling` is zero, and is here for its derivative.
    rotated, gram_change = _rotate_tangent(u, rows, dm)
    correction = matmul(coupling, _freeze_factors(second) * gram_change)
    core = first * gram_change + correction + adjoint(correction)
    inverse = jnp.where(is_null, 0, safe_divide(1, s / scale))
    diagonal = _average_tied(jnp.einsum("...ii->...i", gram_change).real, is_tied)
    drift = _average_tied(jnp.sum(coupling * gram_change.mT, -1).real, is_tied)
    ds = inverse / 2 * (diagonal - inverse**2 / 2 * drift)

    def differentiate_parameters(each: Values) -> Values:
        """The change of f through `spectrum` and `args`."""
        change = jax.jvp(functools.partial(_evaluate_rule, rule, each), (s, args), (ds, dargs))[1]
        return jnp.where(is_null, 0, change)

    f, slope = evaluate_function(s)
    df, df_slope = compute_derivative(differentiate_parameters, s)
    core += coupling * (inverse * (df_slope - inverse**2 / 2 * df))[..., None]
    ratio_change = coupling * _freeze_factors(ratio_slope)[..., None]
    tangent = matmul(core, rows) + (df * inverse)[..., None] * rows
    tangent += ratio[..., None] * rotated + matmul(ratio_change, rotated)
    matrix = matmul(u, ratio[..., None] * rows + matmul(ratio_change, rows)) * scale[..., None]
    df += (
        slope * ds
        + _freeze_factors(compute_derivative(lambda each: evaluate_function(each)[1], s)[1])
        * inverse
        / 2
        * drift
    )
    return Spectral(matrix, s, f), Spectral(matmul(u, tangent), ds, df)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _factorize_smoothly(gram: Gram, m: Matrices) -> tuple[Matrices, Values, Matrices, Matrices]:
    """U, σ, UᴴM/σ₁, and UᴴMMᴴU/σ₁² less its diagonal matrix of squares, which is zero.

    Within a tie U has no derivative. There it is held fixed, and the last output changes instead.
    """
    u, s, vh = _factorize_matrices(m, gram)
    return u, s, (s / _classify_values(s)[0])[..., None] * vh, jnp.zeros_like(u)


@_factorize_smoothly.defjvp
def _factorize_smoothly_jvp(gram: Gram, primals: Any, tangents: Any) -> tuple[Any, Any]:
    u, s, rows, _ = factors = _factorize_smoothly(gram, *primals)
    scale, is_null, is_tied = _classify_values(s)
    rotated, gram_change = _rotate_tangent(u, rows, *tangents)
    rotation = -gram_change * safe_divide(1, _compute_gaps(s / scale, is_tied))
    diagonal = _average_tied(jnp.einsum("...ii->...i", gram_change).real, is_tied)
    coupling = is_tied * gram_change - diagonal[..., None] * jnp.eye(s.shape[-1], dtype=s.dtype)
    ds = jnp.where(is_null, 0, safe_divide(0.5, s / scale)) * diagonal
    per_scale = 1 / scale[..., None]
    du, drows = matmul(u, rotation), rotated - matmul(rotation, rows)
    return factors, (du * per_scale, ds, drows * per_scale, coupling * per_scale)


def _classify_values(s: Values) -> tuple[Array, Array, Array]:
    """The largest value or 1, whether each value is zero, and whether each pair is equal."""
    s, eps = jax.lax.stop_gradient(s), jnp.finfo(s.dtype).eps
    largest = s.max(-1, keepdims=True)
    is_null, left, right = s <= 4 * eps * largest, s[..., :, None], s[..., None, :]
    is_close = abs(left - right) <= eps**0.5 * (left + right) / 2
    is_tied = is_close | (is_null[..., :, None] & is_null[..., None, :])
    return jnp.where(largest == 0, 1, largest), is_null, is_tied


def _compute_gaps(s: Values, is_tied: Array) -> Array:
    """σᵢ² − σⱼ², and exactly zero within a tie."""
    left, right = s[..., :, None], s[..., None, :]
    return jnp.where(is_tied, 0, (left - right) * (left + right))


def _rotate_tangent(u: Array, rows: Matrices, dm: Matrices) -> tuple[Matrices, Array]:
    """Uᴴ dM, and Uᴴ d(MMᴴ) U / σ₁."""
    rotated = matmul(adjoint(u), dm)
    half = matmul(rotated, adjoint(rows))
    return rotated, half + adjoint(half)


def _average_tied(values: Values, is_tied: Array) -> Values:
    """Within a tie the basis is arbitrary, so only the mean change of the values is defined."""
    return jnp.sum(is_tied * values[..., None, :], -1) / is_tied.sum(-1).astype(values.dtype)


def _freeze_factors(coefficient: Array) -> Array:
    """A coefficient of a zero: constant, and finite so that the product stays zero."""
    coefficient = jax.lax.stop_gradient(coefficient)
    return jnp.where(jnp.isfinite(coefficient), coefficient, 0)


def reweighting(s: Values, spectrum: Values, pivot: int | None, slope: Slope | None) -> Values:
    """The weights that `pivot` and `slope` give to the singular values `s`; see `pj.prox.svt`."""
    weights = jnp.ones_like(s) if pivot is None else pivot_weights(s, spectrum, pivot)
    return weights if slope is None else weights * slope(s)


def pivot_weights(s: Values, spectrum: Values, pivot: int) -> Values:
    """(σ_pivot + ε) / (s + ε) with ε = 1e-6: values above the `pivot`-th get weights below 1."""
    if not 1 <= pivot <= spectrum.shape[-1]:
        raise InputError(
            f"pivot must be between 1 and the number of singular values, {spectrum.shape[-1]}, "
            f"not {pivot}"
        )
    return (spectrum[..., pivot - 1, None] + 1e-6) / (s + 1e-6)
