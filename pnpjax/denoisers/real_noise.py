"""The blind network with the corrections that the `denoise` job applies to its residual."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from pnpjax._arrays import Scalar, matmul, safe_divide, safe_sqrt
from pnpjax._module import Module
from pnpjax.denoisers.texture_gate import compute_confidence
from pnpjax.denoisers.unet import _OPPONENT

Image = Float[Array, "h w c"]

_BLOCK_SIZE, _FLUX_BLOCK_SIZE = 4, 8
_MAX_FLUX_RATIO = 3.0  # to the shift of the bulk


class RealNoiseDenoiser(Module):
    """y − w · (y − `network`(y, scale)), where w is the confidence that this residual is noise.

    Attributes:
        network: The blind network.
        refiner: A gray Gaussian denoiser whose result is averaged in, for RGB with correlated
            noise; or `None`.
        sigma_ratio: The refiner's sigma over the residual's level at low frequencies.
        weight: The refiner's weight in the average.
    """

    network: Callable[..., Any]
    refiner: Callable[..., Any] | None = None
    sigma_ratio: Scalar = 1.8  # these two are from experiments/networks/fit_refinement.py
    weight: Scalar = 0.5

    @eqx.filter_jit
    def __call__(self, y: Float[Array, "h w *c"], scale: Scalar) -> Float[Array, "h w *c"]:
        image = jnp.atleast_3d(y)
        residual = image - self.network(image, scale)
        residual *= compute_confidence(safe_divide(image, scale), safe_divide(residual, scale))
        x = image - _remove_flux(residual)
        if self.refiner is not None:
            sigma = self.sigma_ratio * _compute_coarse_level(residual)
            x += self.weight * self._compute_refinement(image, x, sigma)
        return x.reshape(y.shape)

    def _compute_refinement(self, y: Image, x: Image, sigma: Scalar) -> Image:
        """The result of `refiner` on the RGB image `y`, minus `x`, with chroma at half size."""
        basis, (height, width) = _OPPONENT.astype(y.dtype), y.shape[:2]

        def pack_planes(image: Image) -> Array:
            even = jnp.pad(
                matmul(image, basis.T), [(0, height % 2), (0, width % 2), (0, 0)], "edge"
            )
            cells = even[..., 1:].reshape(len(even) // 2, 2, -1, 2, 2)
            # Half the sum of four pixels keeps the level of white noise.
            return jnp.vstack([even[..., 0], jnp.hstack(cells.sum((1, 3)).transpose(2, 0, 1) / 2)])

        change = self.refiner(pack_planes(y), sigma) - pack_planes(x)  # pyright: ignore[reportOptionalCall]
        luminance, chroma = jnp.split(change, [height + height % 2])
        chroma = jnp.dstack(jnp.hsplit(chroma, 2)) / 2
        chroma = jax.image.resize(chroma, (*luminance.shape, 2), "cubic")
        return matmul(jnp.dstack([luminance, chroma])[:height, :width], basis)


def _remove_flux(residual: Image) -> Image:
    """`residual` without the mean that it has where the network trims the tail of skewed noise.

    Such noise also shifts the bulk of the values. Impulses do not, and their flux stays removed.
    """
    power, mean = jnp.mean(residual**2, (0, 1)), residual.mean((0, 1))
    weights = 1 / (1 + safe_divide(residual**2, power) ** 2)
    limit = _MAX_FLUX_RATIO * abs(jnp.sum(weights * residual, (0, 1)) / weights.sum((0, 1)))
    # Signal-dependent noise loses its flux where it is strong, so that is where it is returned.
    coarse_shape = (*(-(-side // _FLUX_BLOCK_SIZE) for side in residual.shape[:2]), len(mean))
    coarse = jax.image.resize(residual**2, coarse_shape, "linear")
    strength = jax.image.resize(coarse, residual.shape, "linear")
    return residual - mean.clip(-limit, limit) * safe_divide(strength, strength.mean((0, 1)))


def _compute_coarse_level(residual: Image) -> Float[Array, ""]:
    """The level of white noise that has the residual's power in block means of the luminance."""
    luminance = residual.sum(2) / residual.shape[2] ** 0.5
    size = min(_BLOCK_SIZE, *luminance.shape)
    rows, columns = (side // size for side in luminance.shape)
    blocks = luminance[: rows * size, : columns * size].reshape(rows, size, columns, size)
    return safe_sqrt(jnp.mean(blocks.sum((1, 3)) ** 2)) / size
