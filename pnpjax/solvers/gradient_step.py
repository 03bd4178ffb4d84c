"""Gradient steps on a denoiser's potential, with backtracking."""

from typing import Any, ClassVar, NamedTuple, Unpack

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from pnpjax._arrays import Scalar, Signal, norm, safe_sqrt
from pnpjax.errors import InputError
from pnpjax.fidelity import DataTerm
from pnpjax.priors import Denoiser
from pnpjax.solvers.driver import Record, Schedule
from pnpjax.solvers.implicit import stop_gradients
from pnpjax.solvers.objective import estimate_rounding_error, get_potential
from pnpjax.solvers.solution import Solution
from pnpjax.solvers.splitting import Options, Splitting
from pnpjax.solvers.stopping import measure_optimality

DEFAULT_RHO = 0.1
SUFFICIENT_DECREASE = 0.1
_BACKTRACKING_FACTOR = 0.6
_MAX_BACKTRACKS = 40


class GradientStepState(NamedTuple):
    x: Signal
    backtrack_count: Int[Array, ""]
    data_warm: Any


class GradientStep(Splitting):
    """The `init` and `step` of `gradient_step`."""

    accepts_lam_map: ClassVar[bool] = False

    def __check_init__(self) -> None:
        if get_potential(self.prior) is None:
            raise InputError(
                "gradient_step needs a denoiser with a potential, such as "
                "pj.load_denoiser('gradient-step'); for any other prior use pj.red or pj.admm"
            )

    def state_at(self, x: Signal) -> GradientStepState:
        return GradientStepState(x, jnp.zeros((), int), self.data.warm_start(x))

    def complete(self, params: dict[str, Scalar]) -> dict[str, Scalar]:
        return {"step": 1 / params["rho"]} | params

    def step(
        self, state: GradientStepState, lam: Scalar, rho: Scalar, step: Scalar
    ) -> tuple[GradientStepState, Record]:
        sigma = safe_sqrt(jnp.asarray(lam / rho))
        potential, gradient = jax.value_and_grad(self._compute_potential)(state.x, sigma)
        objective = (self.data.value(state.x) + rho * potential).astype(potential.dtype)
        direction = rho * gradient.conj()
        count, next_objective, is_accepted = self._backtrack(
            *stop_gradients((state, objective, direction, sigma, rho, step))
        )
        x, data_warm, size = self._take_step(state, direction, step, count)
        x = jnp.where(is_accepted, x, state.x)
        record = {
            "residual": norm(x - state.x),
            "objective": lax.stop_gradient(jnp.where(is_accepted, next_objective, objective)),
            "step": size,
            "optimality": measure_optimality(state.x - size * direction, state.x, lam, 1 / size),
        }
        return GradientStepState(x, count, data_warm), record

    @property
    def is_descent_method(self) -> bool:
        return True

    def _compute_potential(self, x: Signal, sigma: Scalar) -> Float[Array, ""]:
        denoiser = get_potential(self.prior)
        if jnp.iscomplexobj(x):
            return lax.map(
                lambda part: denoiser.value(part, sigma), jnp.stack([x.real, x.imag])
            ).sum()
        return denoiser.value(x, sigma)

    def _take_step(
        self, state: GradientStepState, direction: Signal, step: Scalar, count: Array
    ) -> tuple[Signal, Any, Array]:
        size = jnp.asarray(step * _BACKTRACKING_FACTOR**count, state.x.real.dtype)
        x, data_warm = self.data.warm_prox(state.x - size * direction, size, state.data_warm)
        return x, data_warm, size

    def _backtrack(
        self,
        state: GradientStepState,
        objective: Array,
        direction: Signal,
        sigma: Scalar,
        rho: Scalar,
        step: Scalar,
    ) -> tuple[Array, Array, Array]:
        """The first count with sufficient decrease, its objective, and whether there is one."""

        def try_next_size(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            count = carry[0] + 1
            x, _, size = self._take_step(state, direction, step, count)
            value = self.data.value(x) + rho * self._compute_potential(x, sigma)
            limit = objective - SUFFICIENT_DECREASE / size * norm(x - state.x) ** 2
            is_accepted = value <= limit + estimate_rounding_error(objective, x)
            return count, value.astype(objective.dtype), is_accepted | ~jnp.isfinite(objective)

        start = state.backtrack_count - 1, objective, jnp.array(False)
        return lax.while_loop(lambda c: ~c[2] & (c[0] < _MAX_BACKTRACKS), try_next_size, start)


def gradient_step(
    data: DataTerm,
    prior: Denoiser,
    *,
    lam: Schedule,
    steps: int,
    rho: Schedule = DEFAULT_RHO,
    step: Schedule | None = None,
    **options: Unpack[Options],
) -> Solution[GradientStepState]:
    """Minimize F(x) = f(x) + rho·g_σ(x), where g_σ is a denoiser's potential at σ = √(lam/rho).

        x ← prox_{τf}(x − τ·rho·∇g_σ(x))

    τ starts at `step`, by default 1/rho, and is multiplied by 0.6 until F decreases by at least
    (0.1/τ)‖Δx‖². So `history["objective"]` is non-increasing for any constant parameters, even
    with an inexact data step. `history["step"]` holds τ, and the residual is ‖Δx‖. The real and
    imaginary parts of a complex image have a potential each. Hurault, Leclaire and Papadakis,
    "Gradient step denoiser for convergent plug-and-play" (2022).

    Args:
        data: The data term f.
        prior: A `ConstrainedDenoiser`, a `RidgeRegularizer` or a `GradientStepDenoiser`.
        lam: The prior's weight, typically 0.3 to 1 times the noise variance.
        steps: The number of steps, or the maximum if `tol` is given.
        rho: The potential's weight. It sets σ, which should be about twice the noise level.
        step: The initial τ.
        **options: See `Options`.

    Example:
        >>> import pnpjax as pj
        >>> data = pj.LeastSquares(pj.operators.Identity((4, 4)), jnp.eye(4))
        >>> solution = gradient_step(data, pj.denoisers.RidgeRegularizer(2, 3), lam=0.1, steps=3)
        >>> bool(jnp.all(jnp.diff(solution.history["objective"]) <= 0))
        True
    """
    params = {"lam": lam, "rho": rho} | ({} if step is None else {"step": step})
    return GradientStep(data, prior).solve(params, steps, **options)
