"""LSMAD: Mahalanobis distance from the low-rank part of the matrix of spectra."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from pnpjax._arrays import norm
from pnpjax.hyperspectral.detection.rx import whiten_spectra
from pnpjax.hyperspectral.detection.tubes import Spectra, fill_with_mean, flatten_pixels
from pnpjax.prox import svt
from pnpjax.solvers.driver import Record, Solver, iterate


class GoDecState(NamedTuple):
    """The low-rank part `x` and the sparse part."""

    x: Spectra
    sparse: Spectra


class GoDec(Solver):
    """Alternating minimisation of ‖spectra − L − S‖ over L of a `rank` and S of some `entries`.

    `max_entries` is a bound on `entries` that is known before tracing.
    """

    spectra: Spectra
    entries: Int[Array, ""]
    max_entries: int = eqx.field(static=True)
    rank: int = eqx.field(static=True)

    def step(self, state: GoDecState, /) -> tuple[GoDecState, Record]:
        """Truncate the singular values, then keep the largest entries of what remains."""
        weights = jnp.where(jnp.arange(min(self.spectra.shape)) < self.rank, 0, jnp.inf)
        x = svt(self.spectra - state.sparse, 1.0, weights=weights, gram="twice")
        residual = self.spectra - x
        threshold = jax.lax.top_k(abs(residual).ravel(), self.max_entries + 1)[0][self.entries]
        sparse = jnp.where(abs(residual) > threshold, residual, 0)
        return GoDecState(x, sparse), {"residual": norm(x - state.x)}


@eqx.filter_jit
def lsmad(
    cube: ArrayLike,
    *,
    rank: int = 28,
    sparsity: float = 0.3,
    steps: int = 10,
    valid: ArrayLike | None = None,
) -> Float[Array, "rows columns"]:
    """(x − m)ᵀ C⁺ (x − m), with the mean and covariance of the spectra's low-rank part.

    See Zhang, Du, Zhang and Wang, "A low-rank and sparse matrix decomposition-based Mahalanobis
    distance method for hyperspectral anomaly detection" (2016).

    Args:
        cube: Bands in [0, 1].
        rank: The rank of the background. With no more bands than this, the result is RX.
        sparsity: The number of outlying entries per pixel, on average; less than one.
        steps: The number of iterations.
        valid: False at pixels to ignore.

    Example:
        >>> import numpy as np
        >>> cube = np.random.default_rng(0).normal(0.5, 0.05, (12, 12, 2))
        >>> cube[4, 7] = 1
        >>> divmod(int(lsmad(cube, rank=1).argmax()), 12)
        (4, 7)
    """
    cube, valid = fill_with_mean(cube, valid)
    spectra = flatten_pixels(cube, valid)
    max_entries = int(sparsity * valid.size)
    entries = jnp.minimum(sparsity * valid.sum(), max_entries).astype(int)
    start = GoDecState(jnp.zeros_like(spectra), jnp.zeros_like(spectra))
    background = iterate(GoDec(spectra, entries, max_entries, rank), start, {}, steps=steps).x
    return jnp.sum(whiten_spectra(cube, background.reshape(cube.shape), valid)[..., :rank] ** 2, -1)
