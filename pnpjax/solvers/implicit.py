"""Derivatives of a fixed point, which need no record of the steps that computed it."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, PyTree

from pnpjax._arrays import get_concrete_values, norm
from pnpjax.solvers import anderson
from pnpjax.solvers.base import Metric, Record, Solver
from pnpjax.solvers.loop import LoopSettings, apply_step, run_loop
from pnpjax.solvers.parameters import Parameters
from pnpjax.solvers.solution import Solution

_FORWARD_MESSAGE = (
    'gradient="implicit" needs a converged solve: increase steps, or pass unconverged="truncate" '
    'or gradient="unrolled"'
)
_BACKWARD_MESSAGE = (
    'gradient="implicit" needs a converged solve, and its backward pass did not converge: increase '
    'backward_steps, or pass unconverged="truncate"'
)
_DEFAULT_TOL = 1e-4
# If the second half of a geometric series is under this fraction of its sum, under 5% is missing.
_MAX_TAIL_FRACTION = 0.18
_MAX_TERM_GROWTH = 10.0


class BackwardOptions(NamedTuple):
    """`backward_steps`, `backward_tol` and `unconverged == "error"` of `iterate`."""

    steps: int
    tol: Array | None
    is_strict: bool


@eqx.filter_jit
def run_to_fixed_point(
    solver: Solver,
    state: Any,
    params: Parameters,
    tol: Array | None,
    metric: Metric | None,
    settings: LoopSettings,
    backward: BackwardOptions,
) -> Solution:
    """`run_loop`, differentiated as the solution of s = step(s): ds = (I − J)⁻¹ d(step)."""
    solution = run_loop(*stop_gradients((solver, state, params, tol, metric, settings)))
    solution = stop_gradients(solution)  # a prior may close over traced values
    solver, last_params = solver.prepare(), params.select_step(solution.steps - 1)
    variables, counters = eqx.partition(solution.state, eqx.is_inexact_array)

    def compute_update(variables: PyTree) -> PyTree:
        output, _ = apply_step(solver, eqx.combine(variables, counters), last_params)
        return jax.tree.map(jnp.subtract, eqx.filter(output, eqx.is_inexact_array), variables)

    def solve_linear(linear: Callable[[PyTree], PyTree], b: PyTree) -> PyTree:
        total, is_summed, is_bounded = _sum_series(linear, b, backward, settings.memory_size)
        if backward.is_strict:
            return _raise_unless(total, _is_at_fixed_point(solution), is_summed)
        return jax.tree.map(lambda leaf: jnp.where(is_bounded & ~solution.failed, leaf, 0), total)

    if not backward.is_strict:
        # A zero cotangent times the Jacobian at a non-finite state would still be NaN.
        variables = jax.tree.map(lambda leaf: jnp.where(solution.failed, 0, leaf), variables)
    root = lax.custom_root(
        compute_update,
        variables,
        lambda _, root: root,
        lambda linear, b: lax.custom_linear_solve(linear, b, solve_linear, solve_linear),
    )
    state = jax.tree.map(
        lambda original, leaf: jnp.where(
            solution.failed & (not backward.is_strict), original, leaf
        ),
        solution.state,
        eqx.combine(root, counters),
    )
    # A fixed point has no path, and a zero derivative of the history would mislead.
    marker = _mark_undefined(state.x.real.sum())
    history = jax.tree.map(lambda leaf: leaf + marker.astype(leaf.dtype), solution.history)
    return Solution(state.x, history, solution.status, state, solution.steps)


def require_fixed_point(solution: Solution) -> Solution:
    """`solution`, whose derivative outside `jit` raises a plain error if it has not converged."""
    x = _check_on_differentiation(solution.x, _is_at_fixed_point(solution))
    return Solution(x, solution.history, solution.status, solution.state, solution.steps)


def stop_gradients(tree: PyTree) -> PyTree:
    """`tree` with no derivative through its arrays."""
    return jax.tree.map(lambda leaf: lax.stop_gradient(leaf) if eqx.is_array(leaf) else leaf, tree)


def _is_at_fixed_point(solution: Solution) -> Bool[Array, ""]:
    error = lax.stop_gradient(solution.history["error"])[solution.steps - 1]
    return solution.converged | ((error <= _DEFAULT_TOL) & ~solution.failed)


def _sum_series(
    linear: Callable[[PyTree], PyTree], b: PyTree, options: BackwardOptions, memory_size: int
) -> tuple[PyTree, Bool[Array, ""], Bool[Array, ""]]:
    """Solve (J − I)w = b by the Neumann series; also whether it converged, and stayed bounded.

    The series converges as the solve itself does, and unlike a Krylov method tolerates parts of
    the state that are not unique, such as the dual of TV. Christianson, "Reverse accumulation and
    attractive fixed points" (1994).
    """
    b_norm = anderson.compute_tree_norm(b)
    tol = jnp.finfo(b_norm.dtype).eps ** (2 / 3) if options.tol is None else options.tol

    def add_term(total: PyTree) -> tuple[PyTree, Record]:
        term = jax.tree.map(jnp.subtract, linear(total), b)
        return jax.tree.map(jnp.add, total, term), {"residual": anderson.compute_tree_norm(term)}

    def run_step(carry: tuple) -> tuple:
        index, _, total, midpoint, memory = carry
        if memory is None:
            total, record = add_term(total)
        else:
            total, record, memory = anderson.accelerate_step(add_term, total, memory, False)
        midpoint = jnp.where(index < options.steps // 2, total.x, midpoint)
        return index + 1, record["residual"], total, midpoint, memory

    zeros = jax.tree.map(jnp.zeros_like, b)
    memory = anderson.init_memory(add_term, zeros, memory_size) if memory_size else None
    _, residual, total, midpoint, _ = lax.while_loop(
        lambda carry: (carry[0] < options.steps) & (carry[1] > tol * b_norm),
        run_step,
        (0, b_norm, zeros, zeros.x, memory),
    )
    # A non-finite cotangent, such as that of the history, propagates instead of raising.
    is_summed = ~(residual > tol * b_norm)
    if options.tol is None:
        is_summed |= norm(total.x - midpoint) <= _MAX_TAIL_FRACTION * norm(total.x)
    total = jax.tree.map(lambda leaf: jnp.where(jnp.isfinite(b_norm), leaf, jnp.nan), total)
    return total, is_summed, residual <= _MAX_TERM_GROWTH * b_norm


def _raise_unless(tree: PyTree, is_at_fixed_point: Array, is_summed: Array) -> PyTree:
    """`tree`, or a run-time error whose last line is the cause."""

    def check_status(is_at_fixed_point: Array, is_summed: Array) -> Array:
        if not (is_at_fixed_point.all() and is_summed.all()):
            raise RuntimeError(_BACKWARD_MESSAGE if is_at_fixed_point.all() else _FORWARD_MESSAGE)
        return is_summed

    call = functools.partial(
        jax.pure_callback, check_status, is_summed, vmap_method="broadcast_all"
    )
    is_valid = lax.cond(
        is_at_fixed_point & is_summed, jnp.logical_and, call, is_at_fixed_point, is_summed
    )
    return jax.tree.map(lambda leaf: jnp.where(is_valid, leaf, jnp.nan), tree)


@jax.custom_jvp
def _check_on_differentiation(x: Array, is_at_fixed_point: Array) -> Array:
    return x


@_check_on_differentiation.defjvp
def _check_on_differentiation_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    is_at_fixed_point = get_concrete_values(primals[1])
    if is_at_fixed_point is not None and not is_at_fixed_point:
        raise RuntimeError(_FORWARD_MESSAGE)
    return primals[0], tangents[0]


@jax.custom_jvp
def _mark_undefined(x: Array) -> Array:
    return 0 * jnp.isnan(x).astype(x.dtype)  # depends on x, to be batched like its tangent


_mark_undefined.defjvp(lambda primals, tangents: (_mark_undefined(*primals), jnp.nan * tangents[0]))
