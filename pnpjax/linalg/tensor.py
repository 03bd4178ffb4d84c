"""The t-product algebra of real third-order tensors.

A tensor of shape (rows, columns, depth) is a matrix whose entries are tubes, multiplied by
circular convolution. A Fourier transform along the tubes turns that into one ordinary matrix
per frequency, and half of those are conjugates of the others, so only half are computed. See
Kilmer and Martin, "Factorization strategies for third-order tensors" (2011).
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Complex, Float

from pnpjax._arrays import as_inexact, matmul
from pnpjax.errors import InputError
from pnpjax.linalg.spectral import pivot_weights, singular_values

Tensor = Float[Array, "rows columns depth"]
Slices = Complex[Array, "frequencies rows columns"]


def as_tensor(x: ArrayLike) -> Tensor:
    """Convert `x` to a float array; raise `InputError` unless it is real and 3-D."""
    x = as_inexact(x)
    if x.ndim != 3 or 0 in x.shape or jnp.iscomplexobj(x):
        raise InputError(
            f"expected a real tensor with three axes, got {x.dtype} of shape {x.shape}"
        )
    return x


def to_slices(x: ArrayLike) -> Slices:
    """The `depth // 2 + 1` distinct frontal slices of the unnormalized DFT along the tubes."""
    return jnp.moveaxis(jnp.fft.rfft(as_tensor(x)), -1, 0)


def from_slices(slices: Slices, depth: int) -> Tensor:
    """The inverse of `to_slices`."""
    return jnp.fft.irfft(jnp.moveaxis(slices, 0, -1), depth)


def average_over_slices(values: Float[Array, " frequencies"], depth: int) -> Float[Array, ""]:
    """Average over all `depth` frequencies, given `values` on the distinct ones."""
    return (values.sum() + values[1 : (depth + 1) // 2].sum()) / depth


def t_product(a: ArrayLike, b: ArrayLike) -> Tensor:
    """(A ∗ B)[:, :, k] = Σⱼ A[:, :, k − j] B[:, :, j], with indices modulo the depth.

    Example:
        >>> t_product(jnp.array([[[1.0, 2.0]]]), jnp.array([[[3.0, 4.0]]])).tolist()
        [[[11.0, 10.0]]]
    """
    a, b = as_tensor(a), as_tensor(b)
    if (a.shape[1], a.shape[2]) != (b.shape[0], b.shape[2]):
        raise InputError(
            f"a t-product needs shapes (m, n, d) and (n, p, d), got {a.shape} and {b.shape}"
        )
    return from_slices(matmul(to_slices(a), to_slices(b)), a.shape[2])


def t_transpose(a: ArrayLike) -> Tensor:
    """Aᵀ[:, :, k] = A[:, :, −k]ᵀ, so that (A ∗ B)ᵀ = Bᵀ ∗ Aᵀ.

    Example:
        >>> t_transpose(jnp.array([[[1.0, 2.0, 3.0]]])).tolist()
        [[[1.0, 3.0, 2.0]]]
    """
    return jnp.roll(as_tensor(a)[..., ::-1], 1, axis=-1).swapaxes(0, 1)


def t_identity(size: int, depth: int) -> Tensor:
    """The unit of the t-product: an identity matrix followed by zero slices.

    Example:
        >>> t_identity(1, 3).tolist()
        [[[1.0, 0.0, 0.0]]]
    """
    return jnp.zeros((size, size, depth)).at[..., 0].set(jnp.eye(size))


def t_inverse(a: ArrayLike) -> Tensor:
    """The tensor B with A ∗ B = B ∗ A = I.

    Example:
        >>> t_inverse(jnp.array([[[3.0, 1.0]]])).tolist()
        [[[0.375, -0.125]]]
    """
    a = as_tensor(a)
    if a.shape[0] != a.shape[1]:
        raise InputError(f"only a tensor of shape (n, n, d) has an inverse, got {a.shape}")
    return from_slices(jnp.linalg.inv(to_slices(a)), a.shape[2])


def t_svd(a: ArrayLike) -> tuple[Tensor, Tensor, Tensor]:
    """The thin t-SVD: A = U ∗ S ∗ Vᵀ, with Uᵀ ∗ U = Vᵀ ∗ V = I and every slice of S diagonal.

    Like any SVD it has no derivative where singular values coincide; `pj.prox.tensor_svt` has one.

    Example:
        >>> [factor.shape for factor in t_svd(jnp.ones((5, 3, 4)))]
        [(5, 3, 4), (3, 3, 4), (3, 3, 4)]
    """
    a = as_tensor(a)
    depth, slices = a.shape[2], to_slices(a)
    # Slices that are their own conjugates need real factors; a complex SVD may add any phase.
    real = np.array([0] if depth % 2 else [0, depth // 2])
    u, s, vh = (
        factor.at[real].set(real_factor)
        for factor, real_factor in zip(
            jnp.linalg.svd(slices, full_matrices=False),
            jnp.linalg.svd(slices[real].real, full_matrices=False),
            strict=True,
        )
    )
    diagonal = s[..., None] * jnp.eye(s.shape[-1], dtype=s.dtype)
    return from_slices(u, depth), from_slices(diagonal, depth), t_transpose(from_slices(vh, depth))


def tensor_nuclear_norm(
    a: ArrayLike, *, weights: ArrayLike = 1.0, pivot: int | None = None
) -> Float[Array, ""]:
    """(1/depth) Σₖ Σᵢ wᵢ σᵢ(Âₖ) over all slices Âₖ of the DFT along the tubes.

    `weights` and `pivot` set wᵢ as in `pj.prox.svt`. See Lu et al., "Tensor robust principal
    component analysis with a new tensor nuclear norm" (2020).

    Example:
        >>> float(tensor_nuclear_norm(t_identity(3, 4)))
        3.0
    """
    a = as_tensor(a)
    s = singular_values(to_slices(a))
    if pivot is not None:
        weights = weights * pivot_weights(s, s, pivot)
    return average_over_slices(jnp.sum(s * jnp.asarray(weights), -1), a.shape[2])
