import jax
import jax.numpy as jnp
import numpy as np
import pytest
from references import assert_gradient_matches

import pnpjax as pj

pytestmark = pytest.mark.usefixtures("unoptimized")

RNG = np.random.default_rng(0)
MATRIX, Y = RNG.standard_normal((30, 30)) / 6, RNG.standard_normal(30)


def shrink_linearly(x, sigma):
    return x / (1 + sigma**2)


@pytest.mark.parametrize(("name", "options"), [("ista", {}), ("admm", {"rho": 2.0})])
@pytest.mark.parametrize("phase", [1, np.exp(1j)])
@pytest.mark.slow
def test_anderson_solves_ridge_regression_in_half_the_steps(name, options, phase, x64):
    matrix = phase * MATRIX
    data = pj.LeastSquares(pj.operators.Matrix(matrix), Y + 0 * phase)
    options = {"lam": 0.02, "steps": 5000, "tol": 1e-9, **options}
    plain, accelerated = (
        getattr(pj, name)(data, shrink_linearly, anderson=size, **options) for size in (0, 8)
    )
    expected = np.linalg.solve(MATRIX.T @ MATRIX + 0.02 * np.eye(30), matrix.conj().T @ Y)
    np.testing.assert_allclose(accelerated.x, expected, atol=1e-5)
    assert plain.converged and accelerated.converged and accelerated.steps < plain.steps / 2


def test_safeguard_keeps_objective_monotone(x64):
    data = pj.LeastSquares(pj.operators.Matrix(MATRIX), Y)
    solution = pj.ista(data, pj.priors.L1(), lam=0.05, steps=60, anderson=5)
    changes = np.diff(solution.history["objective"])
    assert changes.max() <= 1e-12
    assert (changes == 0).any()  # a rejected step repeats the previous record


def test_gradient_through_anderson_matches_finite_differences(rng, x64):
    def compute_loss(arguments):
        data = pj.LeastSquares(pj.operators.Matrix(MATRIX), arguments["y"])
        solution = pj.ista(data, shrink_linearly, lam=arguments["lam"], steps=6, anderson=3)
        return jnp.sum(jnp.sin(solution.x))

    assert_gradient_matches(jax.jit(compute_loss), {"y": Y, "lam": 0.1}, rng)


class DoubleWell(pj.priors.Term):
    """−x²/2 on [−1, 1]: a maximum at zero, which plain extrapolation would converge to."""

    def value(self, x):
        return -jnp.sum(x**2) / 2

    def prox(self, v, t):
        return jnp.clip(v / (1 - t), -1, 1)


def test_anderson_accelerates_escape_from_local_maximum(x64):
    data = pj.LeastSquares(pj.operators.Mask(np.zeros(1)), np.zeros(1))
    options = {"lam": 0.02, "step": 1.0, "steps": 400, "tol": 1e-6, "x0": np.array([0.01])}
    plain, accelerated = (pj.ista(data, DoubleWell(), anderson=n, **options) for n in (0, 3))
    assert plain.x[0] == accelerated.x[0] == 1 and accelerated.steps < plain.steps / 2
