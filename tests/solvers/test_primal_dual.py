"""Composite objectives: `primal_dual` and `admm` against an independent minimizer."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from references import assert_gradient_matches, build_difference_matrices
from scipy import ndimage, optimize

import pnpjax as pj
from pnpjax import operators as op
from pnpjax import priors
from pnpjax.fidelity import HuberLoss, LeastAbsolute

pytestmark = pytest.mark.usefixtures("unoptimized", "x64")

SHAPE, SIZE, LAM = (4, 5), 20, 0.1
RNG = np.random.default_rng(3)
PSF = np.array([[0.0, 0.1, 0.0], [0.15, 0.6, 0.05], [0.0, 0.1, 0.0]])
BLUR = np.array(
    [ndimage.convolve(e.reshape(SHAPE), PSF, mode="wrap").ravel() for e in np.eye(20)]
).T
DOWN, ACROSS = build_difference_matrices(*SHAPE)
FRAME, WEIGHTS = RNG.standard_normal((9, SIZE)), RNG.random(SHAPE) * (RNG.random(SHAPE) > 0.2)
Y = RNG.standard_normal(SHAPE) / 2 + 0.3
COUNTS = RNG.poisson(2.0, SHAPE).astype(float)


def build_problem(name, y=Y):
    """The data term, the prior, and the same objective with |d| smoothed to √(d² + e²)."""
    blur, gradient = op.Blur(PSF, SHAPE), op.FiniteDifference(SHAPE)

    def sum_squares(x):
        return jnp.sum((BLUR @ x - Y.ravel()) ** 2) / 2

    def sum_lengths(e, *components, weights=1.0):
        return jnp.sum(weights * jnp.sqrt(sum(c**2 for c in components) + e**2))

    def compute_tv(x, e, weights=1.0):
        return LAM * sum_lengths(e, DOWN @ x, ACROSS @ x, weights=weights)

    def sum_huber(r):
        return jnp.sum(jnp.where(abs(r) < 0.1, r**2 / 2, 0.1 * (abs(r) - 0.05)))

    problems = {
        "sum": lambda: (
            pj.LeastSquares(blur, y),
            priors.NonNegative() + priors.TV() + 0.5 * priors.L1(),
            lambda x, e: sum_squares(x) + compute_tv(x, e) + LAM / 2 * sum_lengths(e, x),
        ),
        "analysis": lambda: (
            pj.LeastSquares(blur, y),
            priors.Analysis(priors.GroupL1(), gradient)
            + 0.3 * priors.Analysis(priors.L1(), op.Matrix(FRAME, SHAPE)),
            lambda x, e: sum_squares(x) + compute_tv(x, e) + 0.3 * LAM * sum_lengths(e, FRAME @ x),
        ),
        "weight map": lambda: (
            pj.LeastSquares(op.Function(blur, SHAPE), y),
            WEIGHTS * priors.TV(),
            lambda x, e: sum_squares(x) + compute_tv(x, e, WEIGHTS.ravel()),
        ),
        "l1 data": lambda: (
            LeastAbsolute(blur, y),
            5 * priors.TV(),
            lambda x, e: sum_lengths(e, BLUR @ x - Y.ravel()) + 5 * compute_tv(x, e),
        ),
        "two data terms": lambda: (
            HuberLoss(blur, y, 0.1) + 0.2 * pj.LeastSquares(op.Identity(SHAPE), WEIGHTS),
            priors.TV(),
            lambda x, e: (
                sum_huber(BLUR @ x - Y.ravel())
                + 0.1 * jnp.sum((x - WEIGHTS.ravel()) ** 2)
                + compute_tv(x, e)
            ),
        ),
        "counts": lambda: (
            pj.Poisson(blur, COUNTS, background=0.2),
            priors.TV(),
            lambda x, e: (
                jnp.sum(BLUR @ x + 0.2 - COUNTS.ravel() * jnp.log(BLUR @ x + 0.2))
                + compute_tv(x, e)
            ),
        ),
    }
    return problems[name]()


def minimize_reference(objective, lower):
    """L-BFGS-B on the smoothed objective, as the smoothing vanishes."""
    evaluate, x = jax.jit(jax.value_and_grad(objective)), np.ones(SIZE)
    for smoothing in 10.0 ** -np.arange(1, 7):
        options = {"ftol": 1e-15, "gtol": 1e-10, "maxiter": 1000, "maxcor": 40}
        bounds = [(lower, None)] * SIZE
        x = optimize.minimize(evaluate, x, (smoothing,), jac=True, bounds=bounds, options=options).x
    return x, float(evaluate(x, 0.0)[0])


@pytest.mark.parametrize(
    ("name", "lower", "extra"),
    [
        ("sum", 0.0, "condat-vu"),
        ("l1 data", None, None),
        pytest.param("analysis", None, "ista", marks=pytest.mark.slow),
        pytest.param("weight map", None, None, marks=pytest.mark.slow),
        pytest.param("two data terms", None, None, marks=pytest.mark.slow),
        pytest.param("counts", 0.0, None, marks=pytest.mark.slow),
    ],
)
def test_solvers_reach_reference_optimum(name, lower, extra):
    data, prior, objective = build_problem(name)
    expected_x, expected = minimize_reference(objective, lower)
    options = {"lam": LAM, "steps": 5000, "tol": 1e-8}
    solutions = [pj.primal_dual(data, prior, **options), pj.admm(data, prior, rho=1.0, **options)]
    if extra == "condat-vu":
        solutions.append(pj.primal_dual(data, prior, method=extra, **options))
    if extra == "ista":
        solutions.append(pj.ista(data, prior, **options))
    for solution in solutions:
        assert solution.converged
        assert lower is None or solution.x.min() >= lower
        assert solution.history["objective"][solution.steps - 1] == pytest.approx(
            expected, abs=1e-5
        )
        np.testing.assert_allclose(solution.x.ravel(), expected_x, atol=1e-3)


@pytest.mark.parametrize(
    ("solver", "options"),
    [
        (pj.primal_dual, {"steps": 30}),
        pytest.param(
            pj.primal_dual,
            {"steps": 3000, "tol": 1e-11, "gradient": "implicit"},
            marks=pytest.mark.slow,
        ),
        pytest.param(pj.admm, {"steps": 10, "rho": 1.0}, marks=pytest.mark.slow),
    ],
)
def test_batched_gradient_matches_finite_differences(solver, options, rng):
    def compute_loss(arguments):
        def solve(y):
            data = HuberLoss(op.Blur(arguments["psf"], SHAPE), y, arguments["delta"])
            prior = priors.TV() + priors.Analysis(priors.Huber(0.2), op.FiniteDifference(SHAPE))
            return solver(data, prior, lam=arguments["lam"], **options).x

        return jnp.sum(jax.vmap(solve)(arguments["y"]) * WEIGHTS)

    arguments = {"psf": PSF, "delta": 0.5, "lam": 0.02 + WEIGHTS / 20, "y": np.stack([Y, -Y / 2])}
    assert_gradient_matches(compute_loss, arguments, rng, rtol=1e-3, h=1e-6)


def test_default_steps_do_not_depend_on_scale():
    def solve(scale, gain):
        data = pj.LeastSquares(gain * op.Blur(PSF, SHAPE), scale * gain * Y)
        return pj.primal_dual(data, priors.TV(), lam=LAM * scale * gain**2, steps=20).x / scale

    np.testing.assert_allclose(solve(1e4, 1e-3), solve(1.0, 1.0), atol=1e-9)


def test_converged_status_implies_near_optimal_objective():
    data, prior, _ = build_problem("weight map")
    solutions = [
        pj.primal_dual(data, prior, lam=LAM, step=step, steps=2000, tol=1e-4)
        for step in (1.0, 1e-5, 1e-2, 1e2, 1e5)
    ]
    values = [data.value(s.x) + LAM * prior.value(s.x) for s in solutions if s.converged]
    assert solutions[0].converged and max(values) < 1.01 * min(values)


def test_denoiser_and_its_regularizer_have_same_fixed_point():
    data = pj.LeastSquares(op.Blur(PSF, SHAPE), Y)
    expected = np.linalg.solve(BLUR.T @ BLUR + np.diag(WEIGHTS.ravel()), BLUR.T @ Y.ravel())
    for solver, options in ((pj.primal_dual, {}), (pj.admm, {"rho": 0.5})):
        x = solver(data, lambda x, sigma: x / (1 + sigma**2), lam=WEIGHTS, steps=500, **options).x
        np.testing.assert_allclose(x.ravel(), expected, atol=1e-6)


def test_resumed_solve_equals_uninterrupted_solve():
    data, prior, _ = build_problem("sum")
    half = pj.primal_dual(data, prior, lam=LAM, steps=10)
    resumed = pj.primal_dual(data, prior, lam=LAM, steps=10, x0=half)
    np.testing.assert_allclose(resumed.x, pj.primal_dual(data, prior, lam=LAM, steps=20).x)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("sum", {"method": "cp"}, "unknown method 'cp'"),
        ("sum", {"dual_step": 0.1}, "dual_step needs step"),
        ("sum", {"lam": -WEIGHTS}, "lam must be finite"),
        ("sum", {"lam": np.ones((3, 3))}, "lam"),
        ("l1 data", {"method": "condat-vu"}, "needs a Lipschitz gradient"),
    ],
)
def test_invalid_option_error_names_cause(name, options, message):
    data, prior, _ = build_problem(name)
    with pytest.raises(pj.InputError, match=message):
        pj.primal_dual(data, prior, **{"lam": LAM, "steps": 3, **options})
