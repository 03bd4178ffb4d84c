"""Any solver as a network whose weights are its parameters at each step."""

import inspect
from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from pnpjax._arrays import get_concrete_values
from pnpjax._module import Module
from pnpjax.errors import InputError
from pnpjax.solvers.driver import Schedule, Solver, expand_scalar_schedule, iterate, validate_steps
from pnpjax.solvers.solution import Solution


class Unrolled(Module):
    """A fixed number of a solver's steps, each with its own learned positive parameters.

    The weights are the parameters' logarithms, so they stay positive and one learning rate suits
    all scales. The problem and the prior are arguments of the call, and are not trained.

    Monga, Li and Eldar, "Algorithm unrolling" (2021).

    Args:
        params: The initial value of each keyword of the solver's `step`, as `iterate` takes it.
        steps: The number of steps.

    Example:
        >>> import pnpjax as pj
        >>> data = pj.LeastSquares(pj.operators.Identity((2,)), jnp.array([3.0, 0.5]))
        >>> network = Unrolled({"lam": 1.0, "step": 1.0}, steps=2)
        >>> network(pj.solvers.ISTA(data, pj.priors.L1())).x.tolist()
        [2.0, 0.0]
    """

    logs: dict[str, Float[Array, " steps"]]
    steps: int = eqx.field(static=True)

    def __init__(self, params: Mapping[str, Schedule], *, steps: int) -> None:
        self.steps = validate_steps(steps)
        self.logs = {
            name: make_log_schedule(name, value, self.steps) for name, value in params.items()
        }

    @property
    def params(self) -> dict[str, Float[Array, " steps"]]:
        """The current schedules. `pj.admm` and the other solvers take them as keywords."""
        return {name: jnp.exp(values) for name, values in self.logs.items()}

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor arguments that rebuild a network of this shape."""
        return {"params": dict.fromkeys(self.logs, 1.0), "steps": self.steps}

    def __call__(self, solver: Solver, state: Any = None, **options: Any) -> Solution:
        """Run `solver` from `state`, or from `solver.init()`. `options` go to `iterate`."""
        state = self.init_solver(solver, state)
        return iterate(solver, state, self.params, steps=self.steps, **options)

    def init_solver(self, solver: Solver, state: Any = None) -> Any:
        """Check that `solver.step` takes these parameters; return `state` or `solver.init()`."""
        try:
            inspect.signature(solver.step).bind(state, **self.logs)
        except TypeError as error:
            name = type(solver).__name__
            raise InputError(
                f"params do not match the signature of {name}.step: {error}"
            ) from error
        return solver.init() if state is None else state  # type: ignore[attr-defined]


def make_log_schedule(name: str, schedule: Schedule, steps: int) -> Float[Array, " steps"]:
    """Return the logarithm of a positive schedule, with one entry for each step."""
    array = expand_scalar_schedule(name, schedule, steps)
    values = get_concrete_values(array)
    if values is not None and not ((values > 0) & (values < jnp.inf)).all():
        raise InputError(f"{name} is learned as a logarithm, so it must be finite and positive")
    # A weakly typed weight would change type at its first update, and compile a second time.
    return jnp.full(steps, jnp.log(array), array.dtype)
