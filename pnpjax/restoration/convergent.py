"""The certified solve behind `method="convergent"`."""

import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array

from pnpjax._arrays import Scalar, as_inexact
from pnpjax._module import Module
from pnpjax.fidelity import DataTerm
from pnpjax.models import load_denoiser
from pnpjax.priors import Denoiser
from pnpjax.solvers import Solution, certify, gradient_step

_PRIOR = "gradient-step"
# For a normalized noise level s, sigma = hypot(_SIGMA_RATIO·s, _MIN_SIGMA) and lam = _WEIGHT·s².
_SIGMA_RATIO, _MIN_SIGMA, _WEIGHT, _MIN_NOISE = 1.5, 0.01, 0.47, 1e-3
MAX_STEPS, _TOL, _MEMORY_SIZE = 30, 3e-3, 3


class ConvergentSolve(Module):
    """A solve `(data, start) -> x` that minimizes f + rho·g_σ by `pj.gradient_step`.

    The objective is not convex, so the minimization starts from the result of `initializer`. The
    guarantees hold from any start. NaN marks a failed solve.
    """

    initializer: Callable[[DataTerm, Array], Array]
    denoiser: Denoiser
    lam: Scalar = eqx.field(converter=as_inexact)
    rho: Scalar = eqx.field(converter=as_inexact)

    def __call__(self, data: DataTerm, start: Array) -> Array:
        solution = self.minimize_objective(data, self.initializer(data, start))
        return jnp.where(solution.failed, jnp.nan, solution.x)

    def minimize_objective(self, data: DataTerm, x0: Array, **options: Any) -> Solution:
        """The certified part of the solve, with its history. `options` override the defaults."""
        options = {"steps": MAX_STEPS, "tol": _TOL, "anderson": _MEMORY_SIZE} | options
        return gradient_step(data, self.denoiser, lam=self.lam, rho=self.rho, x0=x0, **options)

    def build_report(self, data: DataTerm) -> dict[str, Any]:
        """The entries of the job's report. Call it outside `jit`, with any tile's data term."""
        certificate = certify("gradient-step", data, self.denoiser, rho=float(self.rho))  # pyright: ignore[reportArgumentType]
        return {"prior": _PRIOR, "steps": MAX_STEPS, "certificate": certificate.to_dict()}


def build_convergent_solve(
    initializer: Callable[[DataTerm, Array], Array], noise: float
) -> ConvergentSolve:
    """The solve for a normalized noise level. `initializer` is the kind's default solve."""
    lam = _WEIGHT * max(noise, _MIN_NOISE) ** 2
    sigma = math.hypot(_SIGMA_RATIO * noise, _MIN_SIGMA)
    return ConvergentSolve(initializer, load_denoiser(_PRIOR), lam, lam / sigma**2)
