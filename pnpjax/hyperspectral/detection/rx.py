"""The Reed-Xiaoli detectors: Mahalanobis distance from the scene, or from a ring of neighbors."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import HIGHEST, Scalar, matmul, norm
from pnpjax.errors import InputError
from pnpjax.hyperspectral.components import Components, compute_principal_components
from pnpjax.hyperspectral.detection.tubes import Mask, fill_with_mean
from pnpjax.hyperspectral.scene import Map, Scene
from pnpjax.linalg.tensor import Tensor


def global_rx(scene: Scene, components: Components | None = None) -> Map:
    """(x − m)ᵀ C⁻¹ (x − m), with the mean and covariance of all valid pixels; zero at others.

    Given `components`, the distance is measured along those alone. See Reed and Yu, "Adaptive
    multiple-band CFAR detection of an optical pattern with unknown spectral distribution" (1990).

    Example:
        >>> from pnpjax.hyperspectral import prepare_scene
        >>> scene, _ = prepare_scene(np.array([[[1.0], [1.0], [1.0], [1.0], [6.0]]]))
        >>> global_rx(scene).round(2).tolist()
        [[0.25, 0.25, 0.25, 0.25, 4.0]]
    """
    if components is None:
        components = compute_principal_components(scene.spectra(), standardize=True)
    scores, blocks = np.zeros(scene.valid.shape), map(components.project, scene.spectra())
    scores[scene.valid] = np.concatenate([np.vecdot(block, block) for block in blocks])
    return scores


def whiten_spectra(cube: Tensor, background: Tensor, valid: Mask) -> Tensor:
    """`cube` along the principal axes of the valid `background`, in standard deviations.

    The sum of squares over the last axis is RX. This is `global_rx` for compiled code: it factors
    the spectra themselves, since their covariance would be beyond single precision. Axes that
    `compute_principal_components` would drop give zeros.

    Example:
        >>> cube = jnp.array([[[1.0], [1.0], [1.0], [1.0], [6.0]]])
        >>> abs(whiten_spectra(cube, cube, jnp.ones((1, 5), bool))).round(2).ravel().tolist()
        [0.5, 0.5, 0.5, 0.5, 2.0]
    """
    keep, pixels = valid[..., None], valid.sum()
    mean = jnp.mean(background, (0, 1), where=keep)
    centered = jnp.where(keep, background - mean, 0).reshape(valid.size, -1)
    _, s, axes = jnp.linalg.svd(jnp.linalg.qr(centered, mode="r"), full_matrices=False)
    rounding = 8 * jnp.finfo(s.dtype).eps * norm(jnp.where(keep, background, 0))
    real = (s > rounding) & (jnp.arange(len(s)) < pixels // 2)
    return matmul(cube - mean, axes.T * jnp.where(real, pixels**0.5 / jnp.where(real, s, 1), 0))


@functools.partial(jax.jit, static_argnames=("guard", "outer"))
def local_rx(
    images: ArrayLike,
    *,
    guard: int = 9,
    outer: int = 21,
    ridge: Scalar = 1e-3,
    valid: ArrayLike | None = None,
) -> Float[Array, "rows columns"]:
    """(x − m)ᵀ (C + ridge I)⁻¹ (x − m), with m and C from a ring about each pixel.

    The ring is the `outer` square less the `guard` square, which should cover a target. It holds
    only pixels that are inside the image and `valid`. `images` are a few features at unit
    variance, such as principal components: the ring must hold several times as many pixels.

    Example:
        >>> images = jnp.zeros((5, 5, 1)).at[2, 2].set(2.0)
        >>> float(local_rx(images, guard=1, outer=3, ridge=1.0)[2, 2])
        4.0
    """
    require_ring(guard, outer)
    x, mask = fill_with_mean(images, valid)

    def sum_ring(values: Array) -> Array:
        # Adding the ring's sides keeps a bright target out of the sum, where subtracting the
        # guard square would leave its rounding error.
        offsets = np.arange(outer) - outer // 2
        inner, rim = offsets[abs(offsets) <= guard // 2], offsets[abs(offsets) > guard // 2]
        sides, middle = _sum_shifts(values, rim, 1), _sum_shifts(values, inner, 1)
        return _sum_shifts(sides, offsets, 0) + _sum_shifts(middle, rim, 0)

    weight = mask[..., None].astype(x.dtype)
    count = sum_ring(weight)
    mean = sum_ring(weight * x) / jnp.maximum(count, 1)
    moments = sum_ring((weight * x)[..., None] * x[..., None, :]) / jnp.maximum(count, 1)[..., None]
    # An empty ring falls back on unit variance; a distant one needs a ridge above its rounding.
    rounding = 8 * jnp.finfo(x.dtype).eps * jnp.sum(mean**2, -1, keepdims=True)
    diagonal = (ridge + rounding + (count == 0))[..., None] * jnp.eye(x.shape[2], dtype=x.dtype)
    factor = jnp.linalg.cholesky(moments - mean[..., None] * mean[..., None, :] + diagonal)
    white = jax.scipy.linalg.solve_triangular(factor, (x - mean)[..., None], lower=True)
    return jnp.sum(white**2, (-2, -1))


def require_ring(guard: int, outer: int) -> None:
    """Raise `InputError` unless squares of these sides leave a ring about a pixel."""
    if not 0 < guard < outer or not guard % 2 == outer % 2 == 1:
        raise InputError(f"guard and outer must be odd, with guard < outer, not {guard}, {outer}")


def _sum_shifts(values: Array, offsets: np.ndarray, axis: int) -> Array:
    """The sum of `values` at these offsets along `axis`, as a product with a band matrix."""
    index = np.arange(values.shape[axis])
    band = np.isin(index - index[:, None], offsets).astype(values.dtype)
    return jnp.moveaxis(jnp.tensordot(band, values, (1, axis), precision=HIGHEST), 0, axis)
