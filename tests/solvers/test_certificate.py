import jax
import numpy as np
import pytest

import pnpjax as pj
from pnpjax.denoisers import LowerBound, UpperBound
from pnpjax.solvers import certify
from pnpjax.solvers.contraction import compute_drs_factor, compute_fbs_factor

SOLVERS = {"ista": pj.ista, "drs": pj.drs, "admm": pj.admm}


def make_diagonal_problem(curvatures, y=None, **options):
    y = np.zeros(len(curvatures)) if y is None else y
    return pj.LeastSquares(pj.operators.Matrix(np.diag(np.sqrt(curvatures))), y, **options)


def sample_constants(rng):
    mu = 10 ** rng.uniform(-2, 1)
    return 10 ** rng.uniform(-2, 2) / mu, mu, mu * 10 ** rng.uniform(0, 1.5) ** 2, rng.random()


@pytest.mark.quick
def test_factors_equal_the_worst_linear_denoiser_and_improve_on_the_paper(rng):
    angles = np.linspace(0, np.pi / 2, 4001)
    z = np.stack([np.cos(angles), np.sin(angles)], 1)
    for _ in range(200):
        alpha, mu, lipschitz, eps = sample_constants(rng)
        prox = 1 / (1 + alpha * np.array([mu, lipschitz]))
        distances = np.linalg.norm(prox * z, axis=1) + eps * np.linalg.norm(
            (2 * prox - 1) * z, axis=1
        )
        factor = compute_drs_factor(1 / alpha, mu, lipschitz, eps)
        assert factor == pytest.approx(distances.max(), rel=1e-4)
        a = alpha * mu
        assert factor <= (1 + eps + eps * a + 2 * eps**2 * a) / (1 + a + 2 * eps * a) + 1e-12


def test_factors_bound_dense_problems(rng):
    for _ in range(300):
        alpha, mu, lipschitz, eps = sample_constants(rng)
        curvatures = np.array([mu, rng.uniform(mu, lipschitz), lipschitz])
        denoiser = np.eye(3) + eps * np.linalg.svd(rng.standard_normal((3, 3)))[0]
        prox = np.diag(1 / (1 + alpha * curvatures))
        drs = np.eye(3) - prox + denoiser @ (2 * prox - np.eye(3))
        fbs = denoiser @ np.diag(1 - alpha * curvatures)
        assert np.linalg.norm(drs, 2) <= compute_drs_factor(1 / alpha, mu, lipschitz, eps) + 1e-9
        assert np.linalg.norm(fbs, 2) <= compute_fbs_factor(alpha, mu, lipschitz, eps) + 1e-9


@pytest.mark.parametrize("method", ["ista", "admm"])
def test_the_admissible_interval_is_where_the_factor_is_below_one(method, rng):
    factor = compute_fbs_factor if method == "ista" else compute_drs_factor
    for _ in range(40):
        _, mu, lipschitz, eps = sample_constants(rng)
        proof = certify(method, make_diagonal_problem([mu, lipschitz]), UpperBound(eps))
        low, high = proof.admissible or (0, 0)
        assert bool(proof) == (low < high)
        for value in np.geomspace(1e-4, 1e4, 200):
            assert (low < value < high) == (factor(value, proof.mu, proof.lipschitz, eps) < 1)


def apply_matrix(matrix, x, sigma):
    return matrix @ x


@pytest.mark.parametrize("method", SOLVERS)
def test_the_distance_bounds_the_error_of_a_linear_solve(method, rng, x64):
    curvatures, y = np.array([1.0, 1.3, 2.0]), rng.standard_normal(3)
    data, alpha = make_diagonal_problem(curvatures, y), 0.6
    given = {"step": alpha} if method == "ista" else {"rho": 1 / alpha}
    proof, tightness = certify(method, data, UpperBound(0.5), **given), []
    for _ in range(20):
        matrix = np.eye(3) + 0.5 * np.linalg.svd(rng.standard_normal((3, 3)))[0]
        system = np.eye(3) - matrix * (1 - alpha * curvatures)
        fixed_point = np.linalg.solve(system, alpha * matrix @ (np.sqrt(curvatures) * y))
        denoiser = jax.tree_util.Partial(apply_matrix, matrix)
        solution = SOLVERS[method](data, denoiser, lam=1.0, steps=4, **given)
        tightness.append(np.linalg.norm(solution.x - fixed_point) / proof.distance(solution))
    assert 0.1 < max(tightness) <= 1
    expansive = jax.tree_util.Partial(apply_matrix, 4 * np.eye(3))
    with pytest.raises(pj.InputError, match="did not contract"):
        proof.distance(SOLVERS[method](data, expansive, lam=1.0, steps=4, **given))


def test_deblurring_with_the_shipped_denoiser_contracts_as_certified(rng):
    psf = np.array([[0, 1, 0], [1, 28, 1], [0, 1, 0]]) / 32
    data = pj.LeastSquares(pj.operators.Blur(psf, (16, 18)), rng.random((16, 18)))
    denoiser = pj.load_denoiser("constrained")
    proof = certify("admm", data, denoiser, rho=0.3)
    assert (proof.mu, proof.lipschitz) == pytest.approx((0.75**2, 1))
    early = pj.admm(data, denoiser, lam=0.003, rho=0.3, steps=3)
    late = early
    for _ in range(30):
        late = pj.admm(data, denoiser, lam=0.003, rho=0.3, steps=3, x0=late)
    assert 0 < proof.distance(late) < np.linalg.norm(early.x - late.x) < proof.distance(early)


@pytest.mark.parametrize(
    ("method", "curvatures", "denoiser", "given", "reason"),
    [
        ("admm", [0, 1], UpperBound(0.5), {}, "strongly convex"),
        ("admm", [1e-12, 1], UpperBound(0.5), {}, "strongly convex"),
        ("drs", [1, 2], UpperBound(1.05), {}, "below 1, not 1.05"),
        ("ista", [1, 9], UpperBound(0.5), {}, "below 0.25"),
        ("ista", [1, 2], UpperBound(0.5), {"step": 0.1}, "0.3333 < step < 0.8333"),
        ("admm", [1, 1], UpperBound(0.5), {"rho": 4}, "0 < rho < 3"),
        ("admm", [1, 2], pj.denoisers.BM3D(), {}, "no Lipschitz bound is known for BM3D"),
    ],
)
def test_refusal_names_failed_condition(method, curvatures, denoiser, given, reason):
    proof = certify(method, make_diagonal_problem(curvatures), denoiser, **given)
    assert not proof
    assert reason in str(proof)


def test_inexact_data_steps_are_not_certified():
    assert (
        "cg_steps"
        in certify("drs", make_diagonal_problem([1, 2], cg_steps=3), UpperBound(0.5)).reason
    )


@pytest.mark.parametrize(
    ("method", "denoiser", "given", "message"),
    [
        ("admm", LowerBound(0.5), {}, "lower bound certifies nothing"),
        ("admm", 0.5, {}, "denoiser or an UpperBound"),
        ("admm", UpperBound(0.5), {"step": 1.0}, "takes rho"),
        ("admm", UpperBound(0.5), {"rho": [1.0, 2.0]}, "constant rho"),
        ("ista", UpperBound(0.5), {"step": -1.0}, "positive"),
        ("fista", UpperBound(0.5), {}, "unknown method"),
    ],
)
def test_invalid_arguments_are_rejected(method, denoiser, given, message):
    with pytest.raises(pj.InputError, match=message):
        certify(method, make_diagonal_problem([1, 2]), denoiser, **given)
