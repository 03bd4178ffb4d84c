"""Proximal maps that are diagonal in an orthogonal basis."""

from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import Scalar, as_inexact, cast_to_precision_of
from pnpjax.linalg import wavelets
from pnpjax.operators import fourier
from pnpjax.prox.maps import check_constant
from pnpjax.prox.sparsity import Weight, l1


def smoothness(
    v: ArrayLike, t: Weight, smoother: str = "gradient", *, spatial_dims: int = 2
) -> Float[Array, "..."]:
    """For g = ½‖Cx‖²: (I + t CᵀC)⁻¹ v, with C the periodic gradient, Laplacian or identity.

    Tikhonov (1963).

    Example:
        >>> import jax.numpy as jnp
        >>> smoothness(jnp.ones((1, 2)), 1.0, "identity").tolist()
        [[0.5, 0.5]]
    """
    v = as_inexact(v)
    t = check_constant("Smoothness", t, v.shape, tuple(range(spatial_dims)))
    penalty = fourier.smoother_spectrum(smoother, v.shape, v.dtype, spatial_dims)
    spectrum = fourier.forward(v, spatial_dims) / (1 + cast_to_precision_of(v, t) * penalty)
    return fourier.inverse(spectrum, v.shape, spatial_dims)


def wavelet_l1(
    v: ArrayLike,
    t: Weight,
    *,
    wavelet: str = "db4",
    levels: int = 3,
    weights: Float[ArrayLike, "..."] = 1.0,
    approximation_weight: Scalar = 0.0,
    spatial_dims: int = 2,
) -> Float[Array, "..."]:
    """For g = Σ_bands w_b ‖(Wx)_b‖₁ with W orthogonal: Wᵀ soft(Wv, t·w).

    Donoho and Johnstone (1994).

    Args:
        v: The image.
        t: The weight.
        wavelet: An orthogonal wavelet, by its PyWavelets name.
        levels: The number of scales.
        weights: For the detail bands, finest first: a number, one per level, or (levels, 3).
        approximation_weight: For the coarsest image, which by default is not thresholded.
        spatial_dims: 3 for a volume, which has 7 detail bands per level.

    Example:
        >>> import jax.numpy as jnp
        >>> wavelet_l1(jnp.eye(2), 1.0, wavelet="haar", levels=1).round(5).tolist()
        [[0.5, 0.5], [0.5, 0.5]]
    """
    v = as_inexact(v)
    coefficients = wavelets.analyse(v, wavelet, levels, spatial_dims)
    t = check_constant("Wavelet", t, v.shape, tuple(range(spatial_dims)))
    bands = wavelets.band_weights(v.shape, levels, weights, approximation_weight, spatial_dims)
    shrunk = l1(coefficients, cast_to_precision_of(v, t * bands))
    return wavelets.synthesise(shrunk, wavelet, levels, spatial_dims)
