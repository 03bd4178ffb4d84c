"""Regularization by denoising."""

from typing import Unpack

from pnpjax._arrays import Scalar, Signal, norm
from pnpjax.fidelity import DataTerm
from pnpjax.priors import Prior
from pnpjax.solvers.driver import Record, Schedule
from pnpjax.solvers.gradient_step import DEFAULT_RHO
from pnpjax.solvers.ista import ISTAState, get_finite_lipschitz
from pnpjax.solvers.objective import record_objective
from pnpjax.solvers.solution import Solution
from pnpjax.solvers.splitting import Options, Splitting
from pnpjax.solvers.stopping import Optimality, measure_optimality


class RED(Splitting):
    """The `init` and `step` of `red`."""

    def state_at(self, x: Signal) -> ISTAState:
        return ISTAState(x, self.prior.warm_start(x))

    def complete(self, params: dict[str, Scalar]) -> dict[str, Scalar]:
        if "step" in params:
            return params
        return params | {"step": 1 / (get_finite_lipschitz(self.data) + params["rho"])}

    def step(
        self, state: ISTAState, lam: Scalar, rho: Scalar, step: Scalar
    ) -> tuple[ISTAState, Record]:
        v = state.x
        denoised, warm = self.prior.warm_prox(v, lam / rho, state.prior_warm)
        update = (self.data.gradient(v) + (v - denoised) * rho) * step
        distance = measure_optimality(v, denoised, lam, rho).prior_change
        coupling = rho / 2 * norm(v - denoised) ** 2
        record = {
            "residual": norm(update),
            "optimality": Optimality(1 / step, step * rho * distance),
            **record_objective(self.data, self.prior, v, v, denoised, lam, rho, coupling),
        }
        return ISTAState(v - update, warm), record

    @property
    def is_descent_method(self) -> bool:
        return True


def red(
    data: DataTerm,
    prior: Prior,
    *,
    lam: Schedule,
    steps: int,
    rho: Schedule = DEFAULT_RHO,
    step: Schedule | None = None,
    **options: Unpack[Options],
) -> Solution[ISTAState]:
    """Regularization by denoising, in its gradient form, with the denoiser at σ = √(lam/rho).

        x ← x − step·(∇f(x) + rho·(x − D(x, σ)))

    `step` defaults to 1/(L + rho), which is stable for a non-expansive denoiser. The residual is
    the change in x. An objective exists only if x − D(x) is a gradient: it is f + rho·g_σ for a
    gradient-step denoiser, and f plus a Moreau envelope for a regularizer. The history holds its
    value before each step. The other arguments are those of `admm`. Romano, Elad and Milanfar,
    "The little engine that could: regularization by denoising" (2017).

    Example:
        >>> import jax.numpy as jnp, pnpjax as pj
        >>> data = pj.LeastSquares(pj.operators.Identity((2,)), jnp.array([3.0, 6.0]))
        >>> red(data, lambda x, sigma: x / 2, lam=1.0, rho=1.0, steps=20).x.round(4).tolist()
        [2.0, 4.0]
    """
    params = {"lam": lam, "rho": rho} | ({} if step is None else {"step": step})
    return RED(data, prior).solve(params, steps, **options)
