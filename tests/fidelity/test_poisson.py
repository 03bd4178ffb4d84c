"""The data term for counts, against a general minimizer and finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from references import assert_gradient_matches, build_dense_matrix
from scipy import optimize, special

import pnpjax as pj
from pnpjax import operators as op

pytestmark = pytest.mark.usefixtures("unoptimized")

SHAPE = (5, 6)
WEIGHTS = np.arange(30).reshape(SHAPE) % 4 / 2
OPERATORS = {
    "identity": lambda: op.Identity(SHAPE),
    "weights": lambda: op.Mask(WEIGHTS),
    "blur": lambda: op.Blur(np.array([[0.5, 0.2], [0.2, 0.1]]), SHAPE),
}


@pytest.mark.parametrize("background", [0.0, 0.7])
@pytest.mark.parametrize("name", OPERATORS)
def test_prox_minimizes_objective(name, background, rng, x64):
    A, v, t = OPERATORS[name](), rng.normal(1.5, 2, SHAPE), 0.6
    matrix = build_dense_matrix(A)
    y = rng.poisson(matrix @ rng.uniform(0, 4, 30) + background).astype(float)

    def compute_objective(x):
        mean = matrix @ x + background
        return t * np.sum(mean - special.xlogy(y, mean)) + np.sum((x - v.ravel()) ** 2) / 2

    best = optimize.minimize(compute_objective, np.ones(30), bounds=[(1e-9, None)] * 30, tol=1e-14)
    data = pj.Poisson(A, y.reshape(SHAPE), background=background)
    x, value = jax.jit(lambda data: (data.prox(v, t), data.value(best.x.reshape(SHAPE))))(data)
    np.testing.assert_allclose(x.ravel(), best.x, atol=1e-4)
    assert t * value == pytest.approx(best.fun - np.sum((best.x - v.ravel()) ** 2) / 2)


def test_gradient_matches_autodiff(rng, x64):
    data = pj.Poisson(OPERATORS["blur"](), rng.poisson(2.0, SHAPE).astype(float), background=0.1)
    x = rng.uniform(0.5, 2, SHAPE)
    np.testing.assert_allclose(*jax.jit(lambda x: (data.gradient(x), jax.grad(data.value)(x)))(x))


@pytest.mark.parametrize("name", ["identity", "blur"])
def test_solve_gradient_with_zero_counts(name, rng, x64):
    y = rng.poisson(1.0, SHAPE).astype(float)

    def compute_energy(params):
        data = pj.Poisson(OPERATORS[name](), y, em_steps=2)
        return jnp.sum(pj.admm(data, pj.priors.Smoothness(), **params, steps=3).x ** 2)

    assert not y.all()
    assert_gradient_matches(compute_energy, {"lam": 0.3, "rho": 0.8}, rng)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda A: pj.Poisson(A, -np.ones(SHAPE)), "counts must be real, and non-negative"),
        (lambda A: pj.Poisson(A, np.ones(SHAPE), background=np.ones(3)), "background has shape"),
        (lambda A: pj.ista(pj.Poisson(A, np.ones(SHAPE)), pj.priors.L1(), lam=1, steps=1), "step"),
    ],
)
def test_invalid_input_error_names_cause(build, message):
    with pytest.raises(pj.InputError, match=message):
        build(op.Identity(SHAPE))
