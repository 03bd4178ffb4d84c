"""A real denoiser applied to a complex image."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import Scalar, Signal, as_inexact
from pnpjax._callables import as_pytree
from pnpjax._module import Module
from pnpjax.prox.term import Denoiser


class ComplexParts(Module):
    """D(x, σ) = denoiser(Re x, σ) + i·denoiser(Im x, σ), where σ is the noise level of each part.

    Args:
        denoiser: Any denoiser of real images.
        peak: The range [−peak, peak] of each part is mapped to [0, 1], where networks are
            trained, and `sigma` with it. `None` passes the parts unchanged.

    Example:
        >>> ComplexParts(lambda x, sigma: x.clip(0, 1))(jnp.array([-0.5 + 3j]), 0.1).tolist()
        [(-0.5+1j)]
    """

    denoiser: Denoiser
    peak: Float[Array, ""] | None

    def __init__(self, denoiser: Denoiser, *, peak: Scalar | None = 1.0) -> None:
        self.denoiser, self.peak = as_pytree(denoiser), None if peak is None else as_inexact(peak)

    def __call__(self, x: ArrayLike, sigma: ArrayLike) -> Signal:
        image = as_inexact(x)
        offset, span = (0.0, 1.0) if self.peak is None else (0.5, 2 * self.peak)
        level = as_inexact(sigma) / span

        def denoise_part(part: Signal) -> Signal:
            return (self.denoiser(part / span + offset, level) - offset) * span

        if not jnp.iscomplexobj(image):
            return denoise_part(image)
        return lax.complex(*lax.map(denoise_part, jnp.stack([image.real, image.imag])))
