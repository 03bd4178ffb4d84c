"""GTVLRR: a low-rank representation that is smooth over the image and over a graph of spectra."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import Scalar, as_inexact, matmul, norm
from pnpjax.hyperspectral.compilation import jit_with_traced_floats
from pnpjax.hyperspectral.detection.baselines.grid import (
    Slopes,
    apply_gradient_adjoint,
    compute_gradient,
    solve_smooth,
)
from pnpjax.hyperspectral.detection.baselines.spectral_graph import Graph, build_neighbor_graph
from pnpjax.hyperspectral.detection.tubes import Mask, fill_with_mean, tube_norms
from pnpjax.linalg.tensor import Tensor
from pnpjax.prox import group_l1, l1, svt
from pnpjax.solvers.driver import Record, Schedule, Solver, iterate

Coefficients = Float[Array, "rows columns atoms"]

# Coefficients are far smaller than spectra, so their constraints get this much more penalty.
_PENALTY_RATIO = 10.0


class Images(NamedTuple):
    """One value for each linear image of the coefficients X that has a penalty of its own."""

    background: Tensor
    low_rank: Tensor
    on_graph: Tensor
    slopes: Slopes


class GTVLRRState(NamedTuple):
    """The background `x`, its coefficients, their copy on the graph, and the multipliers."""

    x: Tensor
    coefficients: Coefficients
    on_graph: Tensor
    duals: Images


class GTVLRR(Solver):
    """The ADMM step of `gtvlrr`."""

    cube: Tensor
    valid: Mask
    atoms: Float[Array, "atoms bands"]
    graph: Graph
    degrees: Float[Array, "pixels 1"]
    values: Float[Array, " atoms"]
    axes: Float[Array, "atoms atoms"]

    def __init__(self, cube: ArrayLike, atoms: ArrayLike, valid: ArrayLike | None = None) -> None:
        self.cube, self.valid = fill_with_mean(cube, valid)
        self.atoms = as_inexact(atoms)
        self.graph = build_neighbor_graph(
            self.cube.reshape(self.valid.size, -1), self.valid.ravel()
        )
        self.degrees = self.graph.apply_adjacency(jnp.ones((self.valid.size, 1), self.cube.dtype))
        self.values, self.axes = jnp.linalg.eigh(matmul(self.atoms, self.atoms.T))

    def init(self) -> GTVLRRState:
        """The smooth coefficients that fit the whole cube, and multipliers of zero."""
        zeros = jnp.zeros((*self.valid.shape, len(self.atoms)), self.cube.dtype)
        x, coefficients = self._fit_coefficients(
            Images(self.cube, zeros, zeros, compute_gradient(zeros))
        )
        duals = Images(jnp.zeros_like(x), zeros, zeros, compute_gradient(zeros))
        return GTVLRRState(x, coefficients, coefficients, duals)

    def step(
        self, state: GTVLRRState, /, *, lam: Scalar, eta: Scalar, gamma: Scalar, rho: Scalar
    ) -> tuple[GTVLRRState, Record]:
        """Apply each penalty's prox to its copy, fit X to the copies, update the multipliers."""
        shape, flat, coefficient_rho = (
            state.coefficients.shape,
            (self.valid.size, -1),
            _PENALTY_RATIO * rho,
        )
        v = jax.tree.map(
            lambda a, d: a - d / rho, _apply_constraints(state.x, state.coefficients), state.duals
        )
        # One warm-started Jacobi sweep on (coefficient_rho + 2 gamma G) V = coefficient_rho v.
        neighbor_sum = 2 * gamma * self.graph.apply_adjacency(state.on_graph.reshape(flat))
        on_graph = (coefficient_rho * v.on_graph.reshape(flat) + neighbor_sum) / (
            coefficient_rho + 2 * gamma * self.degrees
        )
        copies = Images(
            self.cube - group_l1(self.cube - v.background, lam / rho * self.valid[..., None]),
            svt(v.low_rank.reshape(flat), 1 / coefficient_rho, gram=True).reshape(shape),
            on_graph.reshape(shape),
            jax.tree.map(lambda slope: l1(slope, eta / coefficient_rho), v.slopes),
        )
        target = jax.tree.map(lambda copy, d: copy + d / rho, copies, state.duals)
        x, coefficients = self._fit_coefficients(target)
        duals = jax.tree.map(
            lambda g, a: rho * (g - a), target, _apply_constraints(x, coefficients)
        )
        return GTVLRRState(x, coefficients, copies.on_graph, duals), {"residual": norm(x - state.x)}

    def _fit_coefficients(self, target: Images) -> tuple[Tensor, Coefficients]:
        """The background and the coefficients whose images are nearest to `target`."""
        b = (
            matmul(target.background, self.atoms.T) / _PENALTY_RATIO
            + target.low_rank
            + target.on_graph
        )
        b = matmul(b + apply_gradient_adjoint(target.slopes), self.axes)
        coefficients = matmul(solve_smooth(b, self.values / _PENALTY_RATIO + 2, 1), self.axes.T)
        return matmul(coefficients, self.atoms), coefficients


def _apply_constraints(x: Tensor, coefficients: Coefficients) -> Images:
    return Images(x, coefficients, coefficients, compute_gradient(coefficients))


@jit_with_traced_floats
def gtvlrr(
    cube: ArrayLike,
    atoms: ArrayLike,
    *,
    lam: Scalar = 0.5,
    eta: Scalar = 0.2,
    gamma: Scalar = 0.05,
    rho: Schedule = 1.5,
    steps: int = 15,
    valid: ArrayLike | None = None,
) -> Float[Array, "rows columns"]:
    """The norms of the rows of S, where X A + S = spectra minimises the sum below.

    The sum is ‖X‖∗ + lam Σ ‖Sᵢ‖ + eta ‖∇X‖₁ + gamma tr(Xᵀ G X). ∇ treats each column of X as an
    image, and G is the Laplacian of the graph that links each spectrum to its five nearest. See
    Cheng and Wang, "Graph and total variation regularized low-rank representation for
    hyperspectral anomaly detection" (2020).

    Args:
        cube: Bands in [0, 1].
        atoms: The dictionary A, one background spectrum a row, as from `typical_spectra`.
        lam: The weight of the anomalies.
        eta: The weight of the total variation.
        gamma: The weight of the graph.
        rho: ADMM's penalty.
        steps: The number of iterations.
        valid: False at pixels to ignore.

    Example:
        >>> import numpy as np
        >>> cube = np.random.default_rng(0).normal(0.5, 0.05, (12, 12, 2))
        >>> cube[4, 7] = 1
        >>> divmod(int(gtvlrr(cube, atoms=cube[0]).argmax()), 12)
        (4, 7)
    """
    solver = GTVLRR(cube, atoms, valid)
    params = {"lam": lam, "eta": eta, "gamma": gamma, "rho": rho}
    return tube_norms(solver.cube - iterate(solver, solver.init(), params, steps=steps).x)
