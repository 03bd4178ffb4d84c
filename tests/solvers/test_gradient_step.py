import jax
import jax.numpy as jnp
import numpy as np
import pytest
from references import assert_gradient_matches

import pnpjax as pj
from pnpjax._module import Module

pytestmark = pytest.mark.usefixtures("unoptimized")

RNG = np.random.default_rng(0)
MATRIX, Y, ROOT = RNG.standard_normal((4, 6)), RNG.standard_normal(4), RNG.standard_normal((6, 6))


class QuadraticPotential(Module):
    is_gradient_step = True
    hessian: jax.Array

    def value(self, x, sigma):
        return sigma * x @ self.hessian @ x / 2

    def __call__(self, x, sigma):
        return x - sigma * self.hessian @ x


def solve_dense(matrix, hessian):
    return np.linalg.solve(matrix.conj().T @ matrix + hessian, matrix.conj().T @ Y)


@pytest.mark.parametrize("kind", ["exact", "complex", "inexact"])
def test_backtracking_reaches_dense_solution(kind, x64):
    matrix = MATRIX + 1j * MATRIX[::-1] if kind == "complex" else MATRIX
    data = pj.LeastSquares(pj.operators.Matrix(matrix), Y.astype(matrix.dtype))
    if kind == "inexact":
        data = pj.LeastSquares(pj.operators.Function(lambda x: matrix @ x, (6,)), Y, cg_steps=1)
    prior = QuadraticPotential(ROOT @ ROOT.T + np.eye(6))
    solution = pj.gradient_step(data, prior, lam=2.0, rho=0.5, steps=500)
    np.testing.assert_allclose(solution.x, solve_dense(matrix, prior.hessian), atol=1e-5)
    assert solution.history["step"][-1] < 2
    assert np.diff(solution.history["objective"]).max() < 1e-13


def test_red_reaches_dense_solution_with_asymmetric_denoiser(x64):
    data, matrix = pj.LeastSquares(pj.operators.Matrix(MATRIX), Y), ROOT / 10
    solution = pj.red(data, lambda x, _: matrix @ x, lam=1.0, rho=2.0, steps=500, tol=1e-9)
    assert solution.converged and "objective" not in solution.history
    np.testing.assert_allclose(solution.x, solve_dense(MATRIX, 2 * (np.eye(6) - matrix)), atol=1e-6)


@pytest.mark.parametrize("gradient", ["unrolled", "implicit"])
def test_gradient_of_batch_matches_finite_differences(gradient, rng, x64):
    @jax.jit
    def compute_loss(arguments):
        def solve(y):
            data = pj.LeastSquares(pj.operators.Matrix(MATRIX), y)
            prior = QuadraticPotential(jnp.diag(2 + jnp.sin(arguments["weights"])))
            options = {"lam": arguments["lam"], "rho": 1.0, "steps": 60, "gradient": gradient}
            return pj.gradient_step(data, prior, step=0.3, **options).x

        return jnp.sum(jnp.sin(jax.vmap(solve)(arguments["y"])))

    arguments = {"y": np.stack([Y, 2 * Y[::-1]]), "lam": 1.0, "weights": rng.random(6)}
    assert_gradient_matches(compute_loss, arguments, rng)


def test_prior_without_potential_is_rejected():
    with pytest.raises(pj.InputError, match="needs a denoiser with a potential"):
        pj.gradient_step(
            pj.LeastSquares(pj.operators.Matrix(MATRIX), Y), pj.priors.L1(), lam=1, steps=1
        )
