"""Safeguarded Anderson acceleration of a fixed-point iteration s ← T(s).

Each step evaluates T once, at an extrapolation of the previous outputs. A result that fails the
safeguard is discarded, the memory is cleared, and the next step is a plain one. So the state is
always an output of T. Walker and Ni, "Anderson acceleration for fixed-point iterations" (2011);
Fu, Zhang and Boyd, "Anderson accelerated Douglas-Rachford splitting" (2020).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PyTree

from pnpjax._arrays import HIGHEST, safe_sqrt, squared_magnitude
from pnpjax.solvers.base import Record
from pnpjax.solvers.objective import estimate_rounding_error

Step = Callable[[Any], tuple[Any, Record]]

_RIDGE = 1e-6
# The n-th accepted extrapolation has a residual under _ENVELOPE·r₀/n^1.01, a summable sequence.
_ENVELOPE = 1e3
_MAX_RESIDUAL_GROWTH = 2.0


class Memory(NamedTuple):
    """The last differences of outputs T(s) and of updates T(s) − s, in ring buffers."""

    output_differences: PyTree
    update_differences: PyTree
    gram: Float[Array, "size size"]
    update: PyTree
    record: Record
    first_residual: Float[Array, ""]
    difference_count: Int[Array, ""]  # −1 before the first step
    accepted_count: Int[Array, ""]


def init_memory(step: Step, state: Any, size: int) -> Memory:
    """An empty memory for `size` differences."""
    variables = jax.tree.map(jnp.zeros_like, eqx.filter(state, eqx.is_inexact_array))
    buffers = jax.tree.map(lambda leaf: jnp.zeros((size, *leaf.shape), leaf.dtype), variables)
    record = jax.tree.map(jnp.zeros_like, jax.eval_shape(step, state)[1])
    gram = jnp.zeros((size, size), jnp.finfo(state.x.dtype).dtype)
    counts = jnp.array(-1, int), jnp.array(0, int)
    return Memory(buffers, buffers, gram, variables, record, record["residual"], *counts)


def accelerate_step(
    step: Step, state: Any, memory: Memory, is_descent_method: bool
) -> tuple[Any, Record, Memory]:
    """One evaluation of `step`. After a rejection, the state and the record are unchanged."""
    variables, counters = eqx.partition(state, eqx.is_inexact_array)
    weights = _solve_weights(memory)
    if is_descent_method:
        # Under negative curvature the extrapolation points uphill, to a saddle point. Reverse it.
        overlap = jnp.sum(weights * _compute_products(memory.output_differences, memory.update))
        weights = jnp.where(overlap > compute_tree_norm(memory.update) ** 2, -weights, weights)
    candidate = jax.tree.map(
        lambda leaf, rows: leaf - _compute_inner_products(weights, rows, 1).astype(leaf.dtype),
        variables,
        memory.output_differences,
    )
    output, record = step(eqx.combine(candidate, counters))
    is_extrapolated = memory.difference_count > 0
    is_accepted = ~is_extrapolated | _check_safeguard(record, memory, state.x, is_descent_method)

    def select_leaf(accepted: PyTree, rejected: PyTree) -> PyTree:
        return jax.tree.map(lambda a, b: jnp.where(is_accepted, a, b), accepted, rejected)

    update = select_leaf(
        _subtract_trees(eqx.filter(output, eqx.is_inexact_array), candidate), memory.update
    )
    output, record = select_leaf((output, record), (state, memory.record))
    row = memory.difference_count % len(weights)

    def store_leaf(buffers: PyTree, values: PyTree) -> PyTree:
        return jax.tree.map(lambda rows, value: rows.at[row].set(value), buffers, values)

    update_difference = _subtract_trees(update, memory.update)
    update_differences = store_leaf(memory.update_differences, update_difference)
    products = _compute_products(update_differences, update_difference).astype(weights.dtype)
    output_difference = _subtract_trees(eqx.filter(output, eqx.is_inexact_array), variables)
    memory = Memory(
        store_leaf(memory.output_differences, output_difference),
        update_differences,
        memory.gram.at[row].set(products).at[:, row].set(products),
        update,
        record,
        jnp.where(memory.difference_count < 0, record["residual"], memory.first_residual),
        jnp.where(is_accepted, memory.difference_count + 1, 0),
        memory.accepted_count + (is_accepted & is_extrapolated),
    )
    return output, record, memory


def compute_tree_norm(tree: PyTree) -> Float[Array, ""]:
    """The Euclidean norm of all leaves."""
    return safe_sqrt(jnp.asarray(sum(squared_magnitude(a).sum() for a in jax.tree.leaves(tree))))


def _solve_weights(memory: Memory) -> Float[Array, " size"]:
    """argmin ‖update − Σ weightᵢ·update_differenceᵢ‖, with zero weight on unused rows."""
    diagonal = jnp.diag(memory.gram)
    is_used = (jnp.arange(len(diagonal)) < memory.difference_count) & (diagonal > 0)
    scale = jnp.where(is_used, jax.lax.rsqrt(jnp.where(is_used, diagonal, 1)), 0)
    system = scale[:, None] * memory.gram * scale + jnp.diag(jnp.where(is_used, _RIDGE, 1))
    products = _compute_products(memory.update_differences, memory.update)
    weights = scale * jnp.linalg.solve(system, scale * products.astype(scale.dtype))
    return jnp.where(is_used, weights, 0).astype(diagonal.dtype)


def _check_safeguard(
    record: Record, memory: Memory, x: Array, is_descent_method: bool
) -> Bool[Array, ""]:
    envelope = _ENVELOPE * memory.first_residual / (memory.accepted_count + 1) ** 1.01
    if is_descent_method and "objective" in record:
        previous = memory.record["objective"]
        is_improved = record["objective"] <= previous + estimate_rounding_error(previous, x)
    else:
        is_improved = record["residual"] <= _MAX_RESIDUAL_GROWTH * memory.record["residual"]
    return is_improved & (record["residual"] <= envelope)


def _compute_products(buffers: PyTree, vector: PyTree) -> Float[Array, " size"]:
    def multiply_leaf(rows: Array, leaf: Array) -> Array:
        return _compute_inner_products(rows, leaf.conj(), leaf.ndim).real

    return jnp.asarray(sum(jax.tree.leaves(jax.tree.map(multiply_leaf, buffers, vector))))


def _compute_inner_products(first: Array, second: Array, axis_count: int) -> Array:
    return jnp.tensordot(first, second, axis_count, precision=HIGHEST)


def _subtract_trees(first: PyTree, second: PyTree) -> PyTree:
    return jax.tree.map(jnp.subtract, first, second)
