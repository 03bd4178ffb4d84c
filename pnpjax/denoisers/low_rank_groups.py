"""Shrinking groups of similar patches towards low rank: the step of WNNM, LLRT and NGMeet."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from pnpjax._arrays import Scalar, Shape, matmul
from pnpjax.denoisers.noise_units import Image
from pnpjax.linalg.patches import Search, filter_groups, match_patches

Map = Float[Array, "h w"]
Matrix = Float[Array, "rows columns"]

FEEDBACK = 0.1  # the fraction of the residual that a step adds back
_RESIDUAL_FRACTION = 0.56
_RESOLUTION = 8  # in rounding errors of the Gram matrix


def make_noise_schedule(steps: int, first: float = 1.0) -> Float[Array, " steps"]:
    """Return each step's noise level factor; the residual also contains signal."""
    return jnp.where(jnp.arange(steps) == 0, first, _RESIDUAL_FRACTION)


def estimate_residual_variance(removed: Array) -> Array:
    """Return |1 − removed|, capped at 1 so that oversmoothing does not raise the threshold."""
    return jnp.abs(1 - jnp.minimum(removed, 2))


def shrink_patch_groups(
    image: Image,
    removed: Map,
    level: Scalar,
    guide: Float[Array, "h w *c"],
    side: int,
    search: Search,
    *,
    sharpness: int = 2,
    channels: Scalar | None = None,
) -> Image:
    """Apply `shrink_matrix` to each group of similar patches, minus its mean patch, and aggregate.

    For n patches of m entries, from an image whose noise had unit variance, the threshold is

        level · (√m + √n) · √estimate_residual_variance(`removed`, averaged over the patch).

    Args:
        image: The current estimate, (H, W, C).
        removed: At each pixel, the mean square of the residual, noisy image minus estimate.
        level: The threshold's factor.
        guide: The image to match patches on.
        side: The side of a patch, or of the image if that is less.
        search: The block-matching settings.
        sharpness: As in `shrink_matrix`.
        channels: The number of channels counted in m, if the others are zeros.
    """
    patch: Shape = tuple(min(side, n) for n in image.shape[:2])
    patch_size = patch[0] * patch[1] * (image.shape[2] if channels is None else channels)

    def shrink_group(group: Array, removed: Array) -> tuple[Array, float]:
        noise_norm, mean = patch_size**0.5 + len(group) ** 0.5, group.mean(0)
        limit = (level * noise_norm) ** 2 * estimate_residual_variance(removed[0].mean())
        return mean + shrink_matrix(group - mean, limit, sharpness), 1.0

    return filter_groups(shrink_group, match_patches(guide, patch, search), patch, image, removed)[
        0
    ]


def shrink_matrix(matrix: Matrix, limit: Scalar, sharpness: int) -> Matrix:
    """Suppress the singular values below √limit, at the cost of one inverse and a few products.

    Each value s is multiplied by s² / (s² + limit), after that gain has been through the smooth
    step 3g² − 2g³ `sharpness` times. The limit is in units of the noise's variance.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return shrink_matrix(matrix.T, limit, sharpness).T
    gram, identity = matmul(matrix, matrix.T), jnp.eye(len(matrix), dtype=matrix.dtype)
    rounding = jnp.finfo(gram.dtype).eps * lax.stop_gradient(jnp.trace(gram) + 1)
    resolved = jnp.maximum(limit, _RESOLUTION * rounding)
    # The transpose keeps each column's rounding error from multiplying large singular vectors.
    attenuation = jnp.linalg.inv(identity + gram / resolved).T
    for _ in range(sharpness):
        attenuation = matmul(3 * identity - 2 * attenuation, matmul(attenuation, attenuation))
    return matmul(identity - limit / resolved * attenuation, matrix)
