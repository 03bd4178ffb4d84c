"""A learned policy that sets a solver's parameters at each step from the solver's state."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from pnpjax._arrays import Signal, cast_to_precision_of, matmul, squared_magnitude
from pnpjax._module import Module
from pnpjax.errors import InputError
from pnpjax.solvers.driver import Record, Schedule, Solver, iterate
from pnpjax.solvers.solution import Solution
from pnpjax.unrolled.learned import Unrolled

_STATISTIC_COUNT = 5
_MIN_POWER = 1e-12  # keeps the logarithm and its derivative finite at an exact fit
_TYPICAL_POWER = 1e-4  # centers the features, for images in [0, 1]
_MAX_LOG_OFFSET = 6.0


class Policy(Module):
    """A network π that adapts each positive parameter p of a solver, such as `lam` and `rho`.

        ln pₖ = ln sₖ + 6 tanh(π(features of the state before step k) / 6)

    The schedule s is learned with π, and an untrained policy equals its schedule. The features are
    k, the previous output of π, and the logarithms of f(x) per pixel and of the mean squares of
    ∇f(x), of the differences between adjacent pixels, of the last change in x and of the last
    residual. They depend on the noise and the operator, so one policy serves many problems of one
    scale.

    The idea is that of Wei et al., "Tuning-free plug-and-play proximal algorithm for inverse
    imaging problems" (2020). Theirs is a convolutional network that also decides when to stop,
    trained by reinforcement learning. This one is trained by gradient through the solve, with
    `pj.training.fit` or `pj.tuning.fit`.

    Args:
        params: The initial schedule of each keyword of the solver's `step`.
        steps: The number of steps.
        width: The number of hidden units.
        key: Seeds the hidden layer.

    Example:
        >>> import pnpjax as pj
        >>> data = pj.LeastSquares(pj.operators.Identity((2,)), jnp.array([3.0, 0.5]))
        >>> policy = Policy({"lam": 1.0, "rho": 1.0}, steps=2)
        >>> policy(pj.solvers.ADMM(data, pj.priors.L1())).history["lam"].tolist()
        [1.0, 1.0]
    """

    schedule: Unrolled
    hidden_kernel: Float[Array, "features width"]
    hidden_bias: Float[Array, " width"]
    output_kernel: Float[Array, "width+features params"]

    def __init__(
        self,
        params: Mapping[str, Schedule],
        *,
        steps: int,
        width: int = 16,
        key: PRNGKeyArray | None = None,
    ) -> None:
        if width < 1:
            raise InputError(f"width must be positive, got {width}")
        self.schedule = Unrolled(params, steps=steps)
        feature_count = _STATISTIC_COUNT + len(params) + 1
        key = jax.random.key(0) if key is None else key
        self.hidden_kernel = jax.random.normal(key, (feature_count, width)) / feature_count**0.5
        self.hidden_bias = jnp.zeros(width, self.hidden_kernel.dtype)
        self.output_kernel = jnp.zeros((width + feature_count, len(params)), self.hidden_bias.dtype)

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor arguments that rebuild a policy of this shape."""
        return self.schedule.settings | {"width": len(self.hidden_bias)}

    @eqx.filter_jit
    def __call__(self, solver: Solver, state: Any = None, **options: Any) -> Solution:
        """Run `solver` from `state`, or from `solver.init()`. `options` go to `iterate`.

        `history` holds each parameter's value at each step. `solver.data` must be the data term.
        """
        state = self.schedule.init_solver(solver, state)
        dtype, schedule = state.x.real.dtype, self.schedule
        start = _State(state, jnp.zeros(2, dtype), jnp.zeros(len(schedule.logs), dtype))
        params = {"logs": schedule.logs, "progress": jnp.linspace(-1, 1, schedule.steps)}
        policy, params = cast_to_precision_of(state.x, (self, params))
        solution = iterate(_Step(solver, policy), start, params, steps=schedule.steps, **options)
        return eqx.tree_at(lambda solution: solution.state, solution, solution.state.inner)

    def _predict_offsets(self, features: Float[Array, " features"]) -> Float[Array, " params"]:
        hidden = jnp.tanh(matmul(features, self.hidden_kernel) + self.hidden_bias)
        output = matmul(jnp.concatenate([hidden, features]), self.output_kernel)
        return _MAX_LOG_OFFSET * jnp.tanh(output / _MAX_LOG_OFFSET)


class _State(NamedTuple):
    inner: Any
    step_features: Float[Array, "2"]  # of the last change and residual; zero before the first step
    offsets: Float[Array, " params"]

    @property
    def x(self) -> Signal:
        return self.inner.x


class _Step(Solver):
    solver: Any
    policy: Policy

    def prepare(self) -> Self:
        return type(self)(self.solver.prepare(), self.policy)

    def step(self, state: _State, logs: dict[str, Array], progress: Array) -> tuple[_State, Record]:
        x, data = state.x, self.solver.data
        powers = [abs(data.value(x)) / x.size, _compute_power(data.gradient(x))]
        powers.append(sum(_compute_power(jnp.diff(x, axis=k)) for k in range(min(x.ndim, 2))))
        features = _encode_powers(powers), state.step_features, state.offsets / 2, progress[None]
        offsets = self.policy._predict_offsets(jnp.concatenate(features))
        params = {name: jnp.exp(logs[name] + offsets[k]) for k, name in enumerate(sorted(logs))}
        inner, record = self.solver.step(state.inner, **params)
        powers = [_compute_power(inner.x - x), record["residual"] ** 2 / x.size]
        return _State(inner, _encode_powers(powers), offsets), record | params


def _compute_power(x: Signal) -> Float[Array, ""]:
    return squared_magnitude(x).sum() / max(x.size, 1)


def _encode_powers(powers: list[Any]) -> Float[Array, " count"]:
    return jnp.log((jnp.stack(powers) + _MIN_POWER) / _TYPICAL_POWER) / 3
