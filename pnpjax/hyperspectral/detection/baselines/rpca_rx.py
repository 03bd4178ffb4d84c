"""RPCA-RX: RX on the sparse part of the matrix of spectra."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import Scalar, matmul, norm, safe_divide, safe_sqrt
from pnpjax.hyperspectral.compilation import jit_with_traced_floats
from pnpjax.hyperspectral.detection.rx import whiten_spectra
from pnpjax.hyperspectral.detection.tubes import Spectra, fill_with_mean, flatten_pixels
from pnpjax.hyperspectral.lagrangian import make_geometric_schedule
from pnpjax.prox import l1, svt
from pnpjax.solvers.driver import Record, Solver, iterate


class PursuitState(NamedTuple):
    """The low-rank part `x`, the sparse part and the multiplier."""

    x: Spectra
    sparse: Spectra
    dual: Spectra


class ComponentPursuit(Solver):
    """The ADMM step for min ‖L‖∗ + lam ‖S‖₁ subject to spectra = L + S."""

    spectra: Spectra

    def step(
        self, state: PursuitState, /, *, lam: Scalar, rho: Scalar
    ) -> tuple[PursuitState, Record]:
        """Shrink the entries, threshold the singular values, then update the multiplier."""
        target = self.spectra + state.dual / rho
        sparse = l1(target - state.x, lam / rho)
        x = svt(target - sparse, 1 / rho, gram="twice")
        gap = self.spectra - x - sparse
        return PursuitState(x, sparse, state.dual + rho * gap), {"residual": norm(gap)}


@jit_with_traced_floats
def rpca_rx(
    cube: ArrayLike,
    *,
    lam: Scalar | None = None,
    steps: int = 34,
    valid: ArrayLike | None = None,
) -> Float[Array, "rows columns"]:
    """RX of the rows of S, where L + S = spectra minimises ‖L‖∗ + lam ‖S‖₁.

    The solver is the inexact augmented Lagrangian method of Lin, Chen and Ma, "The augmented
    Lagrange multiplier method for exact recovery of corrupted low-rank matrices" (2010).

    Args:
        cube: Bands in [0, 1].
        lam: The weight of the sparse part; by default 1/√pixels.
        steps: The number of iterations. The default lowers the threshold to a millionth of the
            largest singular value, about as far as single precision reaches.
        valid: False at pixels to ignore.

    Example:
        >>> import numpy as np
        >>> cube = np.random.default_rng(0).normal(0.5, 0.05, (12, 12, 2))
        >>> cube[4, 7] = 1
        >>> divmod(int(rpca_rx(cube).argmax()), 12)
        (4, 7)
    """
    cube, valid = fill_with_mean(cube, valid)
    spectra = flatten_pixels(cube, valid)
    lam = valid.sum() ** -0.5 if lam is None else lam
    largest = safe_sqrt(jnp.linalg.eigvalsh(matmul(spectra.T, spectra))[-1])
    dual = safe_divide(spectra, jnp.maximum(largest, abs(spectra).max() / lam))
    start = PursuitState(jnp.zeros_like(spectra), jnp.zeros_like(spectra), dual)
    params = {
        "lam": lam,
        "rho": make_geometric_schedule(1.25, 1.5, steps) / jnp.where(largest > 0, largest, 1),
    }
    sparse = iterate(ComponentPursuit(spectra), start, params, steps=steps).state.sparse
    sparse = sparse.reshape(cube.shape)
    return jnp.sum(whiten_spectra(sparse, sparse, valid) ** 2, -1)
