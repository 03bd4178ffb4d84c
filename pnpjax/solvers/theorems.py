"""The convergence theorems. docs/convergence.md gives their proofs and sources.

Each function returns a `Theorem` if its hypotheses can hold, the reason if they cannot, or None
if it does not concern this method and kind of denoiser.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from pnpjax.solvers.contraction import compute_drs_factor, compute_fbs_factor, compute_max_rho
from pnpjax.solvers.gradient_step import SUFFICIENT_DECREASE
from pnpjax.solvers.hypotheses import DataFacts, DenoiserFacts, Hypothesis

GUARANTEES = {
    "contraction": "the iterates converge geometrically to one fixed point, from every start",
    "descent": "the objective never increases",
    "rate": "the smallest residual of k steps is O(1/√k)",
    "critical point": "every cluster point is a critical point of the objective",
    "global minimum": "every cluster point is a global minimum of the objective",
    "fixed point": "the residual never increases, and the iterates converge to a fixed point",
}
_INEXACT_PROX = "the theorem needs an exact data step; leave out cg_steps, or use gradient_step"


class Theorem(NamedTuple):
    """Guarantees for an open interval of `step` or `rho`, with constants that depend on it."""

    admissible: tuple[float, float]
    guarantees: tuple[str, ...]
    hypotheses: tuple[Hypothesis, ...]
    compute_factor: Callable[[float], float] | None = None
    compute_decrease: Callable[[float], float] | None = None


Outcome = Theorem | str | None


def apply_contraction_theorem(method: str, data: DataFacts, denoiser: DenoiserFacts) -> Outcome:
    """Ryu et al. (2019), with a sharper factor for DRS."""
    mu, lipschitz, eps = data.mu, data.lipschitz, denoiser.eps
    if eps is None or method not in ("fbs", "drs", "admm"):
        return None
    if not mu > 0:
        return (
            "a Lipschitz bound alone needs a strongly convex data term, but mu = 0: the operator "
            "has a null space, or its smallest singular value is unknown"
        )
    hypotheses = (
        Hypothesis(f"f is {mu:.4g}-strongly convex", data.lower_bound.status),
        Hypothesis(f"x − D(x) is {eps:.4g}-Lipschitz", "proven"),
    )
    if method == "fbs":
        if data.smoothness is None:
            return _describe_missing_lipschitz(data)
        if eps * (lipschitz - mu) >= 2 * mu:
            return (
                f"with L/mu = {lipschitz / mu:.4g}, the denoiser's bound must be below "
                f"{2 * mu / (lipschitz - mu):.4g}, not {eps:.4g}; drs and admm take any bound "
                "below 1"
            )
        return Theorem(
            (eps / (mu * (1 + eps)), (2 + eps) / (lipschitz * (1 + eps))),
            ("contraction",),
            (*hypotheses, data.smoothness),
            lambda step: compute_fbs_factor(step, mu, lipschitz, eps),
        )
    if eps >= 1:
        return f"the denoiser's bound must be below 1, not {eps:.4g}"
    if data.exact_prox is None:
        return _INEXACT_PROX
    lipschitz = lipschitz if data.smoothness else math.inf
    return Theorem(
        (0.0, compute_max_rho(mu, lipschitz, eps)),
        ("contraction",),
        (*hypotheses, *filter(None, [data.smoothness]), data.exact_prox),
        lambda rho: compute_drs_factor(rho, mu, lipschitz, eps),
    )


def apply_descent_theorem(
    method: str, data: DataFacts, denoiser: DenoiserFacts, rho: float
) -> Outcome:
    """Hurault et al. (2022): each step decreases the objective by a multiple of residual²."""
    if (bounds := denoiser.bounds) is None:
        return None
    if not bounds.is_nonnegative:
        return (
            "the denoiser's potential is not proven to be bounded below, so the iterates can "
            "drift; use denoiser.clip_potential()"
        )
    low, high, lipschitz = max(-bounds.min_curvature, 0), bounds.max_curvature, data.lipschitz
    hypotheses = [data.lower_bound, Hypothesis("the potential is non-negative", "proven")]
    if max(low, high) < math.inf:
        statement = f"the potential's curvature is in [{bounds.min_curvature:.4g}, {high:.4g}]"
        hypotheses.append(Hypothesis(statement, "proven"))
    limit = "global minimum" if low == 0 and data.convexity else "critical point"
    guarantees = ("descent", "rate", limit)

    if method == "gradient-step":
        hypotheses.append(Hypothesis("each step decreases the objective sufficiently", "checked"))
        if data.convexity:
            hypotheses.append(_restrict_to(limit, data.convexity))
        if not (data.exact_prox and data.exact_prox.status == "proven"):
            accuracy = Hypothesis("the data step becomes exact as the iterates converge", "assumed")
            hypotheses.append(_restrict_to(limit, accuracy))
        if high == math.inf or data.convexity is None:
            hypotheses.append(
                _restrict_to(limit, Hypothesis("the iterates are bounded", "assumed"))
            )
        return Theorem(
            (0.0, math.inf), guarantees, tuple(hypotheses), None, lambda s: SUFFICIENT_DECREASE / s
        )

    if not denoiser.is_gradient_step:
        return f"a call of {denoiser.name} only approximates its prox; use gradient_step"
    max_curvature = {"hqs": 2, "red": math.inf}.get(method, 1)
    if high == math.inf:
        return "the potential's curvature has no proven bound; use gradient_step"
    if high >= max_curvature:
        return f"the potential's curvature must be below {max_curvature}, not {high:.4g}"
    required = _require_data_facts(method, data, needs_smoothness=method != "hqs")
    if isinstance(required, str):
        return required

    weak_convexity = low / (1 + low)  # of the function whose prox the denoiser is
    admissible, compute_decrease = {
        "hqs": ((0.0, math.inf), lambda rho: rho * (1 - high / 2) / (1 + low) ** 2),
        "fbs": (
            (0.0, _divide_bounds(2 - weak_convexity, lipschitz)),
            lambda step: (1 - weak_convexity / 2) / step - lipschitz / 2,
        ),
        "red": (
            (0.0, _divide_bounds(2, lipschitz + rho * high)),
            lambda step: 1 / step - (lipschitz + rho * high) / 2,
        ),
    }.get(method, ((lipschitz, math.inf), lambda rho: _compute_envelope_decrease(rho, lipschitz)))
    return Theorem(admissible, guarantees, (*hypotheses, *required), None, compute_decrease)


def apply_averaged_theorem(
    method: str, data: DataFacts, denoiser: DenoiserFacts, rho: float
) -> Outcome:
    """Krasnosel'skii and Mann: the step is an averaged operator."""
    if denoiser.alpha is None or denoiser.averagedness is None or method == "gradient-step":
        return None
    if method in ("drs", "admm") and denoiser.alpha > 0.5:
        return f"the denoiser must be firmly non-expansive (alpha ≤ 0.5), not {denoiser.alpha:.4g}"
    if method != "red" and denoiser.alpha >= 1:
        return "the denoiser must be averaged (alpha < 1); only red takes a non-expansive one"
    required = _require_data_facts(method, data, needs_smoothness=method in ("fbs", "red"))
    if isinstance(required, str):
        return required
    curvature = {"fbs": data.lipschitz, "red": data.lipschitz + 2 * rho}.get(method, 0)
    hypotheses = (denoiser.averagedness, *required, Hypothesis("a fixed point exists", "assumed"))
    return Theorem((0.0, _divide_bounds(2, curvature)), ("fixed point", "rate"), hypotheses)


def _require_data_facts(
    method: str, data: DataFacts, needs_smoothness: bool
) -> list[Hypothesis] | str:
    if data.convexity is None:
        return "the data term is not convex; use gradient_step"
    hypotheses = [data.convexity]
    if needs_smoothness:
        if data.smoothness is None:
            return _describe_missing_lipschitz(data)
        hypotheses.append(data.smoothness)
    if method in ("fbs", "red"):
        return hypotheses
    return _INEXACT_PROX if data.exact_prox is None else [*hypotheses, data.exact_prox]


def _describe_missing_lipschitz(data: DataFacts) -> str:
    if data.lipschitz == math.inf:
        return "the data term's gradient has no Lipschitz constant; use hqs or gradient_step"
    return (
        f"L = {data.lipschitz:.4g} is only an estimate; pass an upper bound as lipschitz=, or use "
        "hqs or gradient_step, which do not need it"
    )


def _compute_envelope_decrease(rho: float, lipschitz: float) -> float:
    ratio = lipschitz / rho
    return rho / 2 * min(1, 1 + ratio - 2 * ratio**2) / (1 + ratio) ** 2


def _restrict_to(guarantee: str, hypothesis: Hypothesis) -> Hypothesis:
    return hypothesis._replace(statement=f"{hypothesis.statement} (only for the {guarantee})")


def _divide_bounds(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else math.inf
