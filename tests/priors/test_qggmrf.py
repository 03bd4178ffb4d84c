import jax
import numpy as np
import pytest
from scipy.optimize import minimize

import pnpjax as pj
from pnpjax.priors import QGGMRF

pytestmark = pytest.mark.usefixtures("unoptimized", "x64")

V = np.random.default_rng(0).random((4, 5))
prox = jax.jit(lambda v, t: QGGMRF(0.1).prox(v, t))


def compute_reference(x):
    indices = np.indices(V.shape).reshape(2, -1, 1)
    squared_distances = np.sum((indices - indices.mT) ** 2, axis=0)
    weights = (squared_distances == 1) / 6 + (squared_distances == 2) / 12
    d = abs(np.subtract.outer(x.ravel(), x.ravel()))
    return np.sum(np.triu(weights) * d**2 / (1 + (d / 0.1) ** 0.8)) / 2


def test_value_sums_over_neighbor_pairs():
    assert jax.jit(lambda v: QGGMRF(0.1).value(v))(V) == pytest.approx(
        compute_reference(V), rel=1e-10
    )


def test_prox_and_solver_reach_minimum():
    best = minimize(
        lambda x: np.sum((x - V.ravel()) ** 2) / 2 + 5 * compute_reference(x), V.ravel()
    ).x
    np.testing.assert_allclose(prox(V, 5.0).ravel(), best, atol=1e-4)
    data = pj.LeastSquares(pj.operators.Identity(V.shape), V)
    solved = pj.admm(data, QGGMRF(0.1, inner_steps=2), lam=5.0, rho=1.0, steps=80).x
    np.testing.assert_allclose(solved.ravel(), best, atol=1e-4)
    assert compute_reference(prox(V, 50.0)) < compute_reference(best) < compute_reference(V)


def test_gradient_matches_finite_differences():
    def get_corner(v, t):
        return prox(v, t)[0, 0]

    gradient = jax.jit(jax.grad(get_corner, (0, 1)))
    expected = (get_corner(V, 5.001) - get_corner(V, 4.999)) / 0.002
    assert gradient(V, 5.0)[1] == pytest.approx(float(expected), rel=1e-3)
    assert all(np.isfinite(part).all() for part in gradient(np.ones_like(V), 5.0))


def test_invalid_input_error_names_cause():
    with pytest.raises(pj.InputError, match="positive"):
        QGGMRF(0.0)
    with pytest.raises(pj.InputError, match="between 1 and 2"):
        QGGMRF(1.0, q=0.5)
    with pytest.raises(pj.InputError, match=r"\(H, W\)"):
        QGGMRF(1.0).value(np.ones(3))
