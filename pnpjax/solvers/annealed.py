"""Complete plug-and-play solves `(data, start) -> x` on an annealing schedule."""

from typing import Any, NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from pnpjax._arrays import Scalar, as_inexact, get_namespace
from pnpjax._callables import as_pytree
from pnpjax._module import Module
from pnpjax.fidelity import DataTerm
from pnpjax.operators import fourier
from pnpjax.priors import Cycled, Prior, Term, as_term
from pnpjax.solvers.admm import admm
from pnpjax.solvers.hqs import hqs
from pnpjax.solvers.schedules import AnnealingSchedule, make_annealing_schedule

_MAX_AVERAGED_SIGMA_RATIO = 1.5
_MIN_ESTIMATE_ERROR = 0.005  # RMS, for an image in [0, 1]
_GRADIENT_RMS = 0.05  # of a photograph in [0, 1]
_MIN_START_NOISE = 1e-3


def _cycle_denoiser(prior: Prior) -> Term:
    return prior if isinstance(prior, Term) else Cycled(as_pytree(prior))


class _Annealed(Module):
    prior: Term = eqx.field(converter=as_term)
    first_sigma: Scalar = eqx.field(converter=as_inexact)
    last_sigma: Scalar = eqx.field(converter=as_inexact)
    steps: int = eqx.field(static=True)
    lam: Scalar = eqx.field(converter=as_inexact)


class AnnealedADMM(_Annealed):
    """PnP-ADMM on `make_annealing_schedule`, for an image in about [0, 1].

    A denoiser is wrapped in `Cycled`; a `Term` is used as given. If `averaged`, the iterates whose
    sigma is within 1.5 times `last_sigma` are averaged. A final data prox enforces consistency
    with noiseless measurements. Chan, Wang and Elgendy, "Plug-and-play ADMM for image
    restoration" (2017).

    Example:
        >>> import pnpjax as pj
        >>> known = jnp.ones((8, 8)).at[4, 4].set(0)
        >>> data = pj.LeastSquares(pj.operators.Mask(known), known)
        >>> solve = AnnealedADMM(pj.priors.TV(), 0.5, 0.1, steps=16, lam=1e-4)
        >>> round(float(solve(data, data.y)[4, 4]), 1)
        1.0
    """

    prior: Term = eqx.field(converter=_cycle_denoiser)
    averaged: Any = eqx.field(default=True, kw_only=True)

    def __call__(self, data: DataTerm, start: Array) -> Array:
        mean = self.compute_mean_iterate(data, start)
        return data.warm_prox(mean, _MIN_ESTIMATE_ERROR**2 / self.lam, mean)[0]

    def compute_mean_iterate(self, data: DataTerm, start: Array) -> Array:
        """The result before the final data prox, or NaN if the solve failed."""
        schedule = make_annealing_schedule(self.first_sigma, self.last_sigma, self.steps, self.lam)
        is_late = jnp.arange(self.steps) >= jnp.where(
            self.averaged, self.steps // 2, self.steps - 1
        )
        is_late &= self.lam / schedule["rho"] <= (_MAX_AVERAGED_SIGMA_RATIO * self.last_sigma) ** 2
        solution = admm(data, _Averaging(self.prior, is_late / is_late.sum()), x0=start, **schedule)
        return jnp.where(solution.failed, jnp.nan, solution.state.prior_warm[-1])


class AnnealedHQS(_Annealed):
    """HQS on `make_annealing_schedule`, whose arguments follow `prior`. NaN marks a failed solve.

    The `"restoration"` network is trained through this solve.
    """

    last_lam: Scalar = eqx.field(converter=as_inexact)

    def __call__(self, data: DataTerm, start: Array) -> Array:
        solution = hqs(data, self.prior, x0=start, **self.make_schedule())
        return jnp.where(solution.failed, jnp.nan, solution.x)

    def make_schedule(self) -> AnnealingSchedule:
        """The arguments of `hqs`."""
        sigmas = self.first_sigma, self.last_sigma
        return make_annealing_schedule(*sigmas, self.steps, self.lam, self.last_lam)


class HQSDefaults(NamedTuple):
    """The schedule that the `"restoration"` network is trained through, for a noise level s.

    Sigma decreases from max(`first_sigma`, 1.5 s) to max(s, `min_sigma`), while lam changes from
    `first_weight` to `last_weight` times max(s, `min_noise`)².
    """

    steps: int = 6
    first_sigma: float = 49 / 255
    min_sigma: float = 2.5 / 255
    first_weight: float = 0.23
    last_weight: float = 0.23
    min_noise: float = 0.3 / 255

    def build_solve(self, prior: Prior, noise: Any) -> AnnealedHQS:
        """The solve with this prior, for a normalized noise level."""
        maximum = get_namespace(noise, *self).maximum
        noise = maximum(noise, self.min_noise)
        sigmas = maximum(self.first_sigma, 1.5 * noise), maximum(noise, self.min_sigma)
        lams = self.first_weight * noise**2, self.last_weight * noise**2
        return AnnealedHQS(prior, *sigmas, self.steps, *lams)

    def scale_floors(self, factor: float) -> Self:
        """The same row with `min_sigma` and `min_noise` multiplied by `factor`."""
        return self._replace(min_sigma=factor * self.min_sigma, min_noise=factor * self.min_noise)


def solve_gradient_tikhonov(data: DataTerm, noise: Scalar) -> Array:
    """argmin f(x) + ½ (noise / 0.05)² ‖∇x‖², for a data term whose operator is a convolution."""
    guess = data.initial_guess()
    weight = (jnp.maximum(noise, _MIN_START_NOISE) / _GRADIENT_RMS) ** 2
    penalty = weight * (fourier.smoother_spectrum("gradient", guess.shape, guess.dtype) + 1e-3)
    mean = jnp.broadcast_to(guess.mean((0, 1)), guess.shape)
    return data.warm_prox(mean, 1 / penalty, guess)[0]


class _Averaging(Term):
    """A prior whose warm state also accumulates the weighted sum of its results."""

    prior: Term
    weights: Float[Array, " steps"]

    def value(self, x: Array) -> Float[Array, ""]:
        return self.prior.value(x)

    def prox(self, v: Array, t: Scalar) -> Array:
        return self.prior.prox(v, t)

    def warm_start(self, x: Array) -> Any:
        return self.prior.warm_start(x), jnp.zeros((), int), jnp.zeros_like(x)

    def warm_prox(self, v: Array, t: Scalar, warm: Any) -> tuple[Array, Any]:
        inner, index, mean = warm
        x, inner = self.prior.warm_prox(v, t, inner)
        return x, (inner, index + 1, mean + self.weights[index].astype(x.real.dtype) * x)
