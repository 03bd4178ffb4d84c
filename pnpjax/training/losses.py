"""What a denoiser is trained to minimise."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from pnpjax.training.patches import NoisyBatch


def denoising_loss(denoiser: Any, batch: NoisyBatch) -> Float[Array, ""]:
    """The mean over patches of ‖D(y, σ) − x‖² / (pixels · σ), in the images' units.

    A good denoiser's squared error grows about as σ does, so the weight 1/σ makes a decibel count
    equally at each noise level. A denoiser's `batched` method, if it has one, replaces `vmap`.

    >>> batch = NoisyBatch(jnp.zeros((1, 4, 4, 1)), jnp.ones((1, 4, 4, 1)), jnp.array([0.5]))
    >>> float(denoising_loss(lambda y, sigma: y, batch))
    2.0
    """
    denoise = getattr(denoiser, "batched", None) or jax.vmap(denoiser)
    error = denoise(batch.noisy, batch.sigma) - batch.clean
    return jnp.mean(jnp.mean(error**2, (1, 2, 3)) / batch.sigma)
