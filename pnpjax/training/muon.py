"""Muon for convolutional networks, arranged to cost little beside a small batch."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PyTree

from pnpjax._arrays import norm, safe_divide

_QUINTIC = (3.4445, -4.775, 2.0315)  # Jordan et al.: steep at 0, and maps (0, 1] to about 1
_ITERATION_COUNT = 4
_VECTOR_STEP = 3.0


def muon(
    learning_rate: optax.ScalarOrSchedule, *, decay: float = 0.0
) -> optax.GradientTransformation:
    """Nesterov momentum M, with each kernel's step replaced by about M (MᵀM)^(-1/2).

    A kernel counts as a matrix with its last axis as columns. Vectors and scalars step along
    their normalized momentum. Unlike `optax.contrib.muon`, this iterates on the small matrix MᵀM
    and not on M, which for 3×3 kernels takes under half the operations. Stored checkpoints hold
    its state, whose layout differs from Optax's.

    Jordan et al., "Muon: An optimizer for hidden layers in neural networks", 2024.

    Args:
        learning_rate: About the spectral norm of a kernel's step.
        decay: Weight decay, as a multiple of the learning rate.

    >>> gradient = jnp.diag(jnp.array([5.0, 0.5]))
    >>> optimizer = muon(1.0)
    >>> step, _ = optimizer.update(gradient, optimizer.init(gradient), gradient)
    >>> bool(jnp.allclose(jnp.diag(step), -1, atol=0.35))
    True
    """
    return optax.chain(
        optax.trace(0.95, nesterov=True),
        optax.stateless(lambda momentum, _: _compute_directions(momentum)),
        optax.add_decayed_weights(decay),
        optax.scale_by_learning_rate(learning_rate),
    )


def _compute_directions(momentum: PyTree) -> PyTree:
    """Arrays of one shape are batched, since a GPU is slow at many small products."""
    leaves, structure = jax.tree.flatten(momentum)
    stacks = {
        shape: iter(
            jax.vmap(_compute_direction)(jnp.stack([x for x in leaves if x.shape == shape]))
        )
        for shape in dict.fromkeys(leaf.shape for leaf in leaves)
    }
    return structure.unflatten(next(stacks[leaf.shape]).astype(leaf.dtype) for leaf in leaves)


def _compute_direction(momentum: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    unit = safe_divide(momentum, norm(momentum))
    if unit.ndim < 2:
        return _VECTOR_STEP * unit.size**0.5 * unit
    matrix = unit.reshape(-1, unit.shape[-1])
    inputs, outputs = matrix.shape
    if inputs >= outputs:
        return _orthogonalize_columns(matrix).reshape(unit.shape)
    return (outputs / inputs) ** 0.5 * _orthogonalize_columns(matrix.T).T.reshape(unit.shape)


def _orthogonalize_columns(tall: Float[Array, "m n"]) -> Float[Array, "m n"]:
    with jax.default_matmul_precision("highest"):
        gram = tall.T @ tall
        bound = jnp.maximum(norm(gram), 1e-20)
        identity = jnp.eye(len(gram), dtype=gram.dtype)
        gram, factor = gram / bound, identity * jax.lax.rsqrt(bound)
        a, b, c = _QUINTIC
        for _ in range(_ITERATION_COUNT):
            polynomial = a * identity + b * gram + c * gram @ gram
            gram, factor = polynomial @ gram @ polynomial, factor @ polynomial
        return tall @ factor
