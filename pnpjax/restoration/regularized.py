"""Deblurring with a convex prior, and the combination of solves."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array

from pnpjax import priors
from pnpjax._arrays import Scalar, as_inexact
from pnpjax._module import Module
from pnpjax.fidelity import DataTerm
from pnpjax.restoration.pipeline import Solve
from pnpjax.solvers import admm

_TV_INNER_STEPS = 10
_MAX_THRESHOLD_RATIO = 1e3


class RegularizedADMM(Module):
    """ADMM with the prior `"tv"` or `"sparse"`, and the constraint x ≥ `lower`.

    Attributes:
        typical_lam: A weight near the best. It bounds `rho` from below as `lam` tends to zero.
        error: The expected RMS error of the linear solution.
        last_threshold: lam / rho at the last step.
    """

    prior: str = eqx.field(static=True)
    steps: int = eqx.field(static=True)
    typical_lam: Scalar = eqx.field(converter=as_inexact)
    error: Scalar = eqx.field(converter=as_inexact)
    last_threshold: Scalar = eqx.field(converter=as_inexact)
    lam: Array = eqx.field(converter=as_inexact)
    lower: Array = eqx.field(converter=as_inexact)

    def __call__(self, data: DataTerm, start: Array) -> Array:
        if self.prior == "tv":
            # Ghosts and the null space of an unknown border are as strong as the image at any
            # noise level, so the threshold starts at the image's range. That slows a constraint.
            is_periodic = start.shape == data.y.shape  # pyright: ignore[reportAttributeAccessIssue]
            first = jnp.where(is_periodic & jnp.isfinite(self.lower), self.error, 1)
            threshold = jnp.linspace(first**0.5, self.last_threshold**0.5, self.steps) ** 2
            prior = priors.TV(joint=True, inner_steps=_TV_INNER_STEPS)
        else:  # above a positive bound, the l1 norm is the flux above the background
            progress = jnp.linspace(0, 1, self.steps) ** 2
            threshold = self.error * (self.last_threshold / self.error) ** progress
            prior = priors.L1()
        rho = jnp.maximum(self.lam, self.typical_lam / _MAX_THRESHOLD_RATIO) / threshold
        prior = priors.Constrained(prior, priors.Box(self.lower))
        solution = admm(data, prior, lam=self.lam, rho=rho, steps=self.steps)
        return jnp.where(solution.failed, jnp.nan, solution.x)


class FluxCorrected(Module):
    """A solve, and then a gradient step on the data term.

    Adding the back-projected residual, as CLEAN does, restores the flux of point sources that a
    prior has shrunk or inflated.
    """

    solve: Solve
    step: Scalar = eqx.field(converter=as_inexact)

    def __call__(self, data: DataTerm, start: Array) -> Array:
        x = self.solve(data, start)
        return x - self.step * data.gradient(x)


class Chain(Module):
    """A solve that starts from the result of another."""

    first: Solve
    second: Solve

    def __call__(self, data: DataTerm, start: Array) -> Array:
        return self.second(data, self.first(data, start))


class Ensemble(Module):
    """The mean of the results of several solves, each clipped from below at `lower`."""

    solves: tuple[Solve, ...]
    lower: Array = eqx.field(converter=as_inexact)

    def __call__(self, data: DataTerm, start: Array) -> Array:
        results = [jnp.maximum(solve(data, start), self.lower) for solve in self.solves]
        return jnp.mean(jnp.stack(results), axis=0)
