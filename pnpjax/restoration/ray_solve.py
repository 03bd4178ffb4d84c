"""The tomography solve: passes of one compiled ADMM loop that also refine the noise level.

Differences along the detector overestimate the noise of a detailed object. The residual of the
early passes, under a convex prior at half its weight, bounds it. Levels are fractions of the
image's range, and lengths are in pixels.
"""

import math
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from pnpjax._arrays import Scalar, safe_divide, safe_sqrt
from pnpjax._callables import as_pytree
from pnpjax._module import Module
from pnpjax.fidelity import LeastSquares
from pnpjax.operators.radon import Radon, WhitenedRadon
from pnpjax.priors import QGGMRF, TV, Box, Constrained, Cycled, Denoiser, Term
from pnpjax.priors.composite import Sharpened
from pnpjax.solvers.annealed import AnnealedADMM

_MODEL_ERROR = 0.01  # of a ray, over √bins: the error of discretizing the object
_CG_STEPS, _MAX_PRECISION = 3, 8.0
_STRIPE_FRACTION = 0.5  # at the full level, the prior blurs edges centered on the axis
_STEPS = 22  # in each pass

_TV_WEIGHT = 0.65  # lam over the noise of a back-projection
_TV_SIGMAS = 0.025**0.5, 0.01**0.5
_EDGE_HEIGHT, _QGGMRF_STRENGTH = 0.01, 300.0
_EARLY_WEIGHT, _EARLY_MISFIT = 0.5, 0.7  # fractions of lam, and of the noise left in the residual

_DENOISER_SIGMAS = 0.15, 0.03
_DENOISER_WEIGHT = 0.14, -0.3  # lam over the noise's variance is a·nᵇ, for n = noise / √views
_MIN_DENOISER_WEIGHT = 0.32
_TV_FRACTION, _MAX_THRESHOLD = 0.28, 0.015  # of the convex prior that follows a denoiser
_WIDE_WEDGE, _WEDGE_WEIGHT = 20.0, 0.35  # degrees; the fraction that such a wedge adds to lam


class RayErrors(NamedTuple):
    """Each ray's weight, the noise at weight 1, the stripes' level, and the missing degrees."""

    weights: Any
    noise: Any
    stripe_level: Any
    wedge: Any

    @property
    def model_error(self) -> float:
        """The error of a noise-free ray."""
        return _MODEL_ERROR * math.sqrt(len(self.weights))

    def whiten(self, radon: Radon, y: Array, noise: Scalar) -> tuple[WhitenedRadon, Array]:
        """Return the operator under which every ray has one level of error, and that level."""
        is_used = self.weights > 0
        precisions = self.weights / (noise**2 + self.model_error**2 * self.weights + ~is_used)
        importance = is_used * (abs(y) + 1e-12)
        typical = jnp.exp(jnp.average(jnp.log(precisions + ~is_used), weights=importance))
        # A few rays of far more weight, as through air, would stall conjugate gradients.
        gains, level = safe_sqrt(jnp.minimum(precisions / typical, _MAX_PRECISION)), typical**-0.5
        stripe_level = _STRIPE_FRACTION * self.stripe_level / level
        return WhitenedRadon(radon, gains, stripe_level), level  # pyright: ignore[reportCallIssue]

    def compute_rms(self, residual: Array) -> Array:
        """Return the root mean square over the rays that have weight."""
        is_used = self.weights > 0
        return safe_sqrt(jnp.sum(is_used * residual**2) / is_used.sum())


class Estimate(NamedTuple):
    """A slice, the noise of a ray of weight 1, and the RMS residual without stripes."""

    image: Array
    noise: Array
    residual: Array


class RaySolve(Module):
    """`(data, start) -> Estimate`. Without a `convex` prior, the image is `start`.

    Attributes:
        strength: The factor that brings `convex` to the scale of total variation.
        is_noise_known: Whether `errors.noise` is kept, and not refined.
    """

    errors: RayErrors
    convex: Term | None
    denoiser: Cycled | None
    is_noise_known: Any
    strength: float = eqx.field(static=True)

    @classmethod
    def from_prior(
        cls, prior: str | Denoiser, errors: RayErrors, *, is_signed: bool, is_noise_known: bool
    ) -> RaySolve:
        """Return the solve for `"fbp"`, `"tv"`, `"qggmrf"` or a denoiser."""
        is_qggmrf, bound = prior == "qggmrf", Box(np.float32(-np.inf if is_signed else 0))
        convex = Constrained(QGGMRF(_EDGE_HEIGHT) if is_qggmrf else TV(), bound)
        denoiser = None if isinstance(prior, str) else Cycled(as_pytree(prior))
        fields = np.bool_(is_noise_known), _QGGMRF_STRENGTH if is_qggmrf else 1.0
        return cls(errors, None if prior == "fbp" else convex, denoiser, *fields)

    def __call__(self, data: Any, start: Float[Array, "side side"]) -> Estimate:
        errors, radon, y = self.errors, data.operator, data.y
        if self.convex is None:
            return Estimate(start, errors.noise, errors.compute_rms(radon(start) - y))

        def run_pass(carry: tuple[Estimate, Array], is_last: Array) -> tuple[Any, None]:
            (x, noise, _), misfit = carry
            is_denoising = is_last & (self.denoiser is not None)
            # A denoiser fails abruptly if the noise is underestimated, which the misfit never is.
            assumed = jnp.where(is_denoising, jnp.maximum(noise, misfit), noise)
            operator, level = errors.whiten(radon, y, assumed)
            whitened = LeastSquares(operator, operator.whiten(y), cg_steps=_CG_STEPS)
            x = self._build_pass(level, is_last, is_denoising).compute_mean_iterate(whitened, x)
            difference = operator(x) - whitened.y
            misfit = errors.compute_rms(difference) / level * jnp.hypot(noise, errors.model_error)
            refined = jnp.minimum(errors.noise, misfit / _EARLY_MISFIT)
            noise = jnp.where(is_last | self.is_noise_known, noise, refined)
            residual = errors.compute_rms(safe_divide(difference, operator.gains))
            return (Estimate(x, noise, residual), misfit), None

        zero, count = jnp.zeros_like(errors.noise), 2 if self.denoiser is None else 3
        first = Estimate(start, errors.noise, zero), zero
        return lax.scan(run_pass, first, jnp.arange(count) == count - 1)[0][0]

    def _build_pass(self, level: Array, is_last: Array, is_denoising: Array) -> AnnealedADMM:
        """The passes differ only in traced numbers, and so share one program."""
        root_views = math.sqrt(self.errors.weights.shape[1])
        tv_lam = _TV_WEIGHT * level * root_views
        weight = _DENOISER_WEIGHT[0] * (level / root_views) ** _DENOISER_WEIGHT[1]
        # In a missing wedge the denoiser supplies edges, which total variation would flatten.
        wedge = jnp.minimum(self.errors.wedge / _WIDE_WEDGE, 1.0)
        lam = (1 + _WEDGE_WEIGHT * wedge) * jnp.maximum(weight, _MIN_DENOISER_WEIGHT) * level**2
        denoising = [
            *_DENOISER_SIGMAS,
            lam,
            (1 - wedge) * _TV_FRACTION * tv_lam / lam,
            _MAX_THRESHOLD,
        ]
        convex = [*_TV_SIGMAS, jnp.where(is_last, 1, _EARLY_WEIGHT) * tv_lam, 1, 1]
        settings = jnp.where(is_denoising, jnp.array(denoising), jnp.array(convex))
        first, last, lam, gain, limit = settings.astype(level.dtype)
        assert self.convex is not None
        gain, limit = self.strength * gain, self.strength * limit
        prior = Sharpened(self.denoiser, self.convex, gain, limit, is_denoising)
        return AnnealedADMM(prior, first, last, _STEPS, lam, averaged=is_denoising)
