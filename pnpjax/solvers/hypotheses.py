"""What is known about a data term and a denoiser, and how each fact is known."""

import math
from typing import Any, Literal, NamedTuple

import jax.numpy as jnp

from pnpjax.errors import InputError
from pnpjax.fidelity import DataTerm, LeastSquares, NonlinearLeastSquares, Poisson
from pnpjax.fidelity.base import DataSum, ScaledData
from pnpjax.priors import PlugAndPlay
from pnpjax.solvers.objective import get_potential


class Hypothesis(NamedTuple):
    """A premise of a theorem.

    Attributes:
        statement: The premise.
        status: `"proven"` from the weights or the structure, `"checked"` by the solver at every
            step, or `"assumed"`.
    """

    statement: str
    status: Literal["proven", "checked", "assumed"]


class DataFacts(NamedTuple):
    """`convexity` is None if f is not convex, and `smoothness` if `lipschitz` is no upper bound."""

    mu: float
    lipschitz: float
    convexity: Hypothesis | None
    smoothness: Hypothesis | None
    lower_bound: Hypothesis
    exact_prox: Hypothesis | None
    is_nonnegative: bool


class DenoiserFacts(NamedTuple):
    """`bounds` is the `PotentialBounds` of a denoiser that has a potential."""

    name: str
    eps: float | None = None
    bounds: Any = None
    is_gradient_step: bool = False
    alpha: float | None = None
    averagedness: Hypothesis | None = None


def inspect_data(data: DataTerm, lipschitz_bound: float | None) -> DataFacts:
    """The facts about `data`. `lipschitz_bound` is the caller's own upper bound on L."""
    if not isinstance(data, DataTerm):
        raise InputError(f"data must be a term such as pj.LeastSquares, not {type(data).__name__}")
    mu, lipschitz = data.strong_convexity, data.lipschitz
    # A zero in the spectrum comes out of an FFT as a tiny number.
    is_singular = mu <= jnp.finfo(jnp.result_type(lipschitz)).eps * lipschitz < math.inf
    mu, lipschitz = 0.0 if is_singular else float(mu), float(lipschitz)

    terms = _flatten_terms(data)
    status = "proven" if all(type(term) is LeastSquares for term in terms) else "assumed"
    smoothness = None
    if lipschitz_bound is not None:
        lipschitz = lipschitz_bound
        smoothness = Hypothesis(f"∇f is {lipschitz:.4g}-Lipschitz", "assumed")
    elif lipschitz < math.inf and not any(map(_has_estimated_lipschitz, terms)):
        smoothness = Hypothesis(f"∇f is {lipschitz:.4g}-Lipschitz", status)

    convexity = None
    if not any(isinstance(term, NonlinearLeastSquares) for term in terms):
        is_known = all(type(term) in (LeastSquares, Poisson) for term in terms)
        convexity = Hypothesis("f is convex", "proven" if is_known else "assumed")

    exact_prox = None
    if all(getattr(term, "cg_steps", None) is None for term in terms):
        is_exact = len(terms) == 1 and status == "proven" and not _has_estimated_lipschitz(terms[0])
        exact_prox = Hypothesis("the data step is exact", "proven" if is_exact else "assumed")
    lower_bound = Hypothesis("f is bounded below", status)
    return DataFacts(
        mu, lipschitz, convexity, smoothness, lower_bound, exact_prox, status == "proven"
    )


def inspect_denoiser(denoiser: Any) -> DenoiserFacts:
    """The facts about a denoiser, an `UpperBound` or an `Averaged`."""
    from pnpjax.denoisers import lipschitz  # here, so that importing a solver loads no network

    if isinstance(denoiser, PlugAndPlay):
        denoiser = denoiser.denoiser
    name = type(denoiser).__name__
    if isinstance(denoiser, lipschitz.UpperBound):
        return DenoiserFacts(name, float(denoiser.at_most))
    if isinstance(denoiser, lipschitz.Averaged):
        hypothesis = Hypothesis(f"the denoiser is {denoiser.alpha:.4g}-averaged", "assumed")
        return DenoiserFacts(name, alpha=denoiser.alpha, averagedness=hypothesis)
    if isinstance(denoiser, lipschitz.LowerBound):
        raise InputError("a lower bound certifies nothing; pass the denoiser or an UpperBound")
    if not callable(denoiser):
        raise InputError(f"certify takes a denoiser or an UpperBound, not {name}")

    facts = DenoiserFacts(name)
    if lipschitz.has_upper_bound(denoiser):
        facts = facts._replace(eps=lipschitz.lipschitz_upper_bound(denoiser).at_most)
    if (potential := get_potential(denoiser)) is None:
        return facts
    bounds = potential.compute_bounds()
    facts = facts._replace(bounds=bounds, is_gradient_step=potential.is_gradient_step)
    if facts.is_gradient_step and bounds.min_curvature >= 0 and bounds.max_curvature <= 2:
        alpha = bounds.max_curvature / 2  # Baillon and Haddad
        hypothesis = Hypothesis(f"the denoiser is {alpha:.4g}-averaged", "proven")
        return facts._replace(alpha=alpha, averagedness=hypothesis)
    return facts


def _flatten_terms(data: DataTerm) -> list[DataTerm]:
    if isinstance(data, ScaledData):
        return _flatten_terms(data.term)
    if isinstance(data, DataSum):
        return [leaf for term in data.terms for leaf in _flatten_terms(term)]
    return [data]


def _has_estimated_lipschitz(term: DataTerm) -> bool:
    if isinstance(term, NonlinearLeastSquares) or type(term).lipschitz is DataTerm.lipschitz:
        return True
    bound_spectrum = getattr(getattr(term, "operator", None), "spectrum_bounds", None)
    return bound_spectrum is not None and bound_spectrum() is None
