"""LRTDTV: a low-rank Tucker tensor with little total variation, plus outliers and noise."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from pnpjax._arrays import Scalar, matmul, norm
from pnpjax.errors import InputError
from pnpjax.hyperspectral.denoising.noise_scale import (
    Cube,
    Levels,
    build_band_differences,
    whiten_bands,
)
from pnpjax.hyperspectral.lagrangian import make_geometric_schedule
from pnpjax.linalg.tucker import Factors, hooi_sweep, hosvd, mode_products
from pnpjax.prox import l1
from pnpjax.solvers.driver import Record, Schedule, Solver, iterate, validate_steps
from pnpjax.solvers.solution import Solution

_SPATIAL_RANK = 0.8


class LRTDTVState(NamedTuple):
    """X in the cube's units and its factors. Whitened: Z, S + N, F, and the three multipliers."""

    x: Cube
    factors: Factors
    copy: Cube
    error: Cube
    slopes: tuple[Cube, ...]
    fit_dual: Cube
    copy_dual: Cube
    slope_duals: tuple[Cube, ...]


class LRTDTV(Solver):
    """The ADMM sweep of `lrtdtv`, which splits off Z = X and F = D Z.

    Attributes:
        differences: The matrix D of each axis.
        modes: The eigenvalues and eigenvectors of each DᵀD, in which the step for Z is diagonal.
    """

    white: Cube
    sigma: Levels
    differences: tuple[Array, ...]
    modes: tuple[tuple[Array, Array], ...]

    def step(
        self, state: LRTDTVState, /, *, tau: Scalar, lam: Scalar, rho: Scalar
    ) -> tuple[LRTDTVState, Record]:
        target = self.white - state.error + state.copy + (state.fit_dual - state.copy_dual) / rho
        x, factors = hooi_sweep(target / 2, state.factors)

        right = x + state.copy_dual / rho
        for axis, d in enumerate(self.differences):
            right += _multiply_mode(axis, d.T, state.slopes[axis] - state.slope_duals[axis] / rho)
        values, vectors = zip(*self.modes, strict=True)
        spectrum = mode_products(right, [v.T for v in vectors]) / (1 + sum(jnp.ix_(*values)))
        copy = mode_products(spectrum, vectors)

        targets = [
            _multiply_mode(axis, d, copy) + state.slope_duals[axis] / rho
            for axis, d in enumerate(self.differences)
        ]
        slopes = tuple(l1(value, tau / rho) for value in targets)
        slope_duals = tuple((value - f) * rho for value, f in zip(targets, slopes, strict=True))

        # S and N enter only as their sum, whose least cost is Huber's function.
        misfit = self.white - x + state.fit_dual / rho
        fit_dual = jnp.clip(misfit * rho / (1 + rho), jnp.negative(lam), lam)
        error, copy_dual = misfit - fit_dual / rho, state.copy_dual + rho * (x - copy)
        x *= self.sigma
        after = LRTDTVState(x, factors, copy, error, slopes, fit_dual, copy_dual, slope_duals)
        return after, {"residual": norm(x - state.x)}


def lrtdtv(
    cube: ArrayLike,
    sigma: ArrayLike,
    *,
    rank: int | tuple[int, int, int] = 10,
    tau: Schedule = 0.05,
    lam: Schedule = 1.2,
    rho: Schedule | None = None,
    steps: int = 25,
) -> Solution:
    """Denoise a cube by LRTDTV. With each band in units of its noise level, it seeks

        min τ‖D X‖₁ + λ‖S‖₁ + ½‖N‖²,   Y = X + S + N,   X of a given Tucker rank,

    where D takes the differences along all three axes, those of bands in the cube's own units.
    Wang, Peng, Zhao, Leung, Zhao and Meng, "Hyperspectral image restoration via total variation
    regularized low-rank tensor decomposition" (2018).

    Args:
        cube: Y, (rows, columns, bands).
        sigma: The noise's standard deviation, for all bands or for each.
        rank: That of each axis, or of the bands alone; rows and columns then keep four fifths.
        tau: The weight of the total variation.
        lam: The misfit, in noise levels, beyond which a value counts as an outlier.
        rho: The ADMM penalty. By default it starts at 0.01, and grows by half with each step.

    Example:
        >>> import jax
        >>> noise = jax.random.normal(jax.random.key(0), (12, 12, 4))
        >>> bool(lrtdtv(noise, 1.0, rank=1).x.std() < 0.5)
        True
    """
    white, sigma = whiten_bands(cube, sigma)
    if not isinstance(rank, tuple):
        rank = round(_SPATIAL_RANK * len(white)), round(_SPATIAL_RANK * white.shape[1]), rank
    if len(rank) != 3 or min(rank) < 1:
        raise InputError(f"rank must be one or three positive integers, not {rank}")
    solver, state = _initialize_solver(white, sigma, tuple(map(int, rank)))
    rho = make_geometric_schedule(0.01, 1.5, validate_steps(steps)) if rho is None else rho
    return iterate(solver, state, {"tau": tau, "lam": lam, "rho": rho}, steps=steps)


@eqx.filter_jit
def _initialize_solver(
    white: Cube, sigma: Levels, ranks: tuple[int, ...]
) -> tuple[LRTDTV, LRTDTVState]:
    spatial = (jnp.diff(jnp.eye(n, dtype=white.dtype), axis=0) for n in white.shape[:2])
    differences = (*spatial, build_band_differences(sigma))
    modes = tuple((e[0], e[1]) for e in (jnp.linalg.eigh(matmul(d.T, d)) for d in differences))
    zero = jnp.zeros_like(white)
    flat = tuple(jnp.diff(zero, axis=axis) for axis in range(3))
    state = LRTDTVState(white * sigma, hosvd(white, ranks), white, zero, flat, zero, zero, flat)
    return LRTDTV(white, sigma, differences, modes), state


def _multiply_mode(axis: int, matrix: Array, x: Cube) -> Array:
    return mode_products(x, [*[None] * axis, matrix])
