"""The `"blind"` network behind the common denoiser signature."""

import jax
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import Scalar
from pnpjax._module import Module
from pnpjax.denoisers.blind import estimate_scale
from pnpjax.denoisers.inputs import as_image
from pnpjax.denoisers.unet import UNet


class BlindDenoiser(Module):
    """x ↦ network(x, estimate_scale(x)). It ignores `sigma`, so it is not a plug-and-play prior.

    >>> import numpy as np, pnpjax as pj
    >>> pj.load_denoiser("blind")(np.ones((16, 16))).shape
    (16, 16)
    """

    network: UNet

    def __call__(
        self, x: Float[ArrayLike, "h w *c"], sigma: Scalar | None = None
    ) -> Float[Array, "h w *c"]:
        return self.network(x, jax.jit(estimate_scale)(as_image(x)))
