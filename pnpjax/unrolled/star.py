"""The STAR and STAR-S models of a cube, and the ADMM sweep that STAR-Net unrolls."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import Scalar, as_inexact, cast_to_precision_of, matmul, norm
from pnpjax._module import Module
from pnpjax.errors import InputError
from pnpjax.linalg.spectral import Values, spectral_function
from pnpjax.prox import l1
from pnpjax.solvers.driver import Record, Schedule, Solver, iterate
from pnpjax.solvers.solution import Solution
from pnpjax.unrolled.star_blocks import SIDE, Blocks, Dictionary, Images, compute_coverage

Cube = Float[Array, "rows columns bands"]
Basis = Float[Array, "bands channels"]


class STARState(NamedTuple):
    """The variables G, A, B, P / β and S, and the mean of the blocks D(B) at each voxel."""

    images: Images
    basis: Basis
    codes: Blocks
    dual: Blocks
    sparse: Cube | None
    average: Images

    @property
    def x(self) -> Cube:
        """The estimate G Aᵀ."""
        return matmul(self.images, self.basis.T)


class Weights(Module):
    """The weights inside each norm of the model. Here all are 1; STAR-Net learns them."""

    def weigh_codes(self, target: Blocks, pilot: Blocks) -> ArrayLike:
        """Return the weights in ‖B‖₁, given the codes to shrink and the last estimate's."""
        return 1.0

    def weigh_singular_values(self, values: Values) -> ArrayLike:
        """Return the weights in ‖B‖∗."""
        return 1.0

    def weigh_outliers(self, residual: Cube, sparse: Cube) -> ArrayLike:
        """Return the weights in ‖S‖₁, given the values to be shrunk and the last S."""
        return 1.0

    def weigh_pixels(self) -> ArrayLike:
        """Return the aggregation weight of each pixel of a block."""
        return 1.0


_UNIFORM = Weights()


class STAR(Solver):
    """The ADMM sweep of `star`: S, L, P, B, G and A in turn."""

    cube: Cube
    dictionary: Dictionary

    @eqx.filter_jit
    def init(self, basis: Basis, sparse: Cube | None = None) -> STARState:
        """Project `cube - sparse` onto `basis`. Without `sparse`, the model has no S."""
        if self.cube.ndim != 3 or basis.ndim != 2 or len(basis) != self.cube.shape[2]:
            raise InputError(
                "cube and basis must have shapes (rows, columns, bands) and (bands, channels), "
                f"got {self.cube.shape} and {basis.shape}"
            )
        basis = jnp.pad(basis, [(0, 0), (0, -basis.shape[1] % SIDE)])
        images = matmul(self.cube if sparse is None else self.cube - sparse, basis)
        codes = self.dictionary.analyze(images)
        return STARState(images, basis, codes, jnp.zeros_like(codes), sparse, images)

    def step(
        self,
        state: STARState,
        /,
        *,
        lam: Scalar,
        beta: Scalar,
        gamma1: Scalar,
        gamma2: Scalar,
        mu: Scalar | None = None,
        dual_step: Scalar = 1.0,
        inertia: Scalar = 0.0,
        weights: Weights = _UNIFORM,
    ) -> tuple[STARState, Record]:
        """One sweep. `inertia` weights a proximal term on A; `dual_step` scales the step of P."""
        sparse, data = state.sparse, self.cube
        if sparse is not None and mu is not None:
            residual = self.cube - state.x
            sparse = l1(residual, mu * weights.weigh_outliers(residual, sparse))
            data = self.cube - sparse

        low_rank = _shrink_block_ranks(state.codes - state.dual, lam * gamma2 / beta, weights)
        gap = low_rank - state.codes
        dual = state.dual + dual_step * gap

        target = self.dictionary.analyze(state.images) * lam + (low_rank + dual) * beta
        target /= lam + beta
        pilot = self.dictionary.analyze(state.average)
        codes = l1(target, lam * gamma1 / (lam + beta) * weights.weigh_codes(target, pilot))

        total = self.dictionary.synthesize(codes, weights.weigh_pixels(), state.images)
        coverage = compute_coverage(weights.weigh_pixels(), state.images)
        images = (matmul(data, state.basis) + lam * total) / (1 + lam * coverage)

        basis = _update_basis(data, images, state.basis, inertia)
        record = {"residual": norm(images - state.images) + norm(gap) / 3, "gap": norm(gap)}
        return STARState(images, basis, codes, dual, sparse, total / coverage), record


def star(
    cube: ArrayLike,
    basis: ArrayLike,
    *,
    lam: Schedule = 0.3,
    beta: Schedule = 0.3,
    gamma1: Schedule = 0.4,
    gamma2: Schedule = 0.8,
    mu: Schedule | None = None,
    sparse: ArrayLike | None = None,
    steps: int = 20,
    tol: Scalar | None = None,
) -> Solution:
    """Solve STAR, or with `mu` STAR-S, by ADMM. The defaults suit noise of unit variance.

        min ½‖Y − G Aᵀ − S‖² + μ‖S‖₁ + λ Σᵢ (½‖Rᵢ G − D(Bᵢ)‖² + γ₁‖Bᵢ‖₁ + γ₂‖Bᵢ‖∗),  AᵀA = I

    Rᵢ extracts a 9×9×9 block from the images G; D is an orthogonal DCT dictionary. The nuclear
    norm is that of the 9×80 matrix of channels by spatial atoms, without the constant atom. It is
    split off as Lᵢ = Bᵢ, with the multiplier Pᵢ and the penalty β. Liu, Jin, Xiu, Zhang and Liu,
    "STAR-Net: an interpretable model-aided network for remote sensing image denoising" (2026).

    Args:
        cube: Y, (rows, columns, bands).
        basis: The initial A, (bands, channels), with orthonormal columns.
        mu: The weight of the outliers S. Without it, S is zero.
        sparse: The initial S, by default zero.

    Example:
        >>> import jax
        >>> noise = jax.random.normal(jax.random.key(0), (12, 12, 4))
        >>> bool(star(noise, jnp.eye(4)[:, :2], steps=5).x.std() < 0.5)
        True
    """
    params = {"lam": lam, "beta": beta, "gamma1": gamma1, "gamma2": gamma2}
    params |= {} if mu is None else {"mu": mu}
    initial_sparse = None if sparse is None else as_inexact(sparse)
    solver, state = _init_solver(
        as_inexact(cube), as_inexact(basis), initial_sparse, robust=mu is not None
    )
    return iterate(solver, state, params, steps=steps, tol=tol)


def init_outliers(cube: Cube, sparse: Cube | None, robust: bool) -> Cube | None:
    """Return the initial S: `sparse` or zeros if `robust`, and otherwise None."""
    if not robust:
        return None
    return jnp.zeros_like(cube) if sparse is None else sparse.astype(cube.dtype)


@eqx.filter_jit
def _init_solver(
    cube: Cube, basis: Basis, sparse: Cube | None, robust: bool
) -> tuple[STAR, STARState]:
    solver = STAR(cube, cast_to_precision_of(cube, Dictionary.from_dct()))
    return solver, solver.init(basis.astype(cube.dtype), init_outliers(cube, sparse, robust))


def _shrink_block_ranks(codes: Blocks, threshold: ArrayLike, weights: Weights) -> Blocks:
    def shrink_values(s: Values, _: Values, threshold: Array, weights: Weights) -> Values:
        return l1(s, threshold * weights.weigh_singular_values(s))

    is_ac_atom = jnp.arange(SIDE**2) > 0
    matrices = jnp.where(is_ac_atom, codes, 0).swapaxes(0, 1)
    shrunk = spectral_function(
        shrink_values, matrices, as_inexact(threshold), weights, gram=True
    ).matrix
    return jnp.where(is_ac_atom, shrunk.swapaxes(0, 1), codes)


def _update_basis(data: Cube, images: Images, basis: Basis, inertia: ArrayLike) -> Basis:
    """Solve the orthogonal Procrustes problem for A. Zero padding columns stay zero."""
    spectra = data.reshape(-1, len(basis))
    correlation = (
        matmul(images.reshape(len(spectra), -1).T, spectra).T / len(spectra) + inertia * basis
    )
    used = jnp.any(basis != 0, 0)
    return used * spectral_function(lambda s, _: jnp.sign(s), used * correlation).matrix
