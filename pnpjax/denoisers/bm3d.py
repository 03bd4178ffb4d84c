"""Block matching and 3-D filtering."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import HIGHEST, Scalar, as_inexact
from pnpjax._module import Module
from pnpjax.denoisers.collaborative import Stage, run_threshold_stage, run_wiener_stage
from pnpjax.denoisers.inputs import validate_denoiser_inputs
from pnpjax.denoisers.noise_units import Image, apply_at_unit_noise
from pnpjax.linalg.cosines import build_dct_matrix
from pnpjax.linalg.patches import Search

_PATCH = (8, 8)


class BM3D(Module):
    """BM3D for grayscale and color images, differentiable in the image and in `sigma`.

    Each stage stacks similar 8×8 blocks, multiplies the stack's 3-D transform c by a gain, and
    averages the blocks where they overlap. With t = threshold·σ, and p the transform of the same
    stack taken from the first stage's result, the gains are

        c⁸ / (c⁸ + t⁸)    and then    p² / (p² + wiener·σ²).

    Channels are decorrelated by a cosine transform, which for RGB is the opponent color space,
    and block matching uses their mean.

    Two things differ from Dabov, Foi, Katkovnik and Egiazarian, "Image denoising by sparse 3-D
    transform-domain collaborative filtering" (2007). The first gain is a steep ramp, because the
    derivative of a hard threshold is zero in `sigma`. And groups have a fixed size, with
    no limit on distance, so that scaling the image and `sigma` scales the result.

    Args:
        threshold: The coefficient at which the first gain is one half, in units of `sigma`.
        wiener: The fraction of the noise variance that the second gain assumes.
        first: The block-matching settings of the first stage.
        second: The same for the second stage, or `None` to stop after the first.

    Example:
        >>> noise = 0.1 * jax.random.normal(jax.random.key(0), (32, 32))
        >>> bool(BM3D()(noise, 0.1).std() < 0.02)
        True
    """

    threshold: Scalar = eqx.field(default=3.0, converter=as_inexact)
    wiener: Scalar = eqx.field(default=0.55, converter=as_inexact)
    first: Search = eqx.field(default=Search(step=3, radius=9, count=16), static=True)
    second: Search | None = eqx.field(default=Search(step=4, radius=11, count=32), static=True)

    def __call__(self, x: Float[ArrayLike, "h w *c"], sigma: Scalar) -> Float[Array, "h w *c"]:
        return _apply_bm3d(self, *validate_denoiser_inputs(x, sigma))


@jax.jit
def _apply_bm3d(model: BM3D, x: Array, sigma: Array) -> Array:
    def run_stages(image: Image) -> Image:
        color_transform = jnp.asarray(build_dct_matrix(image.shape[-1]), x.dtype)
        noisy = jnp.einsum("kc,hwc->khw", color_transform, image, precision=HIGHEST)
        result = run_threshold_stage(Stage(_PATCH, model.first), noisy, model.threshold)
        if model.second is not None:
            result = run_wiener_stage(Stage(_PATCH, model.second), noisy, result, model.wiener)
        return jnp.einsum("kc,khw->hwc", color_transform, result, precision=HIGHEST)

    return apply_at_unit_noise(run_stages, x, sigma, max(_PATCH))
