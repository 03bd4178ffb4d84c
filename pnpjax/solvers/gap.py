"""Generalised alternating projection."""

from typing import Any, NamedTuple, Unpack

import jax.numpy as jnp
from jax import lax

from pnpjax._arrays import Scalar, norm, safe_divide
from pnpjax.errors import InputError
from pnpjax.fidelity import LeastSquares
from pnpjax.priors import Prior
from pnpjax.prox.term import Signal
from pnpjax.solvers.driver import Record, Schedule
from pnpjax.solvers.objective import record_objective
from pnpjax.solvers.solution import Solution
from pnpjax.solvers.splitting import Options, Splitting
from pnpjax.solvers.stopping import measure_optimality


class GAPState(NamedTuple):
    x: Signal
    multiplier: Signal | None  # the sum of all corrections, if the solver is accelerated
    prior_warm: Any


class GAP(Splitting):
    """The `init` and `step` of `gap` with `accelerated=False`."""

    def __check_init__(self) -> None:
        if not isinstance(self.data, LeastSquares):
            raise InputError(
                f"GAP projects onto Ax = y, so it needs pj.LeastSquares(A, y), not "
                f"{type(self.data).__name__}"
            )

    def state_at(self, x: Signal) -> GAPState:
        return GAPState(x, None, self.prior.warm_start(x))

    def step(self, state: GAPState, lam: Scalar) -> tuple[GAPState, Record]:
        fitted = self.data.prox(state.x, self._compute_projection_weight())
        u = None if state.multiplier is None else state.multiplier + fitted - state.x
        target = fitted if u is None else fitted + u
        x, prior_warm = self.prior.warm_prox(target, lam, state.prior_warm)
        residual = norm(x - (state.x if u is None else fitted))
        record = {
            "residual": residual,
            "optimality": measure_optimality(target, x, lam, None),
            **record_objective(None, self.prior, x, target, x, lam, 1.0),
        }
        return GAPState(x, u, prior_warm), record

    def _compute_projection_weight(self) -> Scalar:
        """Infinity, or nearly for conjugate gradients, which diverge on a singular system."""
        data: Any = self.data
        if data.operator.spectrum_bounds() is not None:
            return jnp.inf
        power = safe_divide(norm(data.operator.apply_adjoint(data.y)), norm(data.y)) ** 2
        return lax.stop_gradient(1 / (power * jnp.finfo(power.dtype).eps ** 0.5))


class AcceleratedGAP(GAP):
    """The `init` and `step` of `gap`."""

    def state_at(self, x: Signal) -> GAPState:
        return GAPState(x, jnp.zeros_like(x), self.prior.warm_start(x))


def gap(
    data: LeastSquares,
    prior: Prior,
    *,
    lam: Schedule,
    steps: int,
    accelerated: bool = True,
    **options: Unpack[Options],
) -> Solution[GAPState]:
    """Minimise g(x) subject to Ax = y, for measurements with next to no noise.

        w ← x + Aᵀ(AAᵀ)⁻¹(y − Ax);   u ← u + w − x;   x ← prox_{lam·g}(w + u)

    A denoiser runs at sigma = √lam. This is `admm` as `rho` falls to zero with `lam / rho` fixed,
    so use `admm` for noisy data. The projection is exact where the operator's data step is.
    Liao, Li and Carin, "Generalized alternating projection for weighted-l2,1 minimization" (2014);
    Yuan et al., "Plug-and-play algorithms for large-scale snapshot compressive imaging" (2020).

    Args:
        data: The operator and its measurements.
        prior: A regulariser g, or a denoiser `(x, sigma) -> x`.
        lam: The strength of the prior's step: a number, one value per step, or a function of the
            step's index.
        steps: The number of steps, or the most if `tol` is given.
        accelerated: If false, u stays zero. That is the same limit of `hqs`, and it meets the
            measurements only as `lam` falls to zero.
        **options: See `Options`.

    Example:
        >>> import pnpjax as pj
        >>> data = pj.LeastSquares(pj.operators.Matrix(jnp.array([[1.0, 2.0]])), jnp.array([4.0]))
        >>> abs(gap(data, pj.priors.L1(), lam=1.0, steps=100).x).round(3).tolist()
        [0.0, 2.0]
    """
    return (AcceleratedGAP if accelerated else GAP)(data, prior).solve(
        {"lam": lam}, steps, **options
    )
