"""A denoiser for complex images whose phase is smooth, as in MRI."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from pnpjax import prox
from pnpjax._arrays import safe_divide
from pnpjax._module import Module
from pnpjax.prox.term import Denoiser

_PHASE_WIDTH = 3.0  # pixels
_SHRINKAGE = 0.12  # times sigma; a denoiser alone would leave haze on an empty background


class PhaseAligned(Module):
    """Denoises the components of an (H, W) image along and across its smoothed phase.

    The first is close to the magnitude, and the second is nearly pure noise.

    Example:
        >>> x = PhaseAligned(lambda x, sigma: x)(jnp.full((4, 4), 2j), jnp.zeros(()))
        >>> round(float(x[0, 0].imag), 3)
        2.0
    """

    denoiser: Denoiser

    def __call__(self, x: Array, sigma: Array) -> Array:
        rows, columns = (
            jnp.exp(-2 * (jnp.pi * _PHASE_WIDTH * jnp.fft.fftfreq(n, dtype=sigma.dtype)) ** 2)
            for n in x.shape
        )
        smooth = jnp.fft.ifft2(jnp.fft.fft2(x) * jnp.outer(rows, columns))
        phase = jnp.where(smooth == 0, 1, safe_divide(smooth, abs(smooth)))
        rotated = x * phase.conj()
        parts = jnp.stack([rotated.real, rotated.imag + 0.5])  # networks expect [0, 1]
        along, across = jax.lax.map(lambda part: self.denoiser(part, sigma), parts)
        return prox.l1(phase * (along + 1j * (across - 0.5)), _SHRINKAGE * sigma)
