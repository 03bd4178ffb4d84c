"""Corrections for the error of a subspace that was estimated from noisy data."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import matmul
from pnpjax.hyperspectral.subspace import Basis, Subspace

_SMOOTHING_WEIGHTS = np.geomspace(1e-3, 1e5, 17)


class Refinement(NamedTuple):
    """The axes that a method uses, their correction, and the weaker axes above the noise."""

    basis: Basis
    correction: Basis
    weak_axes: Basis

    @classmethod
    def from_subspace(cls, subspace: Subspace, channels: int, coloring: Array | None) -> Self:
        """For a method that uses the first `channels` axes. `coloring` is that of `Whitening`."""
        basis = subspace.axes[:, :channels]
        correction = _smooth_axes(subspace, basis.shape[1], coloring) - basis
        return cls(basis, correction, subspace.axes[:, channels : subspace.rank()])


@jax.jit
def refine_estimate(
    refinement: Refinement, estimate: ArrayLike, white: ArrayLike
) -> Float[Array, "rows columns bands"]:
    """Re-express `estimate` in the smoothed axes, and add the weak components' Wiener estimate."""
    weak = matmul(white, refinement.weak_axes)
    gains = 1 - 1 / jnp.maximum(jnp.mean(weak**2, (0, 1)), 1)  # a tile's power, not the scene's
    images = jnp.concatenate([matmul(estimate, refinement.basis), weak * gains], 2)
    axes = jnp.hstack([refinement.correction, refinement.weak_axes])
    return jnp.add(estimate, matmul(images, axes.T))


def _smooth_axes(subspace: Subspace, channels: int, coloring: Array | None) -> Basis:
    """Smooth each axis along the bands, with the weight that minimizes Stein's risk estimate."""
    axes, sigma = subspace.axes[:, :channels], subspace.sigma
    if len(axes) < 3:
        return axes
    curvature = np.diff(np.diag(sigma / np.median(sigma)), 2, axis=0)
    curvature = curvature if coloring is None else curvature @ np.asarray(coloring)
    roughness, modes = np.linalg.eigh(np.dot(curvature.T, curvature))
    gains = 1 / (1 + np.outer([0, *_SMOOTHING_WEIGHTS], np.maximum(roughness, 0)))
    coefficients = modes.T @ axes
    noise = 1 / (subspace.pixels * np.maximum(subspace.variances[:channels] - 1, 1))
    risk = (1 - gains) ** 2 @ coefficients**2 + 2 * np.outer(gains.sum(1), noise)
    return (modes @ (gains[risk.argmin(0)].T * coefficients)).astype(np.float32)
