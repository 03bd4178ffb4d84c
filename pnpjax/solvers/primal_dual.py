"""The primal-dual methods of Chambolle and Pock, and of Condat and Vũ."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self, Unpack

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from pnpjax._arrays import (
    Scalar,
    Signal,
    cast_to_precision_of,
    get_concrete_values,
    norm,
    safe_sqrt,
)
from pnpjax.errors import InputError, require_choice
from pnpjax.fidelity import DataTerm, LeastSquares, NonlinearLeastSquares, Poisson
from pnpjax.operators import Identity
from pnpjax.priors import L0, TV, Constrained, GroupL0, NonNegative, PlugAndPlay, Prior, Term
from pnpjax.prox.maps import compute_scale
from pnpjax.prox.term import Summand
from pnpjax.solvers.blocks import Block, find_output_index, sum_squares
from pnpjax.solvers.driver import Record, Schedule
from pnpjax.solvers.duals import Dual, apply_dual_adjoint, compute_gain, init_dual, update_dual
from pnpjax.solvers.objective import record_objective
from pnpjax.solvers.solution import Solution
from pnpjax.solvers.splitting import Options, Splitting
from pnpjax.solvers.stopping import Optimality

METHODS = ("chambolle-pock", "condat-vu")

_RELAXATION = 1.7
_STEP_MARGIN = 0.98  # covers the error of a norm from power iteration
_MAX_GRADIENT_STEP = 1.5  # in units of 1/L
_MAX_STEP_RATIO = 1e4  # between an adapted step and the initial one
_ADAPTATION_RATE, _ADAPTATION_DECAY = 0.3, 0.985


class PrimalDualState(NamedTuple):
    x: Signal
    primal: Signal
    duals: tuple[Dual, ...]
    primal_warm: Any
    log_ratio: Float[Array, ""]  # of the step to the initial step
    step_count: Int[Array, ""]


class _Plan(NamedTuple):
    """The loop-invariant part of a solve."""

    primal: Block | None
    duals: tuple[Block, ...]
    lipschitz: Scalar  # of the part that takes a gradient step
    initial_step: Scalar
    scale: Scalar


class PrimalDual(Splitting):
    """The `init` and `step` of `primal_dual`."""

    method: str = eqx.field(default=METHODS[0], static=True)
    is_unrolled: bool = eqx.field(default=True, static=True)
    _plan: _Plan | None = eqx.field(default=None, repr=False)

    def __check_init__(self) -> None:
        require_choice("method", self.method, METHODS)

    def prepare(self) -> Self:
        data = self.data.prepare() if self.method == "condat-vu" else self.data
        return type(self)(data, self.prior, self.method, self.is_unrolled, self._get_plan())

    def state_at(self, x: Signal) -> PrimalDualState:
        plan = self._get_plan()
        duals = tuple(init_dual(block, x) for block in plan.duals)
        warm = None if plan.primal is None else plan.primal.term.warm_start(x)
        return PrimalDualState(x, x, duals, warm, jnp.zeros((), x.real.dtype), jnp.zeros((), int))

    def complete(self, params: dict[str, Scalar]) -> dict[str, Scalar]:
        if "step" in params or not _contains_term(self.prior, PlugAndPlay):
            return params
        # The step sets a denoiser's sigma, and so the fixed point: it must not adapt.
        lipschitz = self.data.lipschitz
        is_usable = jnp.isfinite(lipschitz) & (lipschitz > 0)
        step = 1 / jnp.where(is_usable, lipschitz, 1 / self._get_plan().initial_step)
        return params | {"step": step}

    def step(
        self,
        state: PrimalDualState,
        lam: Scalar,
        step: Scalar | None = None,
        dual_step: Scalar | None = None,
    ) -> tuple[PrimalDualState, Record]:
        plan, previous = self._get_plan(), state.primal
        pairs = list(zip(plan.duals, state.duals, strict=True))
        tau = plan.initial_step * jnp.exp(state.log_ratio) if step is None else step

        adjoints = [apply_dual_adjoint(block, dual, lam, previous) for block, dual in pairs]
        smooth = self.data.gradient(previous) if self.method == "condat-vu" else 0
        primal = v = previous - tau * sum(adjoints, smooth)
        warm = None
        if plan.primal is not None:
            primal, warm = plan.primal.apply_prox(v, lam, tau, state.primal_warm)

        budget = _STEP_MARGIN * (1 / tau - plan.lipschitz / 2) / max(len(pairs), 1)
        relaxation, updates = self._choose_relaxation(), []
        for block, dual in pairs:
            rate = budget / compute_gain(block, dual) if dual_step is None else dual_step
            point = 2 * primal - previous
            updates.append(update_dual(block, dual, point, lam, rate, relaxation, plan.scale))

        primal_energy = sum_squares(primal - previous) / tau
        dual_energy = jnp.asarray(sum(update.energy for update in updates))
        log_ratio = state.log_ratio
        if step is None:
            log_ratio = self._adapt_step(plan, state, primal_energy, dual_energy)

        index = _find_dual_output(plan)
        x = primal if index is None else jnp.asarray(updates[index].estimate)
        moves = [tau * a for block, a in zip(plan.duals, adjoints, strict=True) if block.is_prior]
        moves += [v - primal] if plan.primal is not None and plan.primal.is_prior else []
        record = {
            "residual": safe_sqrt(jnp.multiply(tau, primal_energy + dual_energy)),
            "optimality": Optimality(
                1 / tau, jnp.where(jnp.greater(lam, 0), norm(jnp.asarray(sum(moves))), 0)
            ),
            "step": tau,
            **record_objective(self.data, self.prior, x, x, x, lam, 1 / tau),
        }
        relaxed, duals = previous + relaxation * (primal - previous), [u.dual for u in updates]
        return PrimalDualState(
            x, relaxed, tuple(duals), warm, log_ratio, state.step_count + 1
        ), record

    def _choose_relaxation(self) -> float:
        """Over-relaxation needs exact proximal steps on convex terms."""
        nonconvex = PlugAndPlay, L0, GroupL0, NonlinearLeastSquares
        is_safe = self.method != "condat-vu" and not _contains_term(
            (self.data, self.prior), nonconvex
        )
        return _RELAXATION if is_safe else 1.0

    def _adapt_step(
        self, plan: _Plan, state: PrimalDualState, primal_energy: Array, dual_energy: Array
    ) -> Array:
        """Lengthen the step of the variable that moves more, at a geometrically decaying rate."""
        # Below the rounding error of a step, the two energies say nothing about the problem.
        rounding = (10 * jnp.finfo(state.x.dtype).eps * plan.scale) ** 2 * state.x.size
        total = (
            primal_energy + dual_energy + rounding / plan.initial_step * jnp.exp(-state.log_ratio)
        )
        imbalance = (primal_energy - dual_energy) / (total + jnp.finfo(total.dtype).tiny)
        imbalance **= (
            3  # an oscillation has nearly equal energies at any step, and must not move it
        )
        log_ratio = (
            state.log_ratio + _ADAPTATION_RATE * _ADAPTATION_DECAY**state.step_count * imbalance
        )
        limit = _MAX_GRADIENT_STEP if self.method == "condat-vu" else _MAX_STEP_RATIO
        log_ratio = jnp.clip(log_ratio, -math.log(_MAX_STEP_RATIO), math.log(limit))
        return log_ratio if self.is_unrolled else lax.stop_gradient(log_ratio)

    def _get_plan(self) -> _Plan:
        if self._plan is not None:
            return self._plan
        like = self.data.initial_guess()
        if self.method == "condat-vu":
            lipschitz = curvature = self.data.lipschitz
            if (known := get_concrete_values(lipschitz)) is not None and not np.isfinite(known):
                raise InputError(
                    f'method="condat-vu" needs a Lipschitz gradient, which '
                    f'{type(self.data).__name__} does not have; use method="chambolle-pock"'
                )
            blocks = []
        else:
            lipschitz, curvature = 0.0, self.estimate_scales(like).curvature
            blocks = [Block(summand, like, False) for summand in _split_term(self.data)]
        blocks += [Block(summand, like, True) for summand in _split_term(self.prior)]

        is_data_prox = [b.is_plain and isinstance(b.term, DataTerm) for b in blocks]
        index = is_data_prox.index(True) if any(is_data_prox) else _find_output(blocks)
        primal = None if index is None else blocks.pop(index)
        step = 1 / jnp.where(jnp.isfinite(curvature) & jnp.greater(curvature, 0), curvature, 1)
        return _Plan(
            primal,
            tuple(blocks),
            *cast_to_precision_of(like, (lipschitz, step, compute_scale(like))),
        )


def _contains_term(tree: Any, classes: type | tuple[type, ...]) -> bool:
    leaves = jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, classes))
    return any(isinstance(leaf, classes) for leaf in leaves)


def _split_term(term: Term) -> Iterator[Summand]:
    """The summands of `term`, split further where their own prox would need an inner loop."""
    for weight, part, outer in term.get_summands():
        if isinstance(part, Constrained):
            pieces = [*_split_term(part.prior), *_split_term(part.constraint)]
        elif type(part) is LeastSquares and part.operator.spectrum_bounds() is None:
            pieces = [Summand(1.0, LeastSquares(Identity(part.y.shape), part.y), part.operator)]
        elif type(part) is Poisson and part.operator.gram_diagonal() is None:
            counts = Poisson(Identity(part.y.shape), part.y, background=part.background)
            pieces = [Summand(1.0, counts, part.operator), Summand(1.0, NonNegative(), None)]
        else:
            pieces = [Summand(1.0, part, None)]
        yield from (piece.scale(weight).compose(outer) for piece in pieces)


def _find_output(blocks: list[Block] | tuple[Block, ...]) -> int | None:
    """`find_output_index` without TV, whose prox is never evaluated here."""
    indices = [index for index, block in enumerate(blocks) if not isinstance(block.term, TV)]
    index = find_output_index(blocks[index] for index in indices)
    return None if index is None else indices[index]


def _find_dual_output(plan: _Plan) -> int | None:
    """The dual block whose prox gives `Solution.x`, or None if the primal step does."""
    is_primal_output = plan.primal is not None and not isinstance(plan.primal.term, DataTerm)
    return None if is_primal_output else _find_output(plan.duals)


def primal_dual(
    data: DataTerm,
    prior: Prior,
    *,
    lam: Schedule,
    steps: int,
    step: Schedule | None = None,
    dual_step: Schedule | None = None,
    method: str = "chambolle-pock",
    **options: Unpack[Options],
) -> Solution[PrimalDualState]:
    """Minimize f(x) + lam·g(x), where f and g may be sums of terms gᵢ(Kᵢx), with no inner loop.

        x' ← prox_{τh}(x − τ Σ Kᵢᴴuᵢ);   uᵢ' ← prox_{sᵢ gᵢ*}(uᵢ + sᵢ Kᵢ(2x' − x))

    h is the data term if its prox is exact, and otherwise a constraint or a prior. The dual steps
    keep τ Σ sᵢ‖Kᵢ‖² < 1, so convex problems converge for any τ; their updates are over-relaxed
    by 1.7. Chambolle and Pock (2011); Condat (2013); Vũ (2013). The adaptation follows Goldstein et
    al., "Adaptive primal-dual splitting methods for statistical learning and image processing"
    (2015).

    Args:
        data: The data term f.
        prior: A regularizer, a denoiser, or any sum, multiple or `Analysis` of them.
        lam: The prior's weight, as in `admm`.
        steps: The number of steps, or the maximum if `tol` is given.
        step: τ. By default it adapts until both variables move equally, and is recorded as
            `history["step"]`. With a denoiser, whose sigma grows as √(lam·τ), the default is 1/L.
        dual_step: A fixed s for every term. It needs `step`, and is not checked.
        method: `"condat-vu"` takes a gradient step on f instead, and needs τ < 2/L.
        **options: See `Options`.

    Example:
        >>> import pnpjax as pj
        >>> data = pj.LeastSquares(pj.operators.Identity((3,)), jnp.array([-2.0, 3.0, 4.0]))
        >>> prior = pj.priors.TV() + pj.priors.NonNegative()
        >>> [round(x, 3) for x in primal_dual(data, prior, lam=1.0, steps=200).x.tolist()]
        [0.0, 3.0, 3.0]
    """
    if dual_step is not None and step is None:
        raise InputError("dual_step needs step; omit both for safe defaults")
    params = {"lam": lam, "step": step, "dual_step": dual_step}
    solver = PrimalDual(data, prior, method, options.get("gradient") != "implicit")
    return solver.solve({k: v for k, v in params.items() if v is not None}, steps, **options)
