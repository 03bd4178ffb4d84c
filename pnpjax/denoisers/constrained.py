"""A learned denoiser whose residual has a proven Lipschitz bound."""

from typing import ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from pnpjax._arrays import Scalar, cast_to_precision_of, matmul
from pnpjax._module import Module
from pnpjax.denoisers.inputs import validate_denoiser_inputs
from pnpjax.denoisers.lipschitz import PotentialBounds, UpperBound
from pnpjax.denoisers.ridge_functions import (
    FilterBank,
    Splines,
    compute_potential_bounds,
    decorrelate_channels,
    recombine_channels,
    split_blocks,
    validate_sizes,
)
from pnpjax.errors import InputError
from pnpjax.linalg.patches import filter_groups


class ConstrainedDenoiser(Module):
    """D(x, σ) = x − Wᵀ φ(Wx), for which PnP provably converges.

    W is a bank of zero-mean filters, each in its four mirror images. Each filter has an odd,
    piecewise linear φ, whose knots are multiples of σ and which is flat past the last one. So the
    residual is Lipschitz with constant ‖W‖² · max |φ′|, whatever σ is, and D commutes with
    scaling and with adding a constant. The residual is the gradient of the potential `value`,
    which the constructor and training keep non-negative.

    The image is mirrored at its borders, and channels are decorrelated by a cosine transform.
    Neither changes the bound: W is closed under mirroring, and the transform is orthogonal.

    `pj.load_denoiser("constrained")` gives trained weights. The constructor gives random ones.

    Args:
        filters: The number of filters, before mirroring.
        side: Their side.
        pieces: The number of sloped pieces of φ on the positive axis.
        key: Seeds the filters.

    Example:
        >>> denoiser = ConstrainedDenoiser(filters=2, side=3).with_bound(0.5)
        >>> round(denoiser.residual_bound().at_most, 4)
        0.5
    """

    is_gradient_step: ClassVar[bool] = True

    filters: Float[Array, "filters side side"]
    slopes: Float[Array, "pieces filters"]
    widths: Float[Array, "pieces filters"]

    def __init__(
        self, filters: int = 24, side: int = 8, pieces: int = 4, *, key: PRNGKeyArray | None = None
    ) -> None:
        validate_sizes(filters, side, pieces)
        key = jax.random.key(0) if key is None else key
        noise = jax.random.normal(key, (filters, side, side), jnp.float32)
        self.filters = noise / (2 * side * filters**0.5)
        slopes = jnp.tile(jnp.linspace(1, -1, pieces, dtype="float32")[:, None], filters)
        widths = jnp.full_like(slopes, 3 / pieces / filters**0.5)
        self.slopes, self.widths = Splines(slopes, widths).clip_below()

    @property
    def settings(self) -> dict[str, int]:
        """The constructor's arguments, as a weights file stores them."""
        filters, side, _ = self.filters.shape
        return {"filters": filters, "side": side, "pieces": len(self.slopes)}

    @property
    def kernel(self) -> Float[Array, "side side 1 channels"]:
        """W, as an HWIO kernel."""
        return self._mirror_filters().transpose(1, 2, 0)[:, :, None]

    def compute_bounds(self) -> PotentialBounds:
        """Proven bounds on the potential, from the current weights."""
        return compute_potential_bounds(self._mirror_filters(), self._tile_splines())

    def residual_bound(self) -> UpperBound:
        """‖W‖² · max |φ′|, from the current weights."""
        bounds = self.compute_bounds()
        return UpperBound(max(bounds.max_curvature, -bounds.min_curvature))

    def with_bound(self, eps: float) -> Self:
        """The same denoiser, with its residual scaled so that the proven bound is just under eps.

        A smaller bound certifies more problems, and removes less noise.
        """
        if not 0 <= eps < np.inf:
            raise InputError(f"eps must be finite and zero or more, not {eps}")
        scale = eps * (1 - 1e-6) / (self.residual_bound().at_most or 1)
        return eqx.tree_at(lambda model: model.slopes, self, self.slopes * scale)

    def clip_potential(self) -> Self:
        """The denoiser with each φ clipped at zero, so that g_σ ≥ 0. No slope gets steeper."""
        slopes = Splines(self.slopes, self.widths).clip_below().slopes
        return eqx.tree_at(lambda model: model.slopes, self, slopes)

    def value(self, x: Float[ArrayLike, "h w *c"], sigma: Scalar) -> Float[Array, ""]:
        """The potential g_σ(x) = Σ ψ(Wx), with ψ′ = φ. The denoiser is x − ∇g_σ(x)."""
        return _compute_value(self, *validate_denoiser_inputs(x, sigma))

    def __call__(self, x: Float[ArrayLike, "h w *c"], sigma: Scalar) -> Float[Array, "h w *c"]:
        return _denoise_image(self, *validate_denoiser_inputs(x, sigma))

    def _mirror_filters(self) -> Float[Array, "channels side side"]:
        bank = self.filters - self.filters.mean((1, 2), keepdims=True)
        bank = jnp.concatenate([bank, bank[:, ::-1]])
        return jnp.concatenate([bank, bank[:, :, ::-1]])

    def _tile_splines(self) -> Splines:
        return Splines(jnp.tile(self.slopes, 4), jnp.tile(self.widths, 4))


@jax.jit
def _compute_value(model: ConstrainedDenoiser, x: Array, sigma: Array) -> Array:
    model = cast_to_precision_of(x, model)
    side, bank = model.filters.shape[1], FilterBank.from_filters(model._mirror_filters())
    # A patch across a border also occurs mirrored, so it counts by its fraction inside the image.
    weights = np.outer(*(np.convolve(np.ones(n), np.ones(side) / side) for n in x.shape[:2]))

    def compute_plane_value(plane: Array) -> Array:
        responses = bank.apply(jnp.pad(plane, side - 1, "symmetric"), weights.shape)
        values = model._tile_splines().integrate(responses, sigma).sum(-1)
        return jnp.sum(values * split_blocks(weights.astype(x.dtype), values.shape[:2]))

    return lax.map(compute_plane_value, decorrelate_channels(x)).sum()


@jax.jit
def _denoise_image(model: ConstrainedDenoiser, x: Array, sigma: Array) -> Array:
    model = cast_to_precision_of(x, model)
    side, splines = model.filters.shape[1], model._tile_splines()
    bank = model.kernel.reshape(side**2, -1)

    def estimate_patch_noise(patch: Array) -> tuple[Array, float]:
        return matmul(splines.apply(matmul(patch, bank), sigma), bank.T), 1.0

    def estimate_plane_noise(plane: Array) -> Array:
        plane = jnp.pad(plane, side - 1, "symmetric")
        corners = jnp.indices(tuple(n - side + 1 for n in plane.shape)).reshape(2, -1, 1)
        mean, _ = filter_groups(
            estimate_patch_noise, corners.transpose(1, 2, 0), (side, side), plane
        )
        return side**2 * mean[side - 1 : 1 - side, side - 1 : 1 - side]

    noise = recombine_channels(lax.map(estimate_plane_noise, decorrelate_channels(x)))
    return x - noise.reshape(x.shape)
