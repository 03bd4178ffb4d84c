"""Half-quadratic splitting."""

from typing import Any, NamedTuple, Unpack

from pnpjax._arrays import Scalar, norm
from pnpjax.fidelity import DataTerm
from pnpjax.priors import Prior
from pnpjax.prox.term import Signal
from pnpjax.solvers.driver import Record, Schedule
from pnpjax.solvers.objective import record_objective
from pnpjax.solvers.solution import Solution
from pnpjax.solvers.splitting import Options, Splitting
from pnpjax.solvers.stopping import measure_optimality


class HQSState(NamedTuple):
    x: Signal
    data_warm: Any
    prior_warm: Any


class HQS(Splitting):
    """The `init` and `step` of `hqs`."""

    def state_at(self, x: Signal) -> HQSState:
        return HQSState(x, self.data.warm_start(x), self.prior.warm_start(x))

    def step(self, state: HQSState, lam: Scalar, rho: Scalar) -> tuple[HQSState, Record]:
        fitted, data_warm = self.data.warm_prox(state.x, 1 / rho, state.data_warm)
        x, prior_warm = self.prior.warm_prox(fitted, lam / rho, state.prior_warm)
        coupling = rho / 2 * norm(fitted - x) ** 2
        record = {
            "residual": norm(x - state.x),
            "optimality": measure_optimality(fitted, x, lam, rho),
            **record_objective(self.data, self.prior, fitted, fitted, x, lam, rho, coupling),
        }
        return HQSState(x, data_warm, prior_warm), record

    @property
    def is_descent_method(self) -> bool:
        return True


def hqs(
    data: DataTerm,
    prior: Prior,
    *,
    lam: Schedule,
    rho: Schedule,
    steps: int,
    **options: Unpack[Options],
) -> Solution[HQSState]:
    """Minimise f(w) + (rho/2)‖w − x‖² + lam·g(x) alternately. Arguments are as in `admm`.

        x ← prox_{(lam/rho) g}(prox_{f/rho}(x))

    This approaches the minimum of f + lam·g only as `rho` grows, so give it a rising schedule.
    With a denoiser, a few such steps make a strong restorer. The residual is the change in x.
    Geman and Yang (1995); Zhang et al., "Plug-and-play image restoration with deep denoiser
    prior" (2021).

    Example:
        >>> import jax.numpy as jnp, pnpjax as pj
        >>> data = pj.LeastSquares(pj.operators.Identity((2,)), jnp.array([3.0, 0.5]))
        >>> hqs(data, pj.priors.L1(), lam=1.0, rho=1.0, steps=30).x.round(4).tolist()
        [1.0, 0.0]
    """
    return HQS(data, prior).solve({"lam": lam, "rho": rho}, steps, **options)
