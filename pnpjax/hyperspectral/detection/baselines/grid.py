"""Differences between neighboring pixels, and the linear systems that they lead to."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import HIGHEST, matmul
from pnpjax.linalg.cosines import build_dct_matrix
from pnpjax.linalg.tensor import Tensor

Slopes = tuple[Float[Array, "row_pairs columns depth"], Float[Array, "rows column_pairs depth"]]


def compute_gradient(x: Tensor) -> Slopes:
    """∇x: down the columns and along the rows, with nothing across the border."""
    return jnp.diff(x, axis=0), jnp.diff(x, axis=1)


def apply_gradient_adjoint(slopes: Slopes) -> Tensor:
    """∇ᵀ applied to a pair like that of `compute_gradient`."""
    down, along = slopes
    down, along = jnp.pad(down, [(1, 1), (0, 0), (0, 0)]), jnp.pad(along, [(0, 0), (1, 1), (0, 0)])
    return -jnp.diff(down, axis=0) - jnp.diff(along, axis=1)


def solve_smooth(b: Tensor, diagonal: ArrayLike, weight: ArrayLike) -> Tensor:
    """(diagonal + weight ∇ᵀ∇)⁻¹ b, with one `diagonal` for each image of `b`, or one for all.

    The cosine transform diagonalises ∇ᵀ∇. At the size of a tile, it is fastest as a matrix.
    """
    (down, down_values), (along, along_values) = (
        _diagonalize_laplacian(n, b.dtype) for n in b.shape[:2]
    )

    def apply_transform(x: Tensor, down: np.ndarray, along: np.ndarray) -> Tensor:
        x = jnp.tensordot(down, x, 1, precision=HIGHEST)
        return matmul(jnp.broadcast_to(along, (len(x), *along.shape)), x)

    values = diagonal + weight * np.add.outer(down_values, along_values)[..., None]
    return apply_transform(apply_transform(b, down, along) / values, down.T, along.T)


def _diagonalize_laplacian(size: int, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvectors of one axis's ∇ᵀ∇ as rows, and its eigenvalues."""
    values = 2 - 2 * np.cos(np.pi * np.arange(size) / size)
    return build_dct_matrix(size).astype(dtype), values.astype(dtype)
