"""Parameter selection by gradient descent through the solve."""

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from pnpjax._arrays import get_concrete_values, safe_sqrt, squared_magnitude
from pnpjax.errors import InputError
from pnpjax.prox.nnx_modules import partition_trainable
from pnpjax.solvers.driver import ProgressOption, Record, Solver, iterate, validate_steps
from pnpjax.tuning.mean_loss import (
    MeanLoss,
    Objectives,
    Params,
    TunableSolve,
    convert_params,
    require_finite_loss,
)
from pnpjax.tuning.objectives import Loss

if TYPE_CHECKING:
    from optax import GradientTransformation

Offsets = Float[Array, " n"]  # z in the docstring of `fit`


class Fit(NamedTuple):
    """The result of `fit`. `pj.plot.tuning` draws it.

    Attributes:
        best: The parameters with the minimum loss over all steps.
        loss: That loss.
        params: The values at each step, for each name.
        losses: The loss at each step; NaN where the solve failed.
    """

    best: Params
    loss: Loss
    params: Params
    losses: Float[Array, " steps"]


def fit(
    solve: TunableSolve,
    data: Any,
    start: Mapping[str, Any],
    objective: Objectives = None,
    *,
    steps: int = 50,
    optimizer: "GradientTransformation | None" = None,
    tol: float | None = 0.01,
    progress: ProgressOption = False,
) -> Fit:
    """Minimize `objective` over the parameters of `solve`, in one compiled loop.

    A parameter that starts positive is p = p₀ exp(z), so it stays positive and its units do not
    matter. Any other is p = p₀ + z rms(p₀). The optimizer updates z. Where a solve fails, the fit
    backtracks halfway to the best point so far.

    Args:
        solve: `(data, **params) -> Solution` or array.
        data: The problem, or a list of problems over which to average.
        start: The initial value for each name: a number, a schedule, any pytree of arrays, or a
            network. In a Flax NNX module, only `nnx.Param` variables are fitted.
        objective: `Truth`, `SURE` or by default `Withheld()`; or a list with one per problem.
        steps: The maximum number of steps. Each costs about four solves.
        optimizer: Any Optax optimizer, L-BFGS included. The default is Rprop (Riedmiller and
            Braun, 1993), which has no learning rate to choose.
        tol: Stop once no z changes by more than this.
        progress: `True` to count steps on standard error, or a function `(done, total)`.

    Example:
        >>> import pnpjax as pj
        >>> def solve(y, lam):
        ...     return y / (1 + lam)
        >>> tuned = fit(solve, jnp.array([6.0]), {"lam": 100.0}, pj.tuning.Truth([2.0]))
        >>> round(float(tuned.best["lam"]), 1)
        2.0
    """
    optimizer = _get_default_optimizer() if optimizer is None else optimizer
    trainable, frozen = partition_trainable(convert_params(start))
    if not jax.tree.leaves(trainable):
        raise InputError(f"start has no floating-point value to fit under {', '.join(start)}")
    descent = _Descent(MeanLoss(solve, data, objective), trainable, frozen, optimizer)
    best, loss, params, losses, count = _run_descent(descent, validate_steps(steps), tol, progress)
    require_finite_loss(loss, "at start; choose other initial values")
    if get_concrete_values(count) is not None:
        params, losses = jax.tree.map(lambda leaf: leaf[: int(count)], (params, losses))
    return Fit(eqx.combine(best, frozen), loss, params, losses)


class _State(NamedTuple):
    x: Float[Array, ""]  # 1, since the driver's tolerance is relative to it
    offsets: Offsets
    optimizer_state: Any
    best_offsets: Offsets
    best_loss: Loss


class _Descent(Solver):
    mean_loss: MeanLoss
    start: Params
    frozen: Params
    optimizer: Any = eqx.field(static=True)

    def init(self) -> _State:
        offsets = jnp.zeros_like(ravel_pytree(self.start)[0])
        best_loss = jnp.full((), jnp.inf, offsets.dtype)
        return _State(jnp.ones(()), offsets, self.optimizer.init(offsets), offsets, best_loss)

    def decode_params(self, offsets: Offsets) -> Params:
        return jax.tree.map(_apply_offset, self.start, ravel_pytree(self.start)[1](offsets))

    def step(self, state: _State) -> tuple[_State, Record]:
        from optax import with_extra_args_support

        def compute_loss(offsets: Offsets) -> Loss:
            params = eqx.combine(self.decode_params(offsets), self.frozen)
            return self.mean_loss(params).astype(offsets.dtype)

        offsets, previous = state.offsets, state.optimizer_state
        loss, gradient = jax.value_and_grad(compute_loss)(offsets)
        update, optimizer_state = with_extra_args_support(self.optimizer).update(
            gradient, previous, offsets, value=loss, grad=gradient, value_fn=compute_loss
        )
        is_finite = jnp.isfinite(loss) & jnp.isfinite(gradient).all()
        is_best = is_finite & (loss < state.best_loss)
        best, best_loss = _select_tree(
            is_best, (offsets, loss), (state.best_offsets, state.best_loss)
        )
        update, optimizer_state = _select_tree(
            is_finite, (update, optimizer_state), ((best - offsets) / 2, previous)
        )
        record = {"residual": abs(update).max(), "loss": loss, "offsets": offsets}
        return _State(state.x, offsets + update, optimizer_state, best, best_loss), record


@eqx.filter_jit
def _run_descent(
    descent: _Descent, steps: int, tol: float | None, progress: ProgressOption
) -> tuple[Any, ...]:
    run = iterate(descent, descent.init(), {}, steps=steps, tol=tol, progress=progress)
    best = descent.decode_params(run.state.best_offsets)
    trajectory = jax.vmap(descent.decode_params)(run.history["offsets"])
    return best, run.state.best_loss, trajectory, run.history["loss"], run.steps


@functools.cache  # one object, so that a second fit reuses the compiled loop
def _get_default_optimizer() -> "GradientTransformation":
    from pnpjax.tuning.rprop import make_rprop  # Optax is slow to import, and `sweep` needs none

    return make_rprop()


def _apply_offset(start: Array, offset: Array) -> Array:
    is_positive, rms = (start > 0).all(), safe_sqrt(squared_magnitude(start).mean())
    scaled = start * jnp.exp(jnp.where(is_positive, offset, 0))
    return jnp.where(is_positive, scaled, start + offset * jnp.where(rms > 0, rms, 1))


def _select_tree(condition: Array, if_true: Any, if_false: Any) -> Any:
    return jax.tree.map(functools.partial(jnp.where, condition), if_true, if_false)
