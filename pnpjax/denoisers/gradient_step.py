"""A network denoiser that is a gradient step on an explicit potential."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from pnpjax._arrays import Scalar
from pnpjax._module import Module
from pnpjax.denoisers.inputs import validate_denoiser_inputs
from pnpjax.denoisers.lipschitz import PotentialBounds
from pnpjax.denoisers.ridge_functions import decorrelate_channels
from pnpjax.denoisers.unet import UNet


class GradientStepDenoiser(Module):
    """D(x, σ) = x − ∇g_σ(x), with g_σ(x) = ½‖x − N(x, σ)‖² and N a `UNet`.

    The potential is non-negative and smooth for any weights. Its curvature has no proven bound,
    so use it with `pj.gradient_step`, which checks the descent of every step.

    The arguments are those of `UNet`. `pj.load_denoiser("gradient-step")` gives trained weights.
    Hurault, Leclaire and Papadakis, "Gradient step denoiser for convergent plug-and-play" (2022).

    Example:
        >>> float(GradientStepDenoiser([4], [0]).value(jnp.eye(4), 0.1))
        0.0
    """

    is_gradient_step: ClassVar[bool] = True

    network: UNet

    def __init__(
        self,
        widths: Sequence[int] = (32, 64, 128),
        depths: Sequence[int] = (2, 2, 4),
        *,
        colour: bool = False,
        key: PRNGKeyArray | None = None,
    ) -> None:
        self.network = UNet(widths, depths, colour=colour, key=key)

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, as a weights file stores them."""
        return self.network.settings

    def compute_bounds(self) -> PotentialBounds:
        """The potential is a sum of squares, with unbounded curvature."""
        return PotentialBounds(-math.inf, math.inf, is_nonnegative=True)

    def value(self, x: Float[ArrayLike, "h w *c"], sigma: Scalar) -> Float[Array, ""]:
        """g_σ(x)."""
        return _compute_value(self.network, *validate_denoiser_inputs(x, sigma))

    def __call__(self, x: Float[ArrayLike, "h w *c"], sigma: Scalar) -> Float[Array, "h w *c"]:
        return _denoise_image(self.network, *validate_denoiser_inputs(x, sigma))


@jax.jit
def _compute_value(network: UNet, x: Array, sigma: Array) -> Array:
    def sum_squared_noise(image: Array) -> Array:
        return jnp.sum((image - network(image, sigma)) ** 2) / 2

    if x.shape[2:] in ((), (1,)) or (x.shape[2] == 3 and network.colour):
        return sum_squared_noise(x)
    # The network's own principal components are not a smooth function of x.
    return lax.map(jax.checkpoint(sum_squared_noise), decorrelate_channels(x)).sum()


@jax.jit
def _denoise_image(network: UNet, x: Array, sigma: Array) -> Array:
    return x - jax.grad(_compute_value, 1)(network, x, sigma)
