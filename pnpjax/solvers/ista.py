"""Proximal gradient descent, plain and accelerated."""

from typing import Any, NamedTuple, Unpack

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pnpjax._arrays import Scalar, get_concrete_values, norm
from pnpjax.errors import InputError
from pnpjax.fidelity import DataTerm
from pnpjax.priors import Prior
from pnpjax.prox.term import Signal
from pnpjax.solvers.driver import Record, Schedule
from pnpjax.solvers.objective import record_objective
from pnpjax.solvers.solution import Solution
from pnpjax.solvers.splitting import Options, Splitting
from pnpjax.solvers.stopping import measure_optimality


class ISTAState(NamedTuple):
    x: Signal
    prior_warm: Any


class FISTAState(NamedTuple):
    x: Signal
    extrapolated: Signal
    inertia: Float[Array, ""]
    prior_warm: Any


def get_finite_lipschitz(data: DataTerm) -> Float[Array, ""]:
    """`data.lipschitz`, from which a default step follows."""
    lipschitz = data.lipschitz
    if (known := get_concrete_values(lipschitz)) is not None and not np.isfinite(known):
        raise InputError(
            f"the gradient of {type(data).__name__} has no Lipschitz constant, so give a step, or "
            "use pj.admm"
        )
    return lipschitz


class _ProximalGradient(Splitting):
    def complete(self, params: dict[str, Scalar]) -> dict[str, Scalar]:
        if "step" in params:
            return params
        lipschitz = get_finite_lipschitz(self.data)
        return params | {"step": 1 / jnp.where(lipschitz == 0, 1, lipschitz)}

    def _apply_forward_backward(
        self, start: Signal, warm: Any, lam: Scalar, step: Scalar
    ) -> tuple[Signal, Any, Record]:
        v = start - step * self.data.gradient(start)
        x, warm = self.prior.warm_prox(v, lam * step, warm)
        record = {
            "residual": norm(x - start),
            "optimality": measure_optimality(v, x, lam, 1 / step),
            **record_objective(self.data, self.prior, x, v, x, lam, 1 / step),
        }
        return x, warm, record


class ISTA(_ProximalGradient):
    """The `init` and `step` of `ista`."""

    def state_at(self, x: Signal) -> ISTAState:
        return ISTAState(x, self.prior.warm_start(x))

    def step(self, state: ISTAState, lam: Scalar, step: Scalar) -> tuple[ISTAState, Record]:
        x, warm, record = self._apply_forward_backward(state.x, state.prior_warm, lam, step)
        return ISTAState(x, warm), record

    @property
    def is_descent_method(self) -> bool:
        return True


class FISTA(_ProximalGradient):
    """The `init` and `step` of `fista`."""

    def state_at(self, x: Signal) -> FISTAState:
        return FISTAState(x, x, jnp.ones((), x.real.dtype), self.prior.warm_start(x))

    def step(self, state: FISTAState, lam: Scalar, step: Scalar) -> tuple[FISTAState, Record]:
        x, warm, record = self._apply_forward_backward(
            state.extrapolated, state.prior_warm, lam, step
        )
        inertia = (1 + jnp.sqrt(1 + 4 * state.inertia**2)) / 2
        extrapolated = x + (state.inertia - 1) / inertia * (x - state.x)
        record["change"] = norm(x - state.x)
        return FISTAState(x, extrapolated, inertia, warm), record


def ista(
    data: DataTerm,
    prior: Prior,
    *,
    lam: Schedule,
    step: Schedule | None = None,
    steps: int,
    **options: Unpack[Options],
) -> Solution[ISTAState]:
    """Minimise f(x) + lam·g(x) by proximal gradient descent. With a denoiser, this is PnP-FBS.

        x ← prox_{step·lam·g}(x − step·∇f(x))

    `step` defaults to 1/L, and must stay under 2/L. A denoiser runs at sigma = √(step·lam). The
    residual is the change in x, and the other arguments are those of `admm`. Daubechies, Defrise
    and De Mol (2004).

    Example:
        >>> import pnpjax as pj
        >>> data = pj.LeastSquares(pj.operators.Identity((2,)), jnp.array([3.0, 0.5]))
        >>> ista(data, pj.priors.L1(), lam=1.0, steps=1).x.tolist()
        [2.0, 0.0]
    """
    return ISTA(data, prior).solve(_collect_parameters(lam, step), steps, **options)


def fista(
    data: DataTerm,
    prior: Prior,
    *,
    lam: Schedule,
    step: Schedule | None = None,
    steps: int,
    **options: Unpack[Options],
) -> Solution[FISTAState]:
    """`ista` with momentum, whose objective error falls as 1/k² for `step` up to 1/L.

        x' ← the ISTA step from z;   s' ← (1 + √(1 + 4s²))/2;   z ← x' + (s − 1)/s' · (x' − x)

    The residual is ‖x' − z‖, before z moves. Beck and Teboulle, "A fast iterative
    shrinkage-thresholding algorithm for linear inverse problems" (2009).

    Example:
        >>> import pnpjax as pj
        >>> data = pj.LeastSquares(pj.operators.Identity((2,)), jnp.array([3.0, 0.5]))
        >>> fista(data, pj.priors.L1(), lam=1.0, steps=5).x.tolist()
        [2.0, 0.0]
    """
    if options.get("gradient") == "implicit":
        raise InputError('gradient="implicit" needs a fixed point, and momentum has none; use ista')
    if options.get("anderson"):
        raise InputError("anderson replaces momentum; use it with ista, not fista")
    return FISTA(data, prior).solve(_collect_parameters(lam, step), steps, **options)


def _collect_parameters(lam: Schedule, step: Schedule | None) -> dict[str, Schedule]:
    return {"lam": lam} if step is None else {"lam": lam, "step": step}
