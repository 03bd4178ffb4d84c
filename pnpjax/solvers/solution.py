"""What every solve returns."""

import enum

import equinox as eqx
import numpy as np
from jaxtyping import Array, Bool, Inexact, Int, Shaped

from pnpjax._arrays import get_concrete_values


class Status(enum.IntEnum):
    """How a solve ended. `Solution.status` holds one of these as an integer array."""

    CONVERGED = 0
    STEP_LIMIT = 1
    DIVERGED = 2
    NON_FINITE = 3


_MESSAGES = {
    Status.CONVERGED: "converged: the error fell below the tolerance",
    Status.STEP_LIMIT: "ran all its steps",
    Status.DIVERGED: "diverged: the residual or x grew; check the step, rho and the prior",
    Status.NON_FINITE: "met NaN or infinity; check the data, the parameters and the prior",
}


class Solution[State](eqx.Module):
    """The result of a solve.

    Attributes:
        x: The estimate.
        history: One array per recorded quantity, with one entry per step. Entries after an
            early stop are NaN.
        status: A `Status` code.
        state: The solver's whole state. Pass it as `x0` to resume.
        steps: The number of steps taken.
    """

    x: Inexact[Array, "..."]
    history: dict[str, Shaped[Array, "steps ..."]]
    status: Int[Array, ""]
    state: State
    steps: Int[Array, ""]

    def __repr__(self) -> str:
        codes, steps = get_concrete_values(self.status), get_concrete_values(self.steps)
        if codes is None or steps is None or codes.dtype.kind not in "iu":
            return eqx.tree_pformat(self)
        names = np.array([status.name for status in Status])[codes]
        return (
            f"Solution(status={names}, steps={steps}, x={eqx.tree_pformat(self.x)}, "
            f"history={list(self.history)})"
        )

    @property
    def converged(self) -> Bool[Array, "..."]:
        """Whether the stopping test was met."""
        return self.status == Status.CONVERGED

    @property
    def failed(self) -> Bool[Array, "..."]:
        """Whether the solve diverged or met non-finite values."""
        return self.status >= Status.DIVERGED

    @property
    def message(self) -> str:
        """The status in words. Not available inside `jit`."""
        return _MESSAGES[Status(int(self.status))]
