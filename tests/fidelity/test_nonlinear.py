"""Data terms that are known only by their value."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from references import assert_gradient_matches
from scipy import optimize

import pnpjax as pj
from pnpjax.fidelity import DataTerm, HuberLoss, NonlinearLeastSquares

pytestmark = pytest.mark.usefixtures("unoptimized", "x64")

MATRIX = np.random.default_rng(1).standard_normal((9, 4))
Y = 2 * np.random.default_rng(2).standard_normal(9)


class LogCosh(DataTerm):
    y: jax.Array

    def value(self, x):
        return jnp.sum(jnp.logaddexp(MATRIX @ x - self.y, self.y - MATRIX @ x))

    def initial_guess(self):
        return jnp.zeros(4)


@pytest.mark.parametrize(
    ("solver", "options"), [(pj.admm, {"rho": 2.0}), (pj.fista, {}), (pj.primal_dual, {})]
)
def test_value_and_start_define_data_term(solver, options):
    def compute_objective(x):
        return np.sum(np.logaddexp(MATRIX @ x - Y, Y - MATRIX @ x)) + np.sum(x)

    expected = optimize.minimize(compute_objective, np.ones(4), bounds=[(0, None)] * 4, tol=1e-13).x
    prior = pj.priors.Constrained(pj.priors.L1(), pj.priors.NonNegative())
    x = solver(LogCosh(Y), prior, lam=1.0, steps=500, **options).x
    assert expected.any()
    np.testing.assert_allclose(x, expected, atol=1e-4)


def test_overridden_prox_is_used_by_solvers():
    class Constant(LogCosh):
        def prox(self, v, t):
            return jnp.full(4, 7.0)

    assert (pj.hqs(Constant(Y), pj.priors.L1(), lam=0.0, rho=1.0, steps=2).x == 7).all()


def test_complex_phase_retrieval_recovers_signal(rng):
    matrix = (rng.standard_normal((48, 6)) + 1j * rng.standard_normal((48, 6))) / 7
    truth, error = rng.standard_normal((2, 6)) + 1j * rng.standard_normal((2, 6))
    data = NonlinearLeastSquares(lambda x: abs(matrix @ x), abs(matrix @ truth), truth + error / 2)
    x = pj.admm(data, pj.priors.L1(), lam=1e-7, rho=0.5, steps=60).x
    np.testing.assert_allclose(x * np.sign(np.vdot(x, truth)), truth, atol=1e-4)
    assert data.lipschitz <= 2 * np.linalg.norm(matrix, 2) ** 2


def test_batched_gradient_matches_finite_differences(rng):
    def compute_loss(arguments):
        def solve(y):
            data = NonlinearLeastSquares(
                lambda x: jnp.tanh(arguments["matrix"] @ x), y, jnp.zeros(4)
            )
            return pj.admm(data, pj.priors.L1(), lam=arguments["lam"], rho=2.0, steps=3).x

        return jnp.sum(jax.vmap(solve)(arguments["y"]) ** 2)

    arguments = {"matrix": MATRIX / 2, "y": np.stack([Y / 4, Y / 7]), "lam": 0.05}
    assert_gradient_matches(compute_loss, arguments, rng, h=1e-5)


def test_huber_gradient_matches_autodiff(rng):
    data, x = HuberLoss(pj.operators.Matrix(MATRIX), Y, delta=1.5), rng.standard_normal(4)
    np.testing.assert_allclose(*jax.jit(lambda x: (data.gradient(x), jax.grad(data.value)(x)))(x))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: NonlinearLeastSquares(jnp.square, Y, np.ones(4)), r"function\(x0\) has shape"),
        (lambda: NonlinearLeastSquares(jnp.square, Y, Y * np.nan), "x0 contains NaN"),
        (lambda: HuberLoss(pj.operators.Matrix(MATRIX), Y, delta=0.0), "delta must be"),
        (lambda: -1.0 * LogCosh(Y), "non-negative"),
    ],
)
def test_invalid_input_error_names_cause(build, message):
    with pytest.raises(pj.InputError, match=message):
        build()
