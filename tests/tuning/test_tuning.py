import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from references import assert_gradient_matches, build_dense_matrix

import pnpjax as pj
from pnpjax.tuning import SURE, Truth, Withheld, fit, sweep

pytestmark = pytest.mark.usefixtures("unoptimized")


def solve_ridge(data, lam):
    return data.prox(jnp.zeros(data.operator.input_shape), 1 / lam)


def solve_lasso(data, lam):
    return pj.prox.l1(data.y, lam)


def make_noisy_problem(truth, sigma, rng):
    y = truth + sigma * rng.standard_normal(truth.shape)
    return pj.LeastSquares(pj.operators.Identity(y.shape), y)


def compute_optimal_lam(problems, truths):
    """Return the `lam` that minimizes the mean squared error of y / (1 + lam)."""
    power = sum(np.mean(data.y**2) for data in problems)
    return power / sum(np.mean(d.y * x) for d, x in zip(problems, truths, strict=True)) - 1


def test_withheld_matches_dense_solve(rng, x64):
    A, y = rng.standard_normal((40, 6)), rng.standard_normal(40)
    data, withheld = pj.LeastSquares(pj.operators.Matrix(A), y), Withheld(share=0.25)
    kept, lams = ~withheld.split(y.shape)[0], [0.1, 10.0, 1000.0]

    def compute_dense_loss(lam):
        x = np.linalg.solve(A[kept].T @ A[kept] + lam * np.eye(6), A[kept].T @ y[kept])
        return np.mean((A[~kept] @ x - y[~kept]) ** 2)

    result = sweep(solve_ridge, data, {"lam": lams}, withheld)
    np.testing.assert_allclose(result.losses, [compute_dense_loss(lam) for lam in lams], rtol=1e-8)
    assert kept.sum() == 30 and result.best["lam"] == min(lams, key=compute_dense_loss)
    assert_gradient_matches(
        lambda a: withheld(lambda d: solve_ridge(d, **a), data), {"lam": 3.0}, rng
    )


def test_sure_matches_trace_formula(rng, x64):
    blur = pj.operators.Blur(pj.operators.gaussian_psf(5, 1.0), (40, 40))
    A, y = build_dense_matrix(blur), rng.standard_normal((40, 40))
    influence = A @ np.linalg.solve(A.T @ A + 0.05 * np.eye(1600), A.T)
    misfit = np.mean((influence @ y.ravel() - y.ravel()) ** 2)
    estimate = SURE(0.5)(lambda data: solve_ridge(data, 0.05), pj.LeastSquares(blur, y))
    trace = (estimate - misfit + 0.25) / 0.5
    np.testing.assert_allclose(trace, np.trace(influence) / 1600, rtol=0.1)


def test_sure_is_unbiased_for_complex_noise(rng):
    noise = (rng.standard_normal((200, 200)) + 1j * rng.standard_normal((200, 200))) / 2**0.5
    data = pj.LeastSquares(pj.operators.Identity(noise.shape), 2 + noise)
    error = np.mean(abs(0.8 * data.y - 2) ** 2)
    np.testing.assert_allclose(SURE(1.0)(lambda data: 0.8 * data.y, data), error, rtol=0.05)


@pytest.mark.quick
@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
@pytest.mark.parametrize("factor", [0.01, 100])
def test_fit_finds_optimal_lam_at_any_scale(factor, scale, rng):
    truth = scale * rng.standard_normal(500)
    data = make_noisy_problem(truth, 0.5 * scale, rng)
    expected = compute_optimal_lam([data], [truth])
    result = fit(solve_ridge, data, {"lam": factor * expected}, Truth(truth))
    np.testing.assert_allclose(result.best["lam"], expected, rtol=0.02)
    assert len(result.losses) == len(result.params["lam"]) < 40
    assert result.loss == result.losses.min() and (result.params["lam"] > 0).all()


def test_sure_tunes_soft_threshold(rng):
    truth = 5 * rng.standard_normal(20_000) * (rng.random(20_000) < 0.1)
    data, lams = make_noisy_problem(truth, 1.0, rng), np.linspace(0.5, 2, 100)
    errors = [
        np.mean((np.sign(data.y) * np.maximum(abs(data.y) - t, 0) - truth) ** 2) for t in lams
    ]
    actual = fit(solve_lasso, data, {"lam": 0.01}, SURE(1.0)).best["lam"]
    assert np.interp(actual, lams, errors, left=9, right=9) < 1.02 * min(errors)


@pytest.mark.slow
def test_sure_fit_is_near_grid_optimum_for_tv(rng):
    truth = np.kron(rng.random((6, 6)), np.ones((8, 8)))
    data = make_noisy_problem(truth, 0.1, rng)

    def solve(data, lam):
        return pj.admm(data, pj.priors.TV(), lam=lam, rho=1.0, steps=20)

    grid = sweep(solve, data, {"lam": np.geomspace(0.01, 1, 21)}, Truth(truth))
    tuned = fit(solve, data, {"lam": 0.001}, SURE(0.1))
    error = np.mean((solve(data, **tuned.best).x - truth) ** 2)
    assert 10 * np.log10(error / grid.loss) < 0.3


def test_fit_averages_problems_of_mixed_shapes(rng):
    truths = [rng.standard_normal(length) for length in (50, 80, 50)]
    problems = [
        make_noisy_problem(x, sigma, rng) for x, sigma in zip(truths, (0.2, 1, 2), strict=True)
    ]
    result = fit(solve_ridge, problems, {"lam": 1.0}, [Truth(x) for x in truths], tol=1e-3)
    np.testing.assert_allclose(result.best["lam"], compute_optimal_lam(problems, truths), rtol=0.01)


@pytest.mark.parametrize("optimizer", [None, optax.adam(0.1), optax.lbfgs()])
def test_fit_accepts_pytrees_and_optax_optimizers(optimizer):
    def solve(_, schedule, shift):
        return jnp.append(schedule, shift["by"])

    start, truth = {"schedule": [1, 1], "shift": {"by": 0}}, Truth([3.0, 0.5, -2.0])
    best = fit(solve, None, start, truth, optimizer=optimizer, steps=200, tol=1e-5).best
    np.testing.assert_allclose(solve(None, **best), truth.truth, atol=0.01)


def test_fit_accepts_custom_loss(rng):
    cube = rng.normal(0.5, 0.02, (12, 12, 2))
    cube[4, 7] = 1

    def estimate_background(cube, lam):
        return pj.hyperspectral.tlra(cube, lam=lam, penalty="l1", steps=8)

    truth = Truth(np.full(cube.shape, 0.5), lambda x, truth: abs(x - truth).mean())
    result = fit(estimate_background, cube, {"lam": 1.0}, truth, steps=6)
    assert result.loss < 0.8 * result.losses[0]
    assert estimate_background(cube, **result.best).x[4, 7].max() < 0.6


def run_gradient_descent(data, step):
    return pj.ista(data, pj.priors.L1(), lam=0.0, step=step, steps=20, x0=jnp.ones(4))


def test_diverged_solves_are_excluded():
    data, truth = pj.LeastSquares(pj.operators.Identity((4,)), np.zeros(4)), Truth(np.zeros(4))
    result = sweep(run_gradient_descent, data, {"step": [3.0, 1.0]}, truth)
    assert np.isnan(result.losses[0]) and result.best == {"step": 1.0}
    with pytest.raises(pj.InputError, match="every point"):
        sweep(run_gradient_descent, data, {"step": [3.0, 4.0]}, truth)
    with pytest.raises(pj.InputError, match="at start"):
        fit(run_gradient_descent, data, {"step": 3.0}, truth)


def test_fit_backtracks_from_nan():
    def solve(_, lam):
        return jnp.where(lam > 2.6, jnp.nan, lam)

    result = fit(solve, None, {"lam": 1.0}, Truth(2.5))
    assert np.isnan(result.losses).any() and abs(result.best["lam"] - 2.5) < 0.05
    assert len(pj.plot.tuning(result).axes) == 2


def test_sweep_axes_follow_grid_order():
    def solve(_, rho, lam):
        return 10 * rho + lam.sum()

    result = sweep(solve, None, {"rho": [1, 2, 3], "lam": [[0, 1], [2, 2]]}, Truth(24.0))
    np.testing.assert_allclose(result.losses, (np.add.outer([10, 20, 30], [1, 4]) - 24) ** 2)
    assert result.best["rho"] == 2 and result.best["lam"].tolist() == [2, 2]
    rho, lam, *_ = pj.plot.tuning(result).axes
    assert (rho.get_xlabel(), lam.get_xlabel()) == ("rho", "index of lam")
    assert rho.lines[0].get_ydata().tolist() == [100, 0, 49]


def test_sweep_matches_vmap(rng):
    data, lams = make_noisy_problem(np.ones(9), 1.0, rng), jnp.array([0.1, 1.0, 10.0])
    batched = jax.vmap(lambda lam: jnp.mean((solve_ridge(data, lam) - 1) ** 2))(lams)
    looped = sweep(solve_ridge, data, {"lam": lams}, Truth(np.ones(9))).losses
    np.testing.assert_allclose(looped, batched, rtol=1e-6)


def test_fit_supports_jit_and_vmap():
    def fit_lam(truth):
        return fit(lambda _, lam: lam, None, {"lam": 1.0}, Truth(truth)).best["lam"]

    np.testing.assert_allclose(jax.jit(jax.vmap(fit_lam))(jnp.array([0.1, 7])), [0.1, 7], rtol=0.02)


def test_truth_crops_unknown_boundary():
    blur = pj.operators.Blur(np.ones((3, 3)) / 9, (8, 8), "unknown")
    data = pj.LeastSquares(blur, np.ones((8, 8)))
    assert Truth(np.ones((8, 8)))(lambda _: jnp.full(blur.input_shape, 3.0), data) == 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: fit(solve_ridge, data, 1.0), "must be a dict"),
        (lambda data: fit(solve_ridge, data, {"lam": 1.0}, np.ones(9)), "must be callable"),
        (lambda data: fit(solve_ridge, [data], {"lam": 1.0}, [Withheld()] * 2), "2 objectives"),
        (lambda data: fit(solve_ridge, data, {"lam": 1.0}, Truth(np.ones(3))), "truth has shape"),
        (lambda data: fit(solve_ridge, data.y, {"lam": 1.0}), "needs a pj.LeastSquares"),
        (lambda data: sweep(solve_ridge, data, {"lam": 1.0}), "non-empty list"),
        (lambda data: SURE(0), "positive"),
    ],
)
def test_invalid_input_raises(call, message, rng):
    with pytest.raises(pj.InputError, match=message):
        call(make_noisy_problem(np.ones(9), 1.0, rng))
