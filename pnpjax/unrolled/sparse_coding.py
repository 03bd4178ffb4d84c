"""Validation, initialization and the layer loop of LISTA and its coupled variants."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from pnpjax._arrays import Shape, cast_to_precision_of, get_concrete_values
from pnpjax.errors import InputError
from pnpjax.fidelity import LeastSquares
from pnpjax.operators import Matrix
from pnpjax.solvers.driver import Estimate, Solver, iterate
from pnpjax.solvers.solution import Solution


def run_layers(
    layer: Solver, data: LeastSquares, params: dict[str, Array], options: dict[str, Any]
) -> Solution[Estimate]:
    """Run `iterate` from x = 0, with one layer for each threshold."""
    start = Estimate(jnp.zeros(data.operator.input_shape, data.y.dtype))
    params = cast_to_precision_of(data.y, params)
    return iterate(layer, start, params, steps=len(params["threshold"]), **options)


def validate_problem(data: LeastSquares, shape: Shape) -> None:
    """Raise `InputError` unless `data` is real least squares with a matrix of `shape`."""
    if not isinstance(data, LeastSquares):
        raise InputError(f"data must be pj.LeastSquares(A, y), got {type(data).__name__}")
    (m, n), operator = shape, data.operator
    if (operator.input_shape, operator.output_shape) != ((n,), (m,)):
        raise InputError(
            f"the network is for a {m}×{n} matrix, but the operator maps {operator.input_shape} "
            f"to {operator.output_shape}"
        )
    if operator.complex_input or jnp.iscomplexobj(data.y):
        raise InputError("learned sparse coding needs a real operator and real measurements")


def as_real_matrix(matrix: ArrayLike) -> Matrix:
    """Convert `matrix` to an operator; raise `InputError` if it is complex."""
    operator = Matrix(matrix)
    if operator.complex_input:
        raise InputError("learned sparse coding needs a real matrix")
    return operator


def compute_lipschitz(matrix: ArrayLike) -> tuple[Array, Array]:
    """Return A as an array, and L = ‖A‖²."""
    a = as_real_matrix(matrix).matrix
    values = get_concrete_values(a)
    if values is not None and not 0 < abs(values).sum() < jnp.inf:
        raise InputError("matrix must be finite and not all zero")
    return a, jnp.linalg.norm(a, 2) ** 2


def fill_fields(skeleton: Any, **values: Array) -> Any:
    """Set the named fields of `skeleton`, broadcasting each value to its field's shape."""
    arrays = [jnp.broadcast_to(value, getattr(skeleton, k).shape) for k, value in values.items()]
    return eqx.tree_at(lambda network: [getattr(network, k) for k in values], skeleton, arrays)


def sample_matrices(key: Array, shape: Shape) -> Array:
    """Sample Gaussian matrices with a spectral norm of about 1."""
    return jax.random.normal(key, shape) / (2 * max(shape[-2:]) ** 0.5)
