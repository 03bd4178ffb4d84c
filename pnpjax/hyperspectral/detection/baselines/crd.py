"""CRD: the residual of a pixel's collaborative representation by a ring of neighbors."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from pnpjax._arrays import Scalar, matmul, norm, safe_sqrt
from pnpjax.hyperspectral.compilation import jit_with_traced_floats
from pnpjax.hyperspectral.detection.rx import require_ring
from pnpjax.hyperspectral.detection.tubes import fill_with_mean


@jit_with_traced_floats
def crd(
    cube: ArrayLike,
    *,
    guard: int = 7,
    outer: int = 11,
    lam: Scalar = 1e-2,
    valid: ArrayLike | None = None,
) -> Float[Array, "rows columns"]:
    """‖y − Dα‖, where α minimises ‖y − Dα‖² + (1 − Σ αⱼ)² + lam Σ ‖y − dⱼ‖² αⱼ².

    y is a pixel and the columns dⱼ of D are its ring: the `outer` square less the `guard` square,
    with only the pixels that are inside the image and `valid`. See Li and Du, "Collaborative
    representation for hyperspectral anomaly detection" (2015).

    Args:
        cube: Bands in [0, 1].
        guard: The side of the square that should cover a target.
        outer: The outer side of the ring.
        lam: The penalty for dissimilar neighbors. Single precision raises it to at least 1e-4.
        valid: False at pixels to ignore.

    Example:
        >>> cube = np.random.default_rng(0).normal(0.5, 0.05, (12, 12, 2))
        >>> cube[4, 7] = 1
        >>> divmod(int(crd(cube).argmax()), 12)
        (4, 7)
    """
    require_ring(guard, outer)
    cube, valid = fill_with_mean(cube, valid)
    radius = outer // 2
    offsets = np.argwhere(np.pad(np.zeros((guard, guard)), radius - guard // 2, constant_values=1))
    padded, present = jnp.pad(cube, [(radius, radius)] * 2 + [(0, 0)]), jnp.pad(valid, radius)
    lam = jnp.maximum(lam, 1000 * jnp.finfo(cube.dtype).eps)

    def score_pixel(index: Array) -> Array:
        ring = tuple((index + offsets).T)
        return _compute_residual_norm(cube[*index], padded[ring], present[ring], lam)

    indices = np.argwhere(np.ones(valid.shape))
    return jax.lax.map(score_pixel, indices, batch_size=valid.shape[1]).reshape(valid.shape)


def _compute_residual_norm(
    y: Float[Array, " bands"],
    ring: Float[Array, "ring bands"],
    present: Bool[Array, " ring"],
    lam: Scalar,
) -> Float[Array, ""]:
    # With t = 1 − Σ α the misfit is t y + Σ αⱼ (y − dⱼ): a mix of differences, with weights that
    # sum to one. Unlike the spectra, differences of unit length suit single precision.
    rows = jnp.vstack([jnp.where(present[:, None], y - ring, 0), y])
    squares = jnp.sum(rows * rows, 1)
    extra = jnp.append(lam * squares[:-1], 1)
    lengths = jnp.maximum(safe_sqrt(squares + extra), jnp.finfo(y.dtype).eps)
    system = matmul(rows, rows.T) / jnp.outer(lengths, lengths)
    system = jnp.where(jnp.eye(len(rows), dtype=bool), 1, system)
    factor = jnp.linalg.cholesky(system, symmetrize_input=False)
    weights = jax.scipy.linalg.cho_solve((factor, True), jnp.append(present, 1) / lengths) / lengths
    return jnp.where(present.any(), norm(matmul(weights / weights.sum(), rows)), 0)
