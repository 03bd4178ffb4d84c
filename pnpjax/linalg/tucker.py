"""Products of a tensor with a matrix on each axis, and Tucker approximation."""

from collections.abc import Sequence

import jax.numpy as jnp
from jaxtyping import Array, Float

from pnpjax._arrays import HIGHEST, Shape, matmul

Tensor = Float[Array, "..."]
Factors = tuple[Float[Array, "_ _"], ...]


def mode_products(x: Tensor, matrices: Sequence[Array | None]) -> Tensor:
    """x ×₁ M₁ ×₂ M₂ …, where `None` skips an axis.

    >>> mode_products(jnp.ones((2, 3, 4)), [None, jnp.ones((1, 3)), jnp.ones((5, 4))]).shape
    (2, 1, 5)
    """
    axes, operands = list(range(x.ndim)), []
    result = axes.copy()
    for axis, matrix in enumerate(matrices):
        if matrix is not None:
            result[axis] = x.ndim + axis
            operands += [matrix, [x.ndim + axis, axis]]
    return jnp.einsum(x, axes, *operands, result, precision=HIGHEST)


def leading_vectors(x: Tensor, axis: int, rank: int) -> Float[Array, "size rank"]:
    """The first left singular vectors of `x` unfolded along `axis`, from its Gram matrix."""
    unfolded = jnp.moveaxis(x, axis, 0).reshape(x.shape[axis], -1)
    return jnp.linalg.eigh(matmul(unfolded, unfolded.T))[1][:, ::-1][:, :rank]


def hosvd(x: Tensor, ranks: Shape) -> Factors:
    """Orthonormal factors of a Tucker approximation, each from its own unfolding of `x`."""
    return tuple(leading_vectors(x, axis, rank) for axis, rank in enumerate(ranks))


def hooi_sweep(x: Tensor, factors: Factors) -> tuple[Tensor, Factors]:
    """Update each factor in turn. Returns the projection of `x`, and the new factors.

    No sweep raises the error. De Lathauwer, De Moor and Vandewalle, "On the best rank-1 and
    rank-(R1, R2, …, RN) approximation of higher-order tensors" (2000).

    >>> x = jnp.einsum("i,j,k", jnp.arange(2.0), jnp.ones(3), jnp.arange(4.0))
    >>> bool(jnp.allclose(hooi_sweep(x, hosvd(x, (1, 1, 1)))[0], x, atol=1e-5))
    True
    """
    updated = list(factors)
    for axis, factor in enumerate(factors):
        others = [None if k == axis else other.T for k, other in enumerate(updated)]
        updated[axis] = leading_vectors(mode_products(x, others), axis, factor.shape[1])
    core = mode_products(x, [factor.T for factor in updated])
    return mode_products(core, updated), tuple(updated)
