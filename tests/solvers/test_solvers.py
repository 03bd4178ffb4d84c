import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import ndimage, optimize, signal
from skimage import data as sample_images

import pnpjax as pj
from pnpjax import operators as op
from pnpjax import priors
from pnpjax.solvers.ista import ISTAState

pytestmark = pytest.mark.usefixtures("unoptimized")

SOLVERS = {
    "admm": (pj.admm, {"rho": 0.3}),
    "drs": (pj.drs, {"rho": 0.3}),
    "hqs": (pj.hqs, {"rho": 0.3}),
    "ista": (pj.ista, {}),
    "fista": (pj.fista, {}),
}
PSF = np.array([[1, 2, 0], [1, 5, 2], [0, 1, 3]]) / 15


def simulate_blurred(seed=0, shape=(12, 13)):
    rng = np.random.default_rng(seed)
    truth = np.kron(rng.random((4, 4)), np.ones((4, 4)))[: shape[0], : shape[1]]
    return ndimage.convolve(truth, PSF, mode="wrap") + 0.02 * rng.standard_normal(shape)


def make_problem(seed=0):
    return pj.LeastSquares(op.Blur(PSF, (12, 13)), simulate_blurred(seed))


@pytest.mark.quick
@pytest.mark.parametrize("name", ["admm", "drs", "ista", "fista"])
def test_convex_solvers_reach_the_lasso_optimum(name, rng, x64):
    A, y, lam = rng.standard_normal((15, 25)) / 4, rng.standard_normal(15), 0.2

    def compute_split_objective(parts):
        misfit = A @ (parts[:25] - parts[25:]) - y
        return misfit @ misfit / 2 + lam * parts.sum(), np.r_[A.T @ misfit, -A.T @ misfit] + lam

    limits = {"ftol": 1e-16, "gtol": 1e-12}
    parts = optimize.minimize(
        compute_split_objective, np.zeros(50), jac=True, bounds=[(0, None)] * 50, options=limits
    ).x
    solver, params = SOLVERS[name]
    data = pj.LeastSquares(op.Matrix(A), y)
    sol = solver(data, priors.L1(), lam=lam, steps=20000, tol=1e-11, **params)
    assert sol.converged
    np.testing.assert_allclose(sol.x, parts[:25] - parts[25:], atol=1e-5)


@pytest.mark.parametrize("name", ["admm", "ista", "fista"])
def test_warm_inner_steps_reach_exact_constrained_optimum(name, x64):
    lam = 0.02
    data = pj.LeastSquares(op.Blur(PSF, (12, 13)), simulate_blurred() - 0.4)
    solver, params = SOLVERS[name]
    prior = priors.Constrained(priors.TV(), priors.NonNegative())
    x = solver(data, prior, lam=lam, steps=500, **params).x
    exact = priors.Constrained(priors.TV(inner_steps=50), priors.NonNegative())
    np.testing.assert_allclose(x, exact.prox(x - data.gradient(x), lam), atol=3e-4)
    assert x.min() == 0


def test_hqs_minimises_its_own_penalised_objective():
    y, lam, rho = np.array([3.0, -0.5, 1.2]), 0.4, 2.0
    sol = pj.hqs(pj.LeastSquares(op.Identity((3,)), y), priors.L1(), lam=lam, rho=rho, steps=60)
    np.testing.assert_allclose(sol.x, [2.4, 0, 0.6], atol=1e-5)  # threshold lam (1 + rho) / rho


@pytest.mark.parametrize("prior", [priors.TV(), lambda x, sigma: jnp.tanh(x) / (1 + sigma)])
def test_admm_and_drs_give_the_same_sequence(prior):
    def record_estimates(solver):
        return solver(make_problem(), prior, lam=0.01, rho=0.3, steps=12, metric=jnp.ravel).history

    admm, drs = record_estimates(pj.admm), record_estimates(pj.drs)
    np.testing.assert_allclose(admm["metric"], drs["metric"], atol=1e-5)
    assert np.abs(np.diff(admm["metric"], axis=0)).max() > 0.01


def test_only_fista_meets_quadratic_rate_bound(x64):
    gains = np.geomspace(1, 1e-2, 30)
    data, start = pj.LeastSquares(op.Mask(gains), 0 * gains), (np.arange(30) == 15) * 1.0
    bound = 2 * np.sum(start**2) / (np.arange(1, 101) + 1) ** 2
    options = {"lam": 0.0, "steps": 100, "x0": start, "metric": data.value}
    assert np.all(pj.fista(data, priors.L1(), **options).history["metric"] <= bound)
    assert np.any(pj.ista(data, priors.L1(), **options).history["metric"] > bound)


@pytest.mark.parametrize("name", SOLVERS)
def test_solve_is_repeatable_and_resumable(name):
    solver, params = SOLVERS[name]

    def solve(data, steps, x0=None):
        return solver(data, priors.TV(), lam=0.01, steps=steps, x0=x0, **params)

    first = solve(make_problem(), 10)
    solve(make_problem(1), 10)
    np.testing.assert_array_equal(solve(make_problem(), 10).x, first.x)
    resumed = solve(make_problem(), 10, solve(make_problem(), 10, first.state).state)
    np.testing.assert_allclose(resumed.x, solve(make_problem(), 30).x, atol=1e-5)


@pytest.mark.parametrize("name", SOLVERS)
def test_function_operator_matches_blur(name):
    solver, params = SOLVERS[name]
    function = op.Function(lambda x: op.Blur(PSF, (12, 13))(x), (12, 13))
    results = [
        solver(data, priors.L1(), lam=0.01, steps=8, x0=np.ones((12, 13)), **params).x
        for data in (make_problem(), pj.LeastSquares(function, simulate_blurred()))
    ]
    np.testing.assert_allclose(*results, atol=1e-4)


def test_schedules_match_manual_steps():
    lams, rho = [0.03, 0.02, 0.01], optax.exponential_decay(0.1, 1, 2.0)
    solver = pj.solvers.ADMM(make_problem(), priors.L1())
    state = solver.init()
    for k, lam in enumerate(lams):
        state, record = solver.step(state, lam=lam, rho=0.1 * 2**k)
    sol = pj.admm(make_problem(), priors.L1(), lam=lams, rho=rho, steps=3)
    np.testing.assert_allclose(sol.x, state.x, atol=1e-5)
    assert sol.history["residual"][-1] == pytest.approx(float(record["residual"]), rel=1e-3)


def test_admm_keeps_its_fixed_point_when_rho_changes():
    converged = pj.admm(make_problem(), priors.L1(), lam=0.05, rho=0.3, steps=300)
    moved = pj.admm(make_problem(), priors.L1(), lam=0.05, rho=3.0, steps=1, x0=converged.state)
    np.testing.assert_allclose(moved.x, converged.x, atol=1e-4)


@pytest.mark.quick
def test_vmap_matches_loop_with_early_stopping():
    def solve(y, lam):
        data = pj.LeastSquares(op.Blur(PSF, y.shape), y)
        return pj.admm(data, priors.TV(), lam=lam, rho=0.3, steps=200, tol=1e-3)

    images, lams = (
        np.stack([simulate_blurred(seed) for seed in range(3)]),
        np.array([0.002, 0.02, 0.1]),
    )
    batch = jax.vmap(solve)(images, lams)
    assert batch.converged.all() and len(set(batch.steps.tolist())) == 3
    for index in range(3):
        single = solve(images[index], lams[index])
        np.testing.assert_allclose(batch.x[index], single.x, atol=1e-5)
        assert batch.steps[index] == single.steps == np.isfinite(single.history["residual"]).sum()


def test_vmap_over_lam_is_not_a_schedule():
    def solve(lam):
        return pj.ista(make_problem(), priors.L1(), lam=lam, steps=3).x

    lams = jnp.array([0.01, 0.1, 0.3])
    np.testing.assert_allclose(jax.vmap(solve)(lams), [solve(lam) for lam in lams], atol=1e-6)


def test_channels_are_solved_independently():
    def solve(y):
        data = pj.LeastSquares(op.Blur(PSF, y.shape), y)
        return pj.admm(data, priors.TV(), lam=0.01, rho=0.3, steps=10).x

    channels = [simulate_blurred(seed) for seed in range(3)]
    expected = np.dstack([solve(y) for y in channels])
    np.testing.assert_allclose(solve(np.dstack(channels)), expected, atol=1e-5)


def test_unknown_boundary_reduces_border_error(rng):
    scene, psf = (
        sample_images.camera()[100:292:2, 150:342:2] / 255,
        np.asarray(op.gaussian_psf(9, 1.6)),
    )
    truth, y = scene[4:-4, 4:-4], signal.convolve2d(scene, psf, "valid")
    y = y + 0.005 * rng.standard_normal(y.shape)
    border = np.pad(np.zeros((56, 56), bool), 16, constant_values=True)

    def measure_border_error(boundary):
        A = op.Blur(psf, y.shape, boundary)
        x = A.crop(pj.admm(pj.LeastSquares(A, y), priors.TV(), lam=3e-4, rho=0.02, steps=30).x)
        return np.linalg.norm((x - truth)[border])

    assert measure_border_error("unknown") < 0.8 * np.linalg.norm((y - truth)[border])
    assert measure_border_error("periodic") > np.linalg.norm((y - truth)[border])


def test_status_reports_divergence(rng):
    mask = rng.random((8, 8)) > 0.5
    data = pj.LeastSquares(op.Mask(mask), 1.0 * mask)
    sol = pj.admm(data, lambda x, sigma: 1.5 * x, lam=1.0, rho=1.0, steps=30, tol=1e-4)
    assert sol.status == pj.Status.DIVERGED and sol.failed and "diverged" in sol.message
    assert sol.history["residual"][-1] > 1000 * sol.history["residual"][0]
    assert (
        pj.ista(make_problem(), priors.L1(), lam=0.0, step=2.5, steps=40).status
        == pj.Status.DIVERGED
    )
    assert pj.ista(make_problem(), priors.L1(), lam=0.01, steps=40).status == pj.Status.STEP_LIMIT


@pytest.mark.parametrize("tol", [None, 1e-3])
@pytest.mark.parametrize("prior", [priors.TV(), priors.L0()])
@pytest.mark.parametrize("boundary", ["periodic", "unknown"])
def test_nan_under_jit_is_a_failing_status(prior, tol, boundary):
    @jax.jit
    def get_status(y):
        data = pj.LeastSquares(op.Blur(PSF, y.shape, boundary), y)
        return pj.admm(data, prior, lam=0.01, rho=1.0, steps=3, tol=tol).status

    assert get_status(jnp.asarray(simulate_blurred()).at[2, 2].set(jnp.nan)) == pj.Status.NON_FINITE


@pytest.mark.parametrize("name", ["admm", "fista"])
def test_degenerate_problems_stay_finite(name):
    solver, params = SOLVERS[name]
    ones = np.ones((8, 8))
    for A, y in [
        (op.Mask(0 * ones), ones),
        (op.Blur(np.ones((4, 4)) / 16, (8, 8)), np.eye(8)),
        (op.Blur(PSF, (8, 8), "unknown"), 0 * ones),
    ]:
        assert not solver(pj.LeastSquares(A, y), priors.L1(), lam=0.1, steps=5, **params).failed


def test_the_measurements_set_the_precision(x64):
    for stored, solved in [("f4", "f4"), (">f8", "f8"), ("u2", "f4"), ("f2", "f4")]:
        data = pj.LeastSquares(
            op.Blur(PSF, (12, 13)), np.abs(100 * simulate_blurred()).astype(stored)
        )
        sol = pj.admm(data, priors.TV(delta=0.1), lam=np.float64(0.1), rho=1, steps=2)
        assert sol.x.dtype == solved


def test_progress_counts_the_steps_taken(capsys):
    reported = []
    options = {"lam": 0.01, "rho": 0.3, "steps": 100, "tol": 1e-2}
    sol = pj.admm(
        make_problem(), priors.L1(), **options, progress=lambda *pair: reported.append(pair)
    )
    pj.ista(make_problem(), priors.L1(), lam=0.01, steps=3, progress=True)
    jax.effects_barrier()
    assert reported == [(k, 100) for k in range(1, sol.steps)] + [(sol.steps, sol.steps)]
    assert capsys.readouterr().err.endswith("step 3/3\n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lam": -1.0}, "lam must be finite and zero or more"),
        ({"rho": 0.0}, "rho must be finite and positive"),
        ({"lam": [0.1, 0.2]}, "2 entries but there are 3 steps"),
        ({"lam": np.ones((3, 3))}, "a number or one per step"),
        ({"steps": 0}, "positive integer"),
        ({"x0": np.ones(4)}, "x0 has shape"),
        ({"x0": ISTAState(np.ones((12, 13)), None)}, "another solver"),
        ({"prior": "tv"}, "a prior is a regularizer"),
        ({"prior": lambda x, sigma: x[1:]}, "denoiser turned shape"),
    ],
)
def test_invalid_arguments_are_rejected(options, message):
    with pytest.raises(pj.InputError, match=message):
        pj.admm(
            make_problem(), **{"prior": priors.L1(), "lam": 0.1, "rho": 1.0, "steps": 3, **options}
        )


def test_unknown_keyword_is_rejected():
    with pytest.raises(TypeError, match="tolerance"):
        pj.admm(make_problem(), priors.L1(), lam=0.1, rho=1.0, steps=3, tolerance=0.1)
