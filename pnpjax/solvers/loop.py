"""The compiled loop: steps, history, early stopping and progress reports."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from pnpjax._arrays import as_inexact, norm
from pnpjax.solvers import anderson
from pnpjax.solvers.base import Metric, Record, Solver
from pnpjax.solvers.parameters import Parameters
from pnpjax.solvers.solution import Solution
from pnpjax.solvers.stopping import compute_error, compute_status, detect_drift


@dataclass(frozen=True)
class LoopSettings:
    """The static options of `run_loop`."""

    steps: int
    memory_size: int = 0
    report: Callable[[int, int], None] | None = None
    records_objective: bool = True
    is_unrolled: bool = True


class _Carry(NamedTuple):
    state: Any
    memory: anderson.Memory | None
    step_count: Int[Array, ""]
    is_done: Bool[Array, ""]


def apply_step(solver: Solver, state: Any, params: dict[str, Any]) -> tuple[Any, Record]:
    """`solver.step`, without promotion of the state by a double-precision parameter or prior."""
    next_state, record = solver.step(state, **params)
    dtypes = jax.tree.map(jnp.result_type, state)
    return jax.tree.map(lax.convert_element_type, next_state, dtypes), dict(record)


@eqx.filter_jit
def run_loop(
    solver: Solver,
    state: Any,
    params: Parameters,
    tol: Array | None,
    metric: Metric | None,
    settings: LoopSettings,
) -> Solution:
    """Run `solver` from `state`. Reverse-mode differentiation needs `settings.is_unrolled`."""
    solver = solver.prepare()
    scales = lax.stop_gradient(solver.estimate_scales(state.x))

    def run_step(index: Array | int, state: Any) -> tuple[Any, Record]:
        state, record = apply_step(solver, state, params.select_step(index))
        optimality = record.pop("optimality", None)
        if tol is not None or not settings.is_unrolled:
            arguments = lax.stop_gradient((state.x, record["residual"], optimality))
            record["error"] = compute_error(*arguments, scales.curvature)
        return state, record

    def advance(carry: _Carry) -> tuple[_Carry, tuple[Record, Array]]:
        step, memory = functools.partial(run_step, carry.step_count), carry.memory
        if memory is None:
            state, record = step(carry.state)
        else:
            is_descent = solver.is_descent_method
            state, record, memory = anderson.accelerate_step(step, carry.state, memory, is_descent)
        record = {k: v for k, v in record.items() if k != "objective" or settings.records_objective}
        if metric is not None:
            record["metric"] = jax.tree.map(as_inexact, metric(state.x))
        is_done = carry.is_done
        if tol is not None:
            is_done = (record["error"] <= tol) | ~jnp.isfinite(norm(state.x))
        l1_norm = jnp.sum(jnp.abs(lax.stop_gradient(state.x)))
        return _Carry(state, memory, carry.step_count + 1, is_done), (record, l1_norm)

    memory = None
    if settings.memory_size:
        memory = anderson.init_memory(functools.partial(run_step, 0), state, settings.memory_size)
    start = _Carry(state, memory, jnp.zeros((), int), jnp.zeros((), bool))
    if settings.is_unrolled:
        end, (history, l1_norms) = _run_scan(advance, start, settings, tol is not None)
    else:
        end, (history, l1_norms) = _run_while_loop(advance, start, settings)

    x, residuals = lax.stop_gradient((end.state.x, history["residual"]))
    is_drifting = not params.schedules and detect_drift(
        x, residuals, l1_norms, end.step_count, scales.peak
    )
    status = compute_status(x, residuals, end.step_count, end.is_done, is_drifting)
    return Solution(end.state.x, history, status, end.state, end.step_count)


def _run_scan(
    advance: Callable, start: _Carry, settings: LoopSettings, can_stop: bool
) -> tuple[_Carry, Any]:
    # Recomputing a step in the backward pass is faster than storing its inner loops.
    advance = jax.checkpoint(advance, prevent_cse=False)

    def advance_unless_done(carry: _Carry) -> tuple[_Carry, Any]:
        skipped = _fill_with_nan(jax.eval_shape(advance, carry)[1])
        return lax.cond(carry.is_done, lambda carry: (carry, skipped), advance, carry)

    body = jax.checkpoint(advance_unless_done, prevent_cse=False) if can_stop else advance

    def advance_and_report(carry: _Carry, _: None) -> tuple[_Carry, Any]:
        next_carry, outputs = body(carry)
        _report_progress(settings, carry, next_carry)  # outside the checkpoint, so only once
        return next_carry, outputs

    return lax.scan(advance_and_report, start, length=settings.steps)


def _run_while_loop(advance: Callable, start: _Carry, settings: LoopSettings) -> tuple[_Carry, Any]:
    advance = jax.jit(advance)  # traced once, for its shapes and for the loop

    def advance_and_store(loop_state: tuple[_Carry, Any]) -> tuple[_Carry, Any]:
        carry, buffers = loop_state
        next_carry, outputs = advance(carry)
        _report_progress(settings, carry, next_carry)
        return next_carry, jax.tree.map(
            lambda b, o: b.at[carry.step_count].set(o), buffers, outputs
        )

    buffers = _fill_with_nan(jax.eval_shape(advance, start)[1], settings.steps)
    return lax.while_loop(
        lambda loop_state: ~loop_state[0].is_done & (loop_state[0].step_count < settings.steps),
        advance_and_store,
        (start, buffers),
    )


def _fill_with_nan(shapes: Any, *leading: int) -> Any:
    return jax.tree.map(lambda leaf: jnp.full((*leading, *leaf.shape), jnp.nan, leaf.dtype), shapes)


def _report_progress(settings: LoopSettings, before: _Carry, after: _Carry) -> None:
    if (report := settings.report) is None:
        return

    def call_report(was_done: Array, step_count: Array, is_done: Array) -> None:
        if not was_done:
            report(int(step_count), int(step_count) if is_done else settings.steps)

    jax.debug.callback(call_report, before.is_done, after.step_count, after.is_done)
