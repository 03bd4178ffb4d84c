"""Denoising any number of channels with a network for one."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from pnpjax._arrays import HIGHEST, matmul

Images = Float[Array, "n h w c"]


def predict_noise_by_component(predict: Callable[[Images], Images], unit: Images) -> Images:
    """The noise in centered images of noise level 1, predicted on each principal component alone.

    The rotation keeps white noise white, and concentrates the signal in few components.
    """
    n, h, w, channels = unit.shape
    scaled = unit.reshape(n, h * w, channels) / (h * w) ** 0.5
    axes = compute_principal_axes(matmul(scaled.mT, scaled))
    components = jnp.einsum("nhwc,nck->knhw", unit, axes, precision=HIGHEST)
    noise = jax.lax.map(lambda plane: predict(plane[..., None])[..., 0], components)
    return jnp.einsum("knhw,nck->nhwc", noise, axes, precision=HIGHEST)


@jax.custom_jvp
def compute_principal_axes(covariance: Float[Array, "n c c"]) -> Float[Array, "n c c"]:
    """Eigenvectors as columns, strongest first, with a derivative that stays finite at ties."""
    axes = jnp.linalg.eigh(covariance)[1][..., ::-1]
    # The network is not an odd function, so each eigenvector needs a deterministic sign.
    return axes * jnp.where((axes**3).sum(-2, keepdims=True) < 0, -1, 1)


@compute_principal_axes.defjvp
def _differentiate_axes(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    axes = compute_principal_axes(primals[0])

    def rotate_to_axes(matrix: Array) -> Array:
        return jnp.einsum("nck,ncd,ndl->nkl", axes, matrix, axes, precision=HIGHEST)

    values = jnp.diagonal(rotate_to_axes(primals[0]), axis1=-2, axis2=-1)
    gaps = values[:, None, :] - values[:, :, None]
    resolution = 100 * jnp.finfo(values.dtype).eps * (1 + values[:, :1, None])
    is_tied = abs(gaps) <= resolution
    rotation = rotate_to_axes(tangents[0]) * jnp.where(is_tied, 0, 1 / jnp.where(is_tied, 1, gaps))
    return axes, matmul(axes, rotation)
