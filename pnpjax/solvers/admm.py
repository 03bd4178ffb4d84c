"""The alternating direction method of multipliers."""

from typing import Any, NamedTuple, Unpack

import jax.numpy as jnp

from pnpjax._arrays import Scalar, norm
from pnpjax.fidelity import DataTerm
from pnpjax.priors import Prior
from pnpjax.prox.term import Signal
from pnpjax.solvers.consensus import ConsensusADMM
from pnpjax.solvers.driver import Record, Schedule
from pnpjax.solvers.objective import get_potential, record_splitting_objective
from pnpjax.solvers.solution import Solution
from pnpjax.solvers.splitting import Options, Splitting
from pnpjax.solvers.stopping import measure_optimality


class ADMMState(NamedTuple):
    x: Signal
    multiplier: Signal  # rho·u, which keeps its meaning when rho changes
    data_warm: Any
    prior_warm: Any


class ADMM(Splitting):
    """The `init` and `step` of `admm`."""

    def state_at(self, x: Signal) -> ADMMState:
        return ADMMState(x, jnp.zeros_like(x), self.data.warm_start(x), self.prior.warm_start(x))

    def step(self, state: ADMMState, lam: Scalar, rho: Scalar) -> tuple[ADMMState, Record]:
        shifted = state.x + state.multiplier / rho
        fitted, data_warm = self.data.warm_prox(shifted, 1 / rho, state.data_warm)
        u = shifted - fitted
        v = fitted - u
        x, prior_warm = self.prior.warm_prox(v, lam / rho, state.prior_warm)
        record = {
            "residual": norm(x - fitted),
            "change": norm(x - state.x),
            "optimality": measure_optimality(v, x, lam, rho),
            **record_splitting_objective(self.data, self.prior, fitted, v, x, lam, rho),
        }
        return ADMMState(x, u * rho, data_warm, prior_warm), record

    @property
    def is_descent_method(self) -> bool:
        return get_potential(self.prior) is not None


def admm(
    data: DataTerm,
    prior: Prior,
    *,
    lam: Schedule,
    rho: Schedule,
    steps: int,
    **options: Unpack[Options],
) -> Solution:
    """Minimize f(x) + lam·g(x) by ADMM. With a denoiser for g, this is PnP-ADMM.

        w ← prox_{f/rho}(x + u);   u ← u + x − w;   x ← prox_{(lam/rho) g}(w − u)

    A denoiser runs at sigma = √(lam/rho). The residual is ‖x − w‖. For convex terms `rho` affects
    only the speed. Boyd et al., "Distributed optimization and statistical learning via the
    alternating direction method of multipliers" (2011); Venkatakrishnan et al. (2013).

    Args:
        data: The data term f.
        prior: A regularizer g, or a denoiser `(x, sigma) -> x`. Each term of a sum, and each
            `Analysis`, gets a variable of its own; see `ConsensusADMM`.
        lam: The prior's weight: a number, one value per step, a function of the step's index, or
            a map with the shape of the image or of its leading axes.
        rho: The penalty: a number, one value per step, or a function.
        steps: The number of steps, or the maximum if `tol` is given.
        **options: See `Options`.

    Example:
        >>> import pnpjax as pj
        >>> data = pj.LeastSquares(pj.operators.Identity((2,)), jnp.array([3.0, 0.5]))
        >>> admm(data, pj.priors.L1(), lam=1.0, rho=1.0, steps=30).x.round(4).tolist()
        [2.0, 0.0]
    """
    solver = ADMM(data, prior)
    summands = solver.data.get_summands() + solver.prior.get_summands()
    if len(summands) > 2 or any(summand.operator is not None for summand in summands):
        solver = ConsensusADMM(data, prior)
    return solver.solve({"lam": lam, "rho": rho}, steps, **options)
