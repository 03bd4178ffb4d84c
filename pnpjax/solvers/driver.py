"""The entry point that runs every iterative method."""

import numbers
import sys
from collections.abc import Callable, Mapping
from typing import Any

from jaxtyping import PyTree

from pnpjax._arrays import Scalar, as_inexact
from pnpjax._callables import convert_closure
from pnpjax.errors import InputError, require_choice
from pnpjax.solvers import implicit
from pnpjax.solvers.base import Estimate, Metric, Record, Solver
from pnpjax.solvers.loop import LoopSettings, run_loop
from pnpjax.solvers.parameters import (
    Schedule,
    expand_scalar_schedule,
    expand_schedule,
    parse_parameters,
    validate_steps,
)
from pnpjax.solvers.solution import Solution

__all__ = [
    "Estimate",
    "Metric",
    "ProgressOption",
    "Record",
    "Schedule",
    "Solver",
    "expand_scalar_schedule",
    "expand_schedule",
    "iterate",
    "validate_steps",
]

ProgressOption = bool | Callable[[int, int], None]


def iterate(
    solver: Solver,
    state: Any,
    params: Mapping[str, Schedule | PyTree],
    *,
    steps: int,
    tol: Scalar | None = None,
    metric: Metric | None = None,
    progress: ProgressOption = False,
    objective: bool = True,
    anderson: int = 0,
    gradient: str = "unrolled",
    backward_steps: int | None = None,
    backward_tol: Scalar | None = None,
    unconverged: str = "error",
) -> Solution:
    """Apply `solver.step` repeatedly, in one compiled loop.

    Args:
        solver: The method and its problem.
        state: The first state, or `Solution.state` to resume.
        params: Keyword arguments of `solver.step`. Each is a number, a function of the step's
            index (an Optax schedule, say), or a list, array or pytree of arrays with one entry
            per step along the first axis. An array with the shape of the image `state.x`, or of
            its first two axes, is a parameter map: every step receives all of it.
        steps: The maximum number of steps.
        tol: Stop once `history["error"] <= tol`. The error is at least `residual / ‖x‖`.
        metric: A function of `x`, recorded after each step as `history["metric"]`.
        progress: `True` to count steps on standard error, or a function `(done, total)`.
        objective: `False` omits `history["objective"]` and its computation.
        anderson: The memory size of safeguarded Anderson acceleration, typically 5 to 10. Zero
            disables it. It needs constant `params`.
        gradient: `"unrolled"` differentiates the steps taken. `"implicit"` differentiates the
            fixed point at the last step's parameters, in memory that does not grow with `steps`.
        backward_steps: The maximum number of iterations of an implicit gradient. Defaults to
            `steps`.
        backward_tol: The relative residual at which those iterations stop.
        unconverged: What an implicit gradient does if either pass has not converged. `"error"`
            raises. `"truncate"` uses the iterations so far, or zero if either pass diverged.

    Example:
        >>> import jax.numpy as jnp, pnpjax as pj
        >>> data = pj.LeastSquares(pj.operators.Identity((2,)), jnp.array([3.0, 0.5]))
        >>> solver = pj.solvers.ISTA(data, pj.priors.L1())
        >>> iterate(solver, solver.init(), {"lam": 1.0, "step": 1.0}, steps=2).x.tolist()
        [2.0, 0.0]
    """
    steps = validate_steps(steps)
    parameters = parse_parameters(params, steps, state.x.shape)
    require_choice("gradient", gradient, ("unrolled", "implicit"))
    require_choice("unconverged", unconverged, ("error", "truncate"))
    if isinstance(anderson, bool) or not isinstance(anderson, numbers.Integral) or anderson < 0:
        raise InputError(f"anderson must be a memory size, such as 5, or 0, not {anderson!r}")
    if anderson and parameters.schedules:
        names = ", ".join(parameters.schedules)
        raise InputError(f"anderson needs constant parameters, but got a schedule for {names}")

    report = _print_progress if progress is True else progress or None
    settings = LoopSettings(steps, int(anderson), report, objective, gradient == "unrolled")
    tol = None if tol is None else as_inexact(tol)
    metric = None if metric is None else convert_closure(metric, lambda: state.x)
    if settings.is_unrolled:
        if backward_steps is not None or backward_tol is not None or unconverged != "error":
            raise InputError(
                'backward_steps, backward_tol and unconverged need gradient="implicit"'
            )
        return run_loop(solver, state, parameters, tol, metric, settings)
    backward = implicit.BackwardOptions(
        steps if backward_steps is None else validate_steps(backward_steps, "backward_steps"),
        None if backward_tol is None else as_inexact(backward_tol),
        unconverged == "error",
    )
    solution = implicit.run_to_fixed_point(
        solver, state, parameters, tol, metric, settings, backward
    )
    return implicit.require_fixed_point(solution) if backward.is_strict else solution


def _print_progress(done: int, total: int) -> None:
    print(f"\rstep {done}/{total}", end="\n" if done == total else "", file=sys.stderr, flush=True)
