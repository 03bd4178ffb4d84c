"""Tensor robust PCA: a low-rank tensor plus a few outlying tubes."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Inexact

from pnpjax._arrays import Scalar, matmul, norm, safe_divide, squared_magnitude
from pnpjax.hyperspectral.compilation import jit_with_traced_floats
from pnpjax.hyperspectral.detection.tubes import Mask, fill_with_mean, tube_norms
from pnpjax.hyperspectral.lagrangian import compute_augmentation, make_geometric_schedule
from pnpjax.linalg.spectral import Slope, adjoint, reweighting
from pnpjax.linalg.tensor import Slices, Tensor, average_over_slices, from_slices, to_slices
from pnpjax.prox import group_l1
from pnpjax.prox.singular import threshold_spectrum
from pnpjax.solvers.driver import Record, Schedule, Solver, iterate
from pnpjax.solvers.solution import Solution

Bases = Inexact[Array, "frequencies columns rank"]


class RobustPCAState(NamedTuple):
    """The low-rank part `x`, the sparse part, the multiplier, and a basis of the rows of `x`."""

    x: Tensor
    sparse: Tensor
    dual: Tensor
    basis: Bases | None


class RobustPCA(Solver):
    """The ADMM step of `robust_pca`."""

    cube: Tensor
    valid: Mask
    pivot: int | None = eqx.field(static=True, default=5)
    rank: int | None = eqx.field(static=True, default=12)
    slope: Slope | None = None

    @eqx.filter_jit
    def init(self) -> RobustPCAState:
        """Zeros, and the leading row space of the cube."""
        zeros = jnp.zeros_like(self.cube)
        if self.rank is None or self.rank >= min(self.cube.shape[:2]):
            return RobustPCAState(zeros, zeros, zeros, None)
        slices = to_slices(self.cube)
        probe = np.random.default_rng(0).normal(size=(slices.shape[2], self.rank))
        basis = jnp.broadcast_to(probe.astype(slices.dtype), (len(slices), *probe.shape))
        return RobustPCAState(zeros, zeros, zeros, _run_power_step(slices, basis))

    def step(
        self, state: RobustPCAState, /, *, lam: Scalar, rho: Scalar
    ) -> tuple[RobustPCAState, Record]:
        """Threshold the singular values, shrink the tubes, then update the multiplier."""
        target, depth = self.cube + state.dual / rho, self.cube.shape[2]
        slices, basis = to_slices(target - state.sparse), state.basis
        if basis is None:
            slices, prior = shrink_slices(slices, depth, 1 / rho, self.pivot, self.slope)
        else:
            # The row space moves slowly, so one power step per iteration keeps up with it.
            basis = _run_power_step(slices, basis)
            narrow = matmul(slices, basis)
            narrow, prior = shrink_slices(narrow, depth, 1 / rho, self.pivot, self.slope)
            slices = matmul(narrow, adjoint(basis))
        x = from_slices(slices, depth)
        residual = target - x
        sparse = jnp.where(self.valid[..., None], group_l1(residual, lam / rho, axis=-1), residual)
        gap = self.cube - x - sparse
        dual = state.dual + rho * gap
        objective = prior + lam * jnp.sum(self.valid * tube_norms(sparse))
        record = {
            "residual": norm(gap),
            "lagrangian": objective + compute_augmentation(gap, dual, rho),
        }
        return RobustPCAState(x, sparse, dual, basis), record


@jit_with_traced_floats
def robust_pca(
    cube: ArrayLike,
    *,
    lam: Schedule = 0.06,
    rho: Schedule | None = None,
    steps: int = 25,
    pivot: int | None = 5,
    slope: Slope | None = None,
    rank: int | None = 12,
    valid: ArrayLike | None = None,
) -> Solution[RobustPCAState]:
    """Minimise ‖L‖_WTNN + lam Σ ‖S[i, j]‖₂ subject to cube = L + S.

    `x` is L and `state.sparse` is S. The defaults suit about 100 × 100 pixels with values in
    [0, 1]. See Wang et al., "Learning tensor low-rank representation for hyperspectral anomaly
    detection" (2023).

    Args:
        cube: A real tensor of shape (rows, columns, depth).
        lam: The weight of the outlying tubes.
        rho: ADMM's penalty; by default 0.01, growing by a quarter at each step.
        steps: The number of iterations.
        pivot: The weights of the norm, as in `pj.prox.svt`; `None` for the plain norm.
        slope: The derivative of a concave penalty that weights the norm, as in `pj.prox.svt`.
        rank: The maximum rank of a slice of L; `None` for no limit, which is
            slower, and needed once `lam` exceeds about 0.1.
        valid: False at pixels to ignore. L fills them in.

    Example:
        >>> cube = np.random.default_rng(0).normal(0.5, 0.05, (40, 40, 2))
        >>> cube[4, 7] = 1
        >>> outliers = tube_norms(robust_pca(cube).state.sparse) > 0.5
        >>> np.argwhere(outliers).tolist()
        [[4, 7]]
    """
    solver = RobustPCA(*fill_with_mean(cube, valid), pivot, rank, slope)
    rho = make_geometric_schedule(1e-2, 1.25, steps) if rho is None else rho
    return iterate(solver, solver.init(), {"lam": lam, "rho": rho}, steps=steps)


def shrink_slices(
    slices: Slices, depth: int, t: Scalar, pivot: int | None, slope: Slope | None
) -> tuple[Slices, Float[Array, ""]]:
    """The thresholded slices, and their tensor nuclear norm under the weights that were used."""
    shrunk = threshold_spectrum(slices, t, pivot=pivot, slope=slope, gram=True)
    weights = reweighting(shrunk.before, shrunk.before, pivot, slope)
    return shrunk.matrix, average_over_slices(jnp.sum(weights * shrunk.after, -1), depth)


def _run_power_step(slices: Slices, basis: Bases) -> Bases:
    """An orthonormal basis of (MᴴM + δ) V. The shift δ keeps QR's derivative finite."""
    image = matmul(slices, basis)
    energy = jnp.sum(squared_magnitude(image), (1, 2), keepdims=True)
    product = adjoint(matmul(adjoint(image), slices)) * safe_divide(1, energy)
    return jnp.linalg.qr(product + jnp.finfo(energy.dtype).eps * basis)[0]
