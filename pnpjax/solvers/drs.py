"""Douglas-Rachford splitting."""

from typing import Any, NamedTuple, Unpack

from pnpjax._arrays import Scalar, norm
from pnpjax.fidelity import DataTerm
from pnpjax.priors import Prior
from pnpjax.prox.term import Signal
from pnpjax.solvers.driver import Record, Schedule
from pnpjax.solvers.objective import get_potential, record_splitting_objective
from pnpjax.solvers.solution import Solution
from pnpjax.solvers.splitting import Options, Splitting
from pnpjax.solvers.stopping import measure_optimality


class DRSState(NamedTuple):
    x: Signal
    z: Signal
    data_warm: Any
    prior_warm: Any


class DRS(Splitting):
    """The `init` and `step` of `drs`."""

    def state_at(self, x: Signal) -> DRSState:
        return DRSState(x, x, self.data.warm_start(x), self.prior.warm_start(x))

    def step(self, state: DRSState, lam: Scalar, rho: Scalar) -> tuple[DRSState, Record]:
        fitted, data_warm = self.data.warm_prox(state.z, 1 / rho, state.data_warm)
        v = 2 * fitted - state.z
        x, prior_warm = self.prior.warm_prox(v, lam / rho, state.prior_warm)
        record = {
            "residual": norm(x - fitted),
            "change": norm(x - state.x),
            "optimality": measure_optimality(v, x, lam, rho),
            **record_splitting_objective(self.data, self.prior, fitted, v, x, lam, rho),
        }
        return DRSState(x, state.z + x - fitted, data_warm, prior_warm), record

    @property
    def is_descent_method(self) -> bool:
        return get_potential(self.prior) is not None


def drs(
    data: DataTerm,
    prior: Prior,
    *,
    lam: Schedule,
    rho: Schedule,
    steps: int,
    **options: Unpack[Options],
) -> Solution[DRSState]:
    """Minimise f(x) + lam·g(x) by Douglas-Rachford splitting. The arguments are those of `admm`.

        w ← prox_{f/rho}(z);   x ← prox_{(lam/rho) g}(2w − z);   z ← z + x − w

    The residual is the change in z. For constant `rho` the estimates are those of `admm`, with
    z = x + u. Lions and Mercier (1979); Ryu et al., "Plug-and-play methods provably converge with
    properly trained denoisers" (2019).

    Example:
        >>> import jax.numpy as jnp, pnpjax as pj
        >>> data = pj.LeastSquares(pj.operators.Identity((2,)), jnp.array([3.0, 0.5]))
        >>> drs(data, pj.priors.L1(), lam=1.0, rho=1.0, steps=30).x.round(4).tolist()
        [2.0, 0.0]
    """
    return DRS(data, prior).solve({"lam": lam, "rho": rho}, steps, **options)
