"""Weighted nuclear norm minimization over groups of similar patches."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import Scalar, as_inexact
from pnpjax._module import Module
from pnpjax.denoisers.inputs import validate_denoiser_inputs
from pnpjax.denoisers.low_rank_groups import FEEDBACK, make_noise_schedule, shrink_patch_groups
from pnpjax.denoisers.noise_units import Image, apply_at_unit_noise
from pnpjax.errors import InputError
from pnpjax.linalg.patches import Search

_CHANNEL_EXPONENT = 0.09  # in a wider matrix, the singular values of noise are more concentrated


class WNNM(Module):
    """WNNM for grayscale and color images, differentiable in the image and in `sigma`.

    Each step adds a tenth of the residual back to the estimate, and applies `shrink_patch_groups`.
    A patch holds all channels. Gu, Zhang, Zuo and Feng, "Weighted nuclear norm
    minimization with application to image denoising" (2014), here with one setting for all noise
    levels, fewer steps and groups, and a smooth threshold that needs no SVD.

    Args:
        strength: The threshold, as a fraction of the largest singular value that noise alone gives.
            With C channels it is multiplied by C^0.09.
        side: The side of a patch.
        search: The block-matching settings.
        steps: The number of steps.

    Example:
        >>> noise = 0.1 * jax.random.normal(jax.random.key(0), (24, 24))
        >>> bool(WNNM()(noise, 0.1).std() < 0.03)
        True
    """

    strength: Scalar = eqx.field(default=0.76, converter=as_inexact)
    side: int = eqx.field(default=7, static=True)
    search: Search = eqx.field(default=Search(step=4, radius=12, count=48), static=True)
    steps: int = eqx.field(default=4, static=True)

    def __check_init__(self) -> None:
        if min(self.side, self.steps) < 1:
            raise InputError(f"side and steps must be positive, got {self.side} and {self.steps}")

    def __call__(self, x: Float[ArrayLike, "h w *c"], sigma: Scalar) -> Float[Array, "h w *c"]:
        return _apply_wnnm(self, *validate_denoiser_inputs(x, sigma))


@jax.jit
def _apply_wnnm(model: WNNM, x: Array, sigma: Array) -> Array:
    def run_steps(noisy: Image) -> Image:
        strength = jnp.asarray(model.strength, x.dtype) * noisy.shape[2] ** _CHANNEL_EXPONENT

        @functools.partial(jax.checkpoint, prevent_cse=False)
        def run_step(estimate: Image, fraction: Array) -> tuple[Image, None]:
            estimate += FEEDBACK * (noisy - estimate)
            removed = jnp.mean((noisy - estimate) ** 2, 2)
            grouping = estimate.mean(2), model.side, model.search
            return shrink_patch_groups(estimate, removed, fraction * strength, *grouping), None

        return lax.scan(run_step, noisy, make_noise_schedule(model.steps).astype(x.dtype))[0]

    return apply_at_unit_noise(run_steps, x, sigma, min_side=1)
