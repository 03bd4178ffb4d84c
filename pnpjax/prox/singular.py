"""Singular value thresholding of matrices and tensors."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from pnpjax._arrays import as_inexact
from pnpjax.errors import InputError
from pnpjax.linalg.spectral import (
    Gram,
    Matrices,
    Slope,
    Spectral,
    Values,
    reweighting,
    spectral_function,
)
from pnpjax.linalg.tensor import Tensor, as_tensor, from_slices, to_slices


def svt(
    m: ArrayLike,
    t: ArrayLike,
    *,
    weights: ArrayLike = 1.0,
    pivot: int | None = None,
    slope: Slope | None = None,
    gram: Gram = False,
) -> Matrices:
    """The prox of `t` times the nuclear norm: σᵢ ← max(σᵢ − t wᵢ, 0).

    Its first and second derivatives hold at repeated and at zero singular values. See Cai, Candès
    and Shen, "A singular value thresholding algorithm for matrix completion" (2010).

    Args:
        m: Real or complex matrices on the last two axes.
        t: The threshold: a number, or one per matrix.
        weights: wᵢ along the last axis, for descending σᵢ. While they do not decrease, the
            result is the prox of t Σ wᵢσᵢ.
        pivot: Multiply wᵢ by (σ_pivot + ε) / (σᵢ + ε), counting from 1, which spares the
            leading values. This reweighted step is not the prox of a fixed function.
        slope: Multiply wᵢ by slope(σᵢ). With the derivative of a concave penalty, the result is
            the prox of that penalty's tangent at `m`.
        gram: Trade accuracy in the smallest values for speed, as in `spectral_function`.

    Example:
        >>> svt(jnp.diag(jnp.array([3.0, 0.5])), 1.0).tolist()
        [[2.0, 0.0], [0.0, 0.0]]
        >>> import jax
        >>> float(jax.grad(lambda t: svt(jnp.eye(4), t).sum())(0.5))
        -4.0
    """
    return threshold_spectrum(m, t, weights=weights, pivot=pivot, slope=slope, gram=gram).matrix


def tensor_svt(
    x: ArrayLike,
    t: ArrayLike,
    *,
    weights: ArrayLike = 1.0,
    pivot: int | None = None,
    slope: Slope | None = None,
    gram: Gram = False,
) -> Tensor:
    """The prox of `t` times the tensor nuclear norm: `svt` of each slice of the tubes' DFT.

    `x` is real, of shape (rows, columns, depth); the options are those of `svt`. See Lu et al.,
    "Tensor robust principal component analysis with a new tensor nuclear norm" (2020).

    Example:
        >>> tensor_svt(jnp.array([[[2.0, 2.0]]]), 1.0).tolist()
        [[[1.5, 1.5]]]
    """
    x = as_tensor(x)
    slices = svt(to_slices(x), t, weights=weights, pivot=pivot, slope=slope, gram=gram)
    return from_slices(slices, x.shape[2])


def threshold_spectrum(
    m: ArrayLike,
    t: ArrayLike,
    *,
    weights: ArrayLike = 1.0,
    pivot: int | None = None,
    slope: Slope | None = None,
    gram: Gram = False,
) -> Spectral:
    """`svt`, together with the singular values before and after it."""
    m, t, weights = as_inexact(m), as_inexact(t), as_inexact(weights)
    values = (*m.shape[:-2], min(m.shape[-2:], default=0))
    for name, shape, target in (("t", t.shape, values[:-1]), ("weights", weights.shape, values)):
        extra = len(target) - len(shape)
        if extra < 0 or any(n not in (1, k) for n, k in zip(shape, target[extra:], strict=True)):
            raise InputError(f"{name} has shape {shape}, which does not broadcast to {target}")
    return _apply_threshold(m, t, weights, pivot, slope, gram)


@eqx.filter_jit
def _apply_threshold(
    m: Matrices, t: Array, weights: Array, pivot: int | None, slope: Slope | None, gram: Gram
) -> Spectral:
    numbers, structure = eqx.partition(slope, eqx.is_array)

    def shrink_values(s: Values, spectrum: Values, levels: Array, numbers: Slope | None) -> Values:
        levels = levels * reweighting(s, spectrum, pivot, eqx.combine(numbers, structure))
        return jnp.where(s < levels, 0, s - levels)  # `maximum` would halve the slope at t = 0

    return spectral_function(shrink_values, m, t[..., None] * weights, numbers, gram=gram)
