import jax
import numpy as np
import pytest
from references import assert_gradient_matches, build_dense_matrix
from scipy.optimize import linprog

import pnpjax as pj
from pnpjax.operators import Snapshot

pytestmark = pytest.mark.usefixtures("unoptimized", "x64")

_rng = np.random.default_rng(1)
MASK = _rng.random((5, 4, 3)) * (_rng.random((5, 4, 3)) < 0.5)  # grey, and shut at some pixels
Y = np.sum(MASK * _rng.random(MASK.shape), axis=2)


def smoothed(x, sigma):
    return x + sigma * (x.mean((0, 1)) - x)


def solve(y=Y, lam=0.1, steps=10, **options):
    return pj.gap(pj.LeastSquares(Snapshot(MASK), y), smoothed, lam=lam, steps=steps, **options)


@pytest.mark.parametrize("shape", [(16, 16, 8), (17, 19, 3)])
def test_snapshot_adjoint(shape, rng):
    mask, x = rng.standard_normal((2, *shape))
    A, y = Snapshot(mask), rng.standard_normal(shape[:2])
    assert np.vdot(A(x), y) == pytest.approx(np.vdot(x, A.adjoint(y)), rel=1e-10)


@pytest.mark.parametrize("t", [2.0, np.inf])
def test_snapshot_data_step_and_norm_match_dense_algebra(t, rng):
    A, v = build_dense_matrix(Snapshot(MASK)), rng.standard_normal(MASK.size)
    expected = v + A.T @ np.linalg.pinv(A @ A.T + np.eye(Y.size) / t) @ (Y.ravel() - A @ v)
    step = pj.LeastSquares(Snapshot(MASK), Y).prox(v.reshape(MASK.shape), t)
    np.testing.assert_allclose(step.ravel(), expected, atol=1e-10)
    assert Snapshot(MASK).norm() == pytest.approx(np.linalg.norm(A, 2))


@pytest.mark.quick
@pytest.mark.parametrize("accelerated", [True, False])
def test_steps_are_those_of_the_papers(accelerated):
    power = np.sum(MASK**2, axis=2)
    power[power == 0] = 1
    x = start = MASK * Y[..., None]
    target = Y
    for _ in range(10):
        seen = np.sum(MASK * x, axis=2)
        target = target + accelerated * (Y - seen)
        x = smoothed(x + MASK * ((target - seen) / power)[..., None], 0.1**0.5)
    np.testing.assert_allclose(solve(x0=start, accelerated=accelerated).x, x, atol=1e-7)


def test_solves_basis_pursuit_through_a_bare_function(rng):
    A, y = rng.standard_normal((4, 9)), rng.standard_normal(4)
    parts = linprog(np.ones(18), A_eq=np.hstack([A, -A]), b_eq=y).x
    data = pj.LeastSquares(pj.operators.Function(lambda x: A @ x, (9,)), y)
    x = pj.gap(data, pj.priors.L1(), lam=0.1, steps=2000).x
    np.testing.assert_allclose(x, parts[:9] - parts[9:], atol=1e-4)


def test_resumes():
    np.testing.assert_allclose(solve(x0=solve().state).x, solve(steps=20).x, atol=1e-12)


def test_vmap_stops_each_solve_where_a_loop_does():
    def stopped(lam):
        solution = solve(lam=lam, steps=200, tol=1e-3)
        return solution.x, solution.steps

    lams = np.array([0.05, 0.5])
    xs, steps = jax.vmap(stopped)(lams)
    assert steps[1] < steps[0] < 200
    np.testing.assert_allclose(xs, [stopped(lam)[0] for lam in lams], atol=1e-12)


def test_gradient_matches_differences(rng):
    given = {"y": Y, "lam": np.float64(0.1)}
    assert_gradient_matches(lambda given: (solve(**given).x ** 2).sum(), given, rng)


def test_bad_input():
    with pytest.raises(pj.InputError, match=r"\(H, W, frames\)"):
        Snapshot(Y)
    with pytest.raises(pj.InputError, match="LeastSquares"):
        pj.gap(pj.Poisson(Snapshot(MASK), Y), smoothed, lam=0.1, steps=1)
    with pytest.raises(TypeError, match="acelerated"):
        solve(acelerated=False)
