"""What is guaranteed for a plug-and-play solve and on which hypotheses, or why nothing is."""

import math
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np

from pnpjax._arrays import Scalar, norm
from pnpjax.errors import InputError, require_choice
from pnpjax.fidelity import DataTerm
from pnpjax.solvers import theorems
from pnpjax.solvers.gradient_step import DEFAULT_RHO
from pnpjax.solvers.hypotheses import Hypothesis, inspect_data, inspect_denoiser
from pnpjax.solvers.objective import estimate_rounding_error
from pnpjax.solvers.solution import Solution
from pnpjax.solvers.theorems import GUARANTEES, Theorem

_PARAMETERS: dict[str, str] = dict.fromkeys(("fbs", "ista", "red", "gradient-step"), "step")
_PARAMETERS |= dict.fromkeys(("hqs", "drs", "admm"), "rho")
_ROUNDING_UNITS = 16  # allowed to each step, in units in the last place of ‖x‖
_MAX_USEFUL_CONDITION = 1e3  # above this L/mu, a contraction needs an impractical step size


@dataclass(frozen=True)
class Certificate:
    """The result of `certify`. It is true if a theorem applies, and prints what it guarantees.

    Attributes:
        method: The solver.
        mu: The strong convexity of the data term.
        lipschitz: L, the Lipschitz constant of its gradient. It may be an estimate unless
            `hypotheses` lists it.
        eps: The proven bound on the denoiser's residual, or None.
        admissible: The open interval of `step` or `rho` for which the guarantees hold, or None.
        value: The `step` or `rho` that was given, or None.
        factor: For a contraction, each residual is at most this times the one before.
        reason: Why nothing is guaranteed, or None.
        guarantees: Any of `"contraction"`, `"descent"`, `"rate"`, `"critical point"`,
            `"global minimum"` and `"fixed point"`.
        hypotheses: What they rest on, each with its status.
        decrease: For descent, each step decreases the objective by at least this times residual².
        min_objective: A proven lower bound on the objective, or None.
    """

    method: str
    mu: float
    lipschitz: float
    eps: float | None = None
    admissible: tuple[float, float] | None = None
    value: float | None = None
    factor: float | None = None
    reason: str | None = None
    guarantees: tuple[str, ...] = ()
    hypotheses: tuple[Hypothesis, ...] = ()
    decrease: float | None = None
    min_objective: float | None = None

    def __bool__(self) -> bool:
        return self.reason is None

    def __str__(self) -> str:
        if self.admissible is None or not self:
            return f"{self.method} is not certified: {self.reason}"
        name = _PARAMETERS[self.method]
        interval = _format_interval(name, self.admissible)
        premises = [f"  {status}: {statement}" for statement, status in self.hypotheses]
        if self.guarantees[0] != "contraction":
            claims = [f"  guaranteed: {GUARANTEES[key]}" for key in self.guarantees]
            return "\n".join([f"{self.method} is certified for {interval}", *claims, *premises])
        summary = f"{self.method} converges for {interval}"
        if self.factor is not None:
            summary += f"; at {name} = {self.value:.4g} it contracts by {self.factor:.6g} a step"
        return "\n".join([summary, *(line for line in premises if "assumed:" in line)])

    def to_dict(self) -> dict[str, Any]:
        """The method, the guarantees and the hypotheses, as JSON values."""
        return {
            "method": self.method,
            "certified": bool(self),
            "reason": self.reason,
            "guarantees": {key: GUARANTEES[key] for key in self.guarantees},
            "hypotheses": dict(self.hypotheses),
        }

    def bound_residuals(self, solution: Solution) -> np.ndarray:
        """For each step k of `solution`, a bound on the smallest residual of steps 1 to k.

        With descent it is √((F₁ − min F)/(decrease·(k − 1))), and with a contraction
        r₁·factor^(k − 1). It raises an error if the solve contradicts the certificate, as it can
        with another problem, denoiser or parameter, or with `anderson`.
        """
        residuals = self._verify_residuals(solution)
        counts = np.arange(len(residuals))
        bounds = residuals[0] * (self.factor or 1.0) ** counts
        if self.decrease is None:
            return bounds
        objectives = self._verify_objectives(solution, residuals)
        gap = objectives[0] - (
            objectives.min() if self.min_objective is None else self.min_objective
        )
        rates = np.r_[np.inf, np.sqrt(max(gap, 0) / (self.decrease * counts[1:]))]
        is_monotone = {"contraction", "fixed point"} & set(self.guarantees)
        return np.minimum(rates, bounds) if is_monotone else rates

    def distance(self, solution: Solution) -> float:
        """For a contraction, a bound on ‖solution.x − x*‖, from the last residual r.

        For FBS it is r·factor/(1 − factor). For DRS and ADMM, z was within r/(1 − factor) of its
        limit, the data step shrinks that by 1 + mu/rho, and x lies r from the data step's result.
        A small allowance for rounding is added.

        The solve must have used the certified problem, denoiser and `step` or `rho`.
        """
        last, rounding = float(self._verify_residuals(solution)[-1]), _estimate_rounding(solution)
        if self.factor is None or self.value is None:
            raise InputError("a distance needs a contraction; use bound_residuals")
        if _PARAMETERS[self.method] == "step":
            return (self.factor * last + rounding) / (1 - self.factor)
        return (last + rounding) * (1 + 1 / ((1 - self.factor) * (1 + self.mu / self.value)))

    def _verify_residuals(self, solution: Solution) -> np.ndarray:
        if not self:
            raise InputError(str(self))
        if self.value is None:
            name = _PARAMETERS[self.method]
            raise InputError(f"a bound needs the solve's {name}; pass it to certify")
        residuals = np.asarray(solution.history["residual"], float)[: int(solution.steps)]
        if self.factor is not None or "fixed point" in self.guarantees:
            factor = 1.0 if self.factor is None else self.factor
            limits = (factor + 1e-4) * residuals[:-1] + 2 * _estimate_rounding(solution)
            if solution.failed or not np.all(residuals[1:] <= limits):
                raise InputError(self._describe_mismatch("contract"))
        return residuals

    def _verify_objectives(self, solution: Solution, residuals: np.ndarray) -> np.ndarray:
        if "objective" not in solution.history:
            raise InputError(self._describe_mismatch("record an objective"))
        recorded = solution.history["objective"][: len(residuals)]
        rounding = 4 * np.asarray(estimate_rounding_error(recorded[:-1], solution.x))
        objectives = np.asarray(recorded, float)
        # These methods record the objective at the state that the step starts from.
        moves = residuals[:-1] if self.method in ("red", "drs", "admm") else residuals[1:]
        moves = np.maximum(moves - _estimate_rounding(solution), 0)
        if not np.all(np.diff(objectives) <= rounding - (self.decrease or 0) * moves**2):
            raise InputError(self._describe_mismatch("descend"))
        return objectives

    def _describe_mismatch(self, verb: str) -> str:
        return (
            f"this solve did not {verb} as certified; it must use the same problem, denoiser and "
            f"{_PARAMETERS[self.method]}, a constant lam, and no anderson"
        )


def certify(
    method: str,
    data: DataTerm,
    denoiser: Any,
    *,
    step: Scalar | None = None,
    rho: Scalar | None = None,
    lipschitz: Scalar | None = None,
) -> Certificate:
    """State what is guaranteed for a plug-and-play solve with any constant `lam`.

    Three kinds of theorem are tried. A contraction needs a strongly convex f and a Lipschitz bound
    on x − D(x) (Ryu et al., "Plug-and-play methods provably converge with properly trained
    denoisers", 2019). Descent needs a denoiser with a potential that is bounded below (Hurault et
    al., "Proximal denoiser for convergent plug-and-play optimization", 2022). Convergence to a
    fixed point needs an averaged denoiser. The conditions are sufficient, not necessary.

    Args:
        method: `"fbs"` or `"ista"`, `"hqs"`, `"drs"`, `"admm"`, `"red"` or `"gradient-step"`.
        data: The data term f.
        denoiser: The denoiser, or an `UpperBound` or an `Averaged` for it.
        step: For FBS, RED and gradient-step, the step to certify. Leave it out to learn which
            steps are admissible.
        rho: For HQS, DRS and ADMM, likewise. For RED and gradient-step, the solver's `rho`.
        lipschitz: Your own upper bound on ‖A‖², for an operator whose norm is only estimated.

    Example:
        >>> import pnpjax as pj
        >>> data = pj.LeastSquares(pj.operators.Identity((8, 8)), jnp.ones((8, 8)))
        >>> print(certify("admm", data, pj.denoisers.UpperBound(0.5), rho=0.5))
        admm converges for 0 < rho < 3; at rho = 0.5 it contracts by 0.5 a step
    """
    require_choice("method", method, _PARAMETERS)
    name, algorithm = _PARAMETERS[method], "fbs" if method == "ista" else method
    values = {"step": _parse_constant("step", step), "rho": _parse_constant("rho", rho)}
    value, other_value = values.pop(name), *values.values()
    if other_value is not None and method not in ("red", "gradient-step"):
        raise InputError(f"{method} takes {name}, not {next(iter(values))}")
    weight = other_value or DEFAULT_RHO
    if method == "gradient-step" and value is None:
        value = 1 / weight

    data_facts = inspect_data(data, _parse_constant("lipschitz", lipschitz))
    facts = inspect_denoiser(denoiser)
    outcomes = [
        theorems.apply_descent_theorem(algorithm, data_facts, facts, weight),
        theorems.apply_averaged_theorem(algorithm, data_facts, facts, weight),
    ]
    is_well_conditioned = data_facts.lipschitz < _MAX_USEFUL_CONDITION * data_facts.mu
    contraction = theorems.apply_contraction_theorem(algorithm, data_facts, facts)
    outcomes.insert(0 if is_well_conditioned else len(outcomes), contraction)
    certificate = Certificate(method, data_facts.mu, data_facts.lipschitz, facts.eps, value=value)

    applicable = [outcome for outcome in outcomes if isinstance(outcome, Theorem)]
    if not applicable:
        reason = next(filter(None, outcomes), None) or _describe_unknown_denoiser(method, facts)
        return replace(certificate, reason=reason)
    if data_facts.is_nonnegative and any(theorem.compute_decrease for theorem in applicable):
        certificate = replace(certificate, min_objective=0.0)
    return _combine_theorems(certificate, applicable)


def _combine_theorems(certificate: Certificate, applicable: list[Theorem]) -> Certificate:
    """The guarantees of all theorems that admit the value, or of the first if there is none."""
    value, selected = certificate.value, applicable[:1]
    if value is not None:
        selected = [t for t in applicable if t.admissible[0] < value < t.admissible[1]]
        for theorem in selected or applicable:
            if theorem.compute_factor:
                certificate = replace(certificate, factor=theorem.compute_factor(value))
            if theorem.compute_decrease and selected:
                certificate = replace(certificate, decrease=theorem.compute_decrease(value))
    if not selected:
        name = _PARAMETERS[certificate.method]
        intervals = " or ".join(_format_interval(name, t.admissible) for t in applicable)
        reason = f"it needs {intervals}, not {value:.4g}"
        return replace(certificate, admissible=applicable[0].admissible, reason=reason)
    lows, highs = zip(*(theorem.admissible for theorem in selected), strict=True)
    is_contraction = selected[0].compute_factor is not None
    return replace(
        certificate,
        admissible=selected[0].admissible if is_contraction else (max(lows), min(highs)),
        guarantees=tuple(dict.fromkeys(key for t in selected for key in t.guarantees)),
        hypotheses=tuple(dict.fromkeys(premise for t in selected for premise in t.hypotheses)),
    )


def _describe_unknown_denoiser(method: str, facts: Any) -> str:
    if method == "gradient-step":
        return f"{facts.name} has no potential; use the 'constrained' denoiser"
    if facts.eps is not None:
        return f"{method} needs a denoiser that has a potential or is averaged, not only a bound"
    return (
        f"no Lipschitz bound is known for {facts.name}; use the 'constrained' denoiser, or pass "
        "an UpperBound or an Averaged"
    )


def _parse_constant(name: str, value: Scalar | None) -> float | None:
    if value is None:
        return None
    if callable(value) or np.ndim(value):
        raise InputError(f"the theorem needs a constant {name}, not a schedule")
    number = float(np.asarray(value))
    if not 0 < number < math.inf:
        raise InputError(f"{name} must be finite and positive, not {number:g}")
    return number


def _estimate_rounding(solution: Solution) -> float:
    return _ROUNDING_UNITS * float(jnp.finfo(solution.x.dtype).eps * norm(solution.x))


def _format_interval(name: str, interval: tuple[float, float]) -> str:
    low, high = interval
    return f"{name} > {low:.4g}" if high == math.inf else f"{low:.4g} < {name} < {high:.4g}"
