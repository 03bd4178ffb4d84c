"""Learned convex and weakly convex ridge regularizers."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from pnpjax._arrays import Scalar, cast_to_precision_of
from pnpjax._module import Module
from pnpjax.denoisers.inputs import validate_denoiser_inputs
from pnpjax.denoisers.lipschitz import PotentialBounds
from pnpjax.denoisers.ridge_functions import (
    FilterBank,
    Splines,
    compute_potential_bounds,
    decorrelate_channels,
    estimate_squared_norm,
    recombine_channels,
    split_blocks,
    validate_sizes,
)

PROX_STEPS = 60
_TYPICAL_MIN_CURVATURE = 0.5  # of ½‖x − y‖² + g, which sets the momentum


class RidgeRegularizer(Module):
    """g_σ(x) = Σ ψᵢ(wᵢ ⋆ x), with learned zero-mean filters wᵢ. As a denoiser it is g_σ's prox.

    Each φᵢ = ψᵢ′ is odd and piecewise linear, with knots at multiples of σ, so the weights give
    proven bounds on the Hessian. The filters wrap around the borders, and channels are
    decorrelated by a cosine transform. A call takes 60 accelerated gradient steps; for an inverse
    problem, `pj.gradient_step` minimizes f + rho·g_σ without that inner loop.

    `pj.load_denoiser("convex-ridge")` and `"weakly-convex-ridge"` give trained weights, and the
    constructor random convex ones. Goujon, Neumayer, Bohra, Ducotterd and Unser, "A
    neural-network-based convex regularizer for inverse problems" (2023); Goujon, Neumayer and
    Unser, "Learning weakly convex regularizers for convergent image-reconstruction algorithms"
    (2024).

    Args:
        filters: The number of filters.
        side: Their side.
        pieces: The number of sloped pieces of φ on the positive axis.
        key: Seeds the filters.

    Example:
        >>> RidgeRegularizer(filters=2, side=3).compute_bounds().min_curvature
        0.0
    """

    is_gradient_step: ClassVar[bool] = False

    filters: Float[Array, "filters side side"]
    slopes: Float[Array, "pieces filters"]
    widths: Float[Array, "pieces filters"]

    def __init__(
        self, filters: int = 48, side: int = 9, pieces: int = 3, *, key: PRNGKeyArray | None = None
    ) -> None:
        validate_sizes(filters, side, pieces)
        key = jax.random.key(0) if key is None else key
        noise = jax.random.normal(key, (filters, side, side), jnp.float32)
        self.filters = noise / (side * filters**0.5)
        self.slopes = jnp.tile(jnp.linspace(1, 0, pieces, dtype="float32")[:, None], filters)
        self.widths = jnp.full_like(self.slopes, 1 / pieces / filters**0.5)

    @property
    def settings(self) -> dict[str, int]:
        """The constructor's arguments, as a weights file stores them."""
        filters, side, _ = self.filters.shape
        return {"filters": filters, "side": side, "pieces": len(self.slopes)}

    def compute_bounds(self) -> PotentialBounds:
        """Proven bounds on g_σ, from the current weights."""
        return compute_potential_bounds(self._center_filters(), Splines(self.slopes, self.widths))

    def value(self, x: Float[ArrayLike, "h w *c"], sigma: Scalar) -> Float[Array, ""]:
        """g_σ(x)."""
        return _compute_value(self, *validate_denoiser_inputs(x, sigma))

    def __call__(self, x: Float[ArrayLike, "h w *c"], sigma: Scalar) -> Float[Array, "h w *c"]:
        return _denoise_image(self, *validate_denoiser_inputs(x, sigma))

    def build_plane_potential(self) -> PlanePotential:
        """The potential of one channel, with the work done that does not depend on the image."""
        filters = self._center_filters()
        lipschitz = lax.stop_gradient(estimate_squared_norm(filters) * self.slopes.max(initial=0))
        bank, splines = FilterBank.from_filters(filters), Splines(self.slopes, self.widths)
        return PlanePotential(bank, splines, lipschitz, filters)

    def _center_filters(self) -> Array:
        return self.filters - self.filters.mean((1, 2), keepdims=True)


class ProxState(NamedTuple):
    """The last two iterates of Nesterov's method."""

    x: Float[Array, "h w"]
    previous: Float[Array, "h w"]


class PlanePotential(NamedTuple):
    """A ridge regularizer on (H, W) arrays."""

    bank: FilterBank
    splines: Splines
    lipschitz: Float[Array, ""]
    filters: Float[Array, "filters side side"]

    def compute_value(self, plane: Array, sigma: Scalar) -> Float[Array, ""]:
        """g_σ(plane)."""
        return jnp.sum(self.splines.integrate(self._apply_filters(plane), sigma))

    def compute_gradient(self, plane: Array, sigma: Scalar) -> Array:
        """Wᵀφ(W plane)."""
        responses, transpose = jax.vjp(self._apply_filters, plane)
        return transpose(self.splines.apply(responses, sigma))[0]

    def advance_prox(self, state: ProxState, y: Array, sigma: Scalar) -> ProxState:
        """One step on ½‖x − y‖² + g_σ(x). The momentum is constant, so it has a fixed point."""
        step = 1 / (1 + self.lipschitz)
        rate = jnp.sqrt(_TYPICAL_MIN_CURVATURE * step)
        z = state.x + (1 - rate) / (1 + rate) * (state.x - state.previous)
        return ProxState(z - step * (z - y + self.compute_gradient(z, sigma)), state.x)

    def _apply_filters(self, plane: Array) -> Array:
        padded = jnp.pad(plane, (0, self.filters.shape[1] - 1), "wrap")
        responses = self.bank.apply(padded, plane.shape)
        if responses[..., 0].size == plane.size:
            return responses
        return responses * split_blocks(jnp.ones_like(plane), responses.shape[:2])[..., None]


@jax.jit
def _compute_value(model: RidgeRegularizer, x: Array, sigma: Array) -> Array:
    potential = cast_to_precision_of(x, model).build_plane_potential()
    return jax.vmap(potential.compute_value, (0, None))(decorrelate_channels(x), sigma).sum()


@jax.jit
def _denoise_image(model: RidgeRegularizer, x: Array, sigma: Array) -> Array:
    potential = cast_to_precision_of(x, model).build_plane_potential()

    def denoise_plane(y: Array) -> Array:
        advance = jax.checkpoint(lambda _, state: potential.advance_prox(state, y, sigma))
        return lax.fori_loop(0, PROX_STEPS, advance, ProxState(y, y)).x

    return recombine_channels(lax.map(denoise_plane, decorrelate_channels(x))).reshape(x.shape)
