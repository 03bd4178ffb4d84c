"""What the solvers of f(x) + lam·g(x) share: their problem, their start and their options."""

import abc
from typing import Any, ClassVar, Self, TypedDict

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from pnpjax._arrays import (
    Scalar,
    as_inexact,
    cast_to_precision_of,
    get_concrete_values,
    norm,
    safe_divide,
)
from pnpjax._callables import convert_closure
from pnpjax.errors import InputError
from pnpjax.fidelity import DataTerm
from pnpjax.priors import as_term
from pnpjax.prox.term import ScaledTerm, Signal, Term
from pnpjax.solvers.driver import (
    Metric,
    ProgressOption,
    Schedule,
    Solver,
    expand_scalar_schedule,
    iterate,
    validate_steps,
)
from pnpjax.solvers.implicit import require_fixed_point
from pnpjax.solvers.solution import Solution
from pnpjax.solvers.stopping import Scales


class Options(TypedDict, total=False):
    """The keywords that every solver takes.

    Attributes:
        x0: An array to start from, or an earlier `Solution.state` to resume.
        tol: Stop once the relative primal and dual residuals are at most `tol`.
        metric: A function of `x`, recorded after each step as `history["metric"]`.
        progress: `True` to count steps on standard error, or a function `(done, total)`.
        objective: `False` omits `history["objective"]` and its computation.
        anderson: The memory size of safeguarded Anderson acceleration; 0 by default.
        gradient: `"unrolled"`, the default, or `"implicit"`; see `iterate`.
        backward_steps: The maximum number of iterations of an implicit gradient.
        backward_tol: The relative residual at which those iterations stop.
        unconverged: `"error"`, the default, or `"truncate"`; see `iterate`.
    """

    x0: Any
    tol: Scalar | None
    metric: Metric | None
    progress: ProgressOption
    objective: bool
    anderson: int
    gradient: str
    backward_steps: int | None
    backward_tol: Scalar | None
    unconverged: str


class Splitting(Solver):
    """A solver that alternates between a data term and a prior."""

    data: DataTerm
    prior: Term = eqx.field(converter=as_term)

    accepts_lam_map: ClassVar[bool] = True

    def __check_init__(self) -> None:
        if not isinstance(self.data, DataTerm):
            raise InputError(
                f"data must be a term such as pj.LeastSquares(A, y), not {type(self.data).__name__}"
            )

    @abc.abstractmethod
    def state_at(self, x: Signal) -> Any:
        """The state whose estimate is `x`, with every auxiliary variable to match."""

    def init(self, x0: ArrayLike | None = None) -> Any:
        """The first state: at `x0`, or at the data term's own guess."""
        guess = self.data.initial_guess()
        if x0 is None:
            return self.state_at(guess)
        x0 = as_inexact(x0)
        if x0.shape != guess.shape:
            raise InputError(f"x0 has shape {x0.shape} but the unknown has shape {guess.shape}")
        start: Signal = cast_to_precision_of(guess, x0)
        return self.state_at(start.astype(jnp.result_type(start, guess)))

    def prepare(self) -> Self:
        return type(self)(self.data.prepare(), self.prior.prepare())

    def estimate_scales(self, x0: Signal) -> Scales:
        guess = self.data.initial_guess()
        # A secant, since the Lipschitz constant can be infinite or need a power iteration.
        secant = self.data.gradient(2 * guess) - self.data.gradient(guess)
        return Scales(jnp.max(jnp.abs(guess)), safe_divide(norm(secant), norm(guess)))

    def complete(self, params: dict[str, Scalar]) -> dict[str, Scalar]:
        """`params`, with a value for each that the caller may leave out."""
        return params

    def solve(
        self,
        params: dict[str, Schedule],
        steps: int,
        *,
        x0: Any = None,
        tol: Scalar | None = None,
        **options: Any,
    ) -> Solution:
        """Check the parameters, then build the start and run, in one compiled call."""
        steps, solver = validate_steps(steps), self
        lam: Any = params.get("lam")
        if self._is_map(lam):
            _check_parameter("lam", lam := as_inexact(lam))
            solver = eqx.tree_at(lambda solver: solver.prior, self, ScaledTerm(lam, self.prior))
            params = params | {"lam": 1.0}
        arrays = {
            name: expand_scalar_schedule(name, value, steps) for name, value in params.items()
        }
        for name, array in arrays.items():
            _check_parameter(name, array)
        if isinstance(x0, Solution):
            x0 = x0.state
        if x0 is not None and not hasattr(x0, "x"):
            x0 = as_inexact(x0)
        if (metric := options.get("metric")) is not None:
            start = getattr(x0, "x", x0)
            options["metric"] = convert_closure(metric, lambda: solver.init(start).x)
        solution = _run_solver(
            solver, arrays, steps, x0, None if tol is None else as_inexact(tol), options
        )
        if options.get("gradient") == "implicit" and options.get("unconverged") != "truncate":
            return require_fixed_point(solution)  # outside the compiled call, for a plain error
        return solution

    def _is_map(self, lam: Any) -> bool:
        """Whether `lam` has the shape of two or more leading axes of the unknown."""
        if not (self.accepts_lam_map and eqx.is_array(lam) and lam.ndim > 1):
            return False
        shape = jax.eval_shape(lambda: self.data.initial_guess()).shape
        return lam.shape in (shape[: lam.ndim], (*shape[:-1], 1))


@eqx.filter_jit
def _run_solver(
    solver: Splitting, params: dict, steps: int, x0: Any, tol: Scalar | None, options: dict
) -> Solution:
    resuming = hasattr(x0, "x")
    state = solver.init(x0.x if resuming else x0)
    if resuming:
        if jax.tree.structure(x0) != jax.tree.structure(state):
            raise InputError(
                "x0 is the state of another solver or prior; start from its .x instead"
            )
        state = x0
    params = cast_to_precision_of(state.x, solver.complete(params))
    return iterate(solver, state, params, steps=steps, tol=tol, **options)


def _check_parameter(name: str, array: Array) -> None:
    values = get_concrete_values(array)
    if values is None:
        return
    expected, valid = ("zero or more", values >= 0) if name == "lam" else ("positive", values > 0)
    valid &= np.isfinite(values)
    if not valid.all():
        raise InputError(f"{name} must be finite and {expected}, not {values[~valid].flat[0]:g}")
