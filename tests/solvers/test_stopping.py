import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

import pnpjax as pj

pytestmark = pytest.mark.usefixtures("unoptimized")

RNG = np.random.default_rng(0)
MATRIX, Y = RNG.standard_normal((10, 16)) / 4, RNG.standard_normal(10)


def compute_lasso_objective(x, lam):
    return np.sum((MATRIX @ x - Y) ** 2) / 2 + lam * np.abs(x).sum()


@functools.cache
def compute_lasso_minimum(lam):
    def compute_split_objective(parts):
        error = MATRIX @ (parts[:16] - parts[16:]) - Y
        gradient = np.r_[MATRIX.T @ error, -MATRIX.T @ error] + lam
        return error @ error / 2 + lam * parts.sum(), gradient

    options = {"ftol": 1e-16, "gtol": 1e-13}
    return optimize.minimize(
        compute_split_objective, np.zeros(32), jac=True, bounds=[(0, None)] * 32, options=options
    ).fun


def solve_lasso(name, lam, rho, scale=1.0):
    data = pj.LeastSquares(pj.operators.Matrix(np.float32(scale * MATRIX)), np.float32(scale * Y))
    rho = rho * scale**2
    options = {"rho": rho} if name in ("admm", "drs") else {"step": 1 / rho}
    solve = getattr(pj, name)
    return solve(data, pj.priors.L1(), lam=lam * scale**2, steps=3000, tol=1e-4, **options)


@pytest.mark.parametrize("name", ["admm", "drs", "ista", "fista"])
@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.floats(-4, 10), st.sampled_from([1e-5, 1e-3, 0.1]), st.sampled_from([1e-2, 1, 1e2]))
def test_converged_implies_near_optimal(name, log_rho, lam, scale):
    solution = solve_lasso(name, lam, 10**log_rho, scale)
    if solution.converged:
        objective = compute_lasso_objective(np.float64(solution.x), lam)
        assert objective <= 1.02 * compute_lasso_minimum(lam)


@pytest.mark.parametrize("name", ["admm", "drs", "ista", "fista"])
@pytest.mark.parametrize("lam", [0.0, 0.1])
def test_moderate_step_size_converges(name, lam):
    assert solve_lasso(name, lam, 4.0).converged


@pytest.mark.parametrize("rho", [1e3, 1e5, 1e10])
def test_short_steps_do_not_converge(rho):
    counts = pj.Poisson(pj.operators.Identity((4,)), np.array([4, 9, 1, 30]))
    data = pj.LeastSquares(pj.operators.Matrix(np.float32(MATRIX)), np.float32(Y))
    options = {"steps": 20, "tol": 1e-3}
    assert not pj.admm(counts, pj.priors.L1(), lam=1.0, rho=rho, **options).converged
    assert not pj.hqs(data, pj.priors.L1(), lam=0.1, rho=rho, **options).converged
    assert not pj.gap(data, pj.priors.L1(), lam=max(1 / rho, 1e-5), **options).converged


def test_small_lam_with_small_rho_does_not_converge_early():
    mask = np.arange(16) % 2 == 0
    data = pj.LeastSquares(pj.operators.Mask(mask), 1.0 * mask)
    options = {"steps": 20, "tol": 1e-4, "x0": 1.0 * mask}
    assert not pj.admm(data, pj.priors.TV(), lam=1e-9, rho=1e-4, **options).converged


def shift_and_scale(offset, gain, x, sigma):
    return gain * x + offset


@pytest.mark.parametrize(
    ("offset", "gain", "is_failure"), [(5e-3, 1.0, True), (1e-4, 1.004, True), (1e-3, 0.998, False)]
)
def test_slow_drift_is_a_failure(offset, gain, is_failure):
    mask = np.arange(16) % 2 == 0
    data = pj.LeastSquares(pj.operators.Mask(mask), 1.0 * mask)
    denoiser = jax.tree_util.Partial(shift_and_scale, jnp.float32(offset), jnp.float32(gain))
    solution = pj.admm(data, denoiser, lam=1.0, rho=0.5, steps=1200, x0=np.zeros(16))
    assert solution.failed == is_failure


def test_slow_sparse_recovery_is_not_drift(rng):
    matrix = np.float32(rng.standard_normal((12, 80)))
    data = pj.LeastSquares(pj.operators.Matrix(matrix), 5 * matrix[:, 3])
    solution = pj.ista(data, pj.priors.L1(), lam=0.5, steps=1000)
    assert solution.x.max() > 2 * data.initial_guess().max()
    assert solution.status == pj.Status.STEP_LIMIT
