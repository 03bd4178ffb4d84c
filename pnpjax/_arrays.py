"""Array conventions that every layer shares."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Inexact, PyTree

HIGHEST = jax.lax.Precision.HIGHEST  # GPUs would otherwise multiply in TF32

Scalar = Float[ArrayLike, ""]
Shape = tuple[int, ...]
Signal = Inexact[Array, "..."]


def get_network_precision() -> jax.lax.Precision | None:
    """Full precision for a network's layers, unless `jax.default_matmul_precision` is set."""
    return None if jax.default_matmul_precision.value else HIGHEST


def as_inexact(x: ArrayLike) -> Inexact[Array, "..."]:
    """`x` as a JAX array of at least single precision, whatever its byte order."""
    if not isinstance(x, jax.Array) and hasattr(x, "__array__"):
        x = np.asarray(x)
        if x.dtype.kind in "biu":
            x = x.astype(np.float32)  # before JAX wraps 64-bit integers round to 32 bits
        x = x.astype(x.dtype.newbyteorder("="), copy=False)
    array = jnp.asarray(x)
    dtype = jnp.promote_types(array.dtype, jnp.float32)
    return array if array.dtype == dtype else array.astype(dtype)


def get_namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any of `arrays` is a JAX array, else `numpy`.

    Estimators run on small NumPy samples in milliseconds, where XLA would compile for seconds.
    """
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np


def matmul(a: ArrayLike, b: ArrayLike) -> Array:
    """`a @ b` at full precision."""
    return jnp.matmul(a, b, precision=HIGHEST)


def pad_by_reflection(array: Array, widths: Sequence[int | tuple[int, int]]) -> Array:
    """`jnp.pad` of the leading axes in the mode "reflect", as gathers, which compile faster."""
    for axis, width in enumerate(widths):
        if np.any(width):
            indices = np.pad(np.arange(array.shape[axis]), width, "reflect")
            array = jnp.take(array, indices, axis, mode="clip")
    return array


def choose_batch_size(values: int) -> int:
    """How many items of this size a loop should take together: a CPU's cache, or a GPU's fill."""
    return max((2**17 if jax.default_backend() == "cpu" else 2**25) // values, 1)


def squared_magnitude(x: Inexact[Any, "*shape"]) -> Float[Any, "*shape"]:
    """|x|², which unlike `abs(x) ** 2` takes no root."""
    return x.real**2 + x.imag**2 if jnp.iscomplexobj(x) else x * x


def safe_sqrt(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """√x with a derivative of zero, not infinity, at zero. NaN passes through."""
    zero = x <= 0
    return jnp.where(zero, 0, jnp.sqrt(jnp.where(zero, 1, x)))


def safe_divide(numerator: ArrayLike, denominator: ArrayLike) -> Array:
    """The quotient, or zero where the denominator is zero, with finite derivatives."""
    zero = jnp.asarray(denominator) == 0
    return jnp.where(zero, 0, numerator / jnp.where(zero, 1, denominator))


def norm(x: Inexact[Array, "..."]) -> Float[Array, ""]:
    """The Euclidean norm of all entries, differentiable at zero."""
    return safe_sqrt(jnp.sum(squared_magnitude(x)))


def cast_to_precision_of(like: Inexact[Array, "..."], tree: PyTree) -> PyTree:
    """`tree` with its real and complex arrays in the precision of `like`."""
    real = jnp.finfo(like.dtype).dtype

    def convert_leaf(leaf: Any) -> Any:
        if not eqx.is_inexact_array(leaf):
            return leaf
        dtype = jnp.promote_types(real, jnp.complex64) if jnp.iscomplexobj(leaf) else real
        return jnp.asarray(leaf, dtype)

    return jax.tree.map(convert_leaf, tree)


def get_concrete_values(x: Any) -> np.ndarray | None:
    """`x` as a NumPy array, or `None` while it is being traced and cannot be checked."""
    return None if isinstance(x, jax.core.Tracer) else np.asarray(x)
