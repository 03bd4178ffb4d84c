import chex
import equinox as eqx
import jax
import jax.numpy as jnp
import literal_tlra as literal
import numpy as np
import pytest

import pnpjax as pj
from pnpjax.hyperspectral import TLRA, local_rx, robust_pca, tlra, tube_norms

pytestmark = pytest.mark.usefixtures("unoptimized")

FIRST_RHOS = 1e-2 * 1.25 ** np.arange(25)


@pytest.fixture
def cube(rng):
    """Tubal rank two, a little noise and three outlying pixels; not square, and of odd depth."""
    left, right = (
        literal.transform_slices(rng.random((*shape, 3))) for shape in [(26, 2), (2, 30)]
    )
    x = literal.invert_slices(left @ right) / 4 + 0.01 * rng.normal(size=(26, 30, 3))
    x[[3, 11, 20], [25, 4, 16]] += [0.6, -0.5, 0.4]
    return x


def test_robust_pca_matches_reference(cube, x64):
    expected = literal.robust_pca(cube, 0.06, FIRST_RHOS)
    np.testing.assert_allclose(robust_pca(cube, rank=None).x, expected, atol=1e-8)
    tracked = jax.jit(robust_pca)(cube)
    np.testing.assert_allclose(tracked.x, expected, atol=5e-3)
    assert not tracked.failed


def test_robust_pca_ignores_invalid_pixels(cube):
    valid = np.ones(cube.shape[:2], bool)
    valid[5:8, 9:13] = False
    filled = jax.jit(robust_pca)(np.where(valid[..., None], cube, np.nan), valid=valid).x
    assert abs(filled - cube)[~valid].mean() < 0.3 * abs(cube - cube.mean((0, 1)))[~valid].mean()


@pytest.mark.parametrize(("penalty", "lam", "mu"), [("l0", 1e-3, 0.1), ("l1", 0.05, None)])
def test_reduced_dictionary_matches_full(cube, x64, penalty, lam, mu):
    @jax.jit
    def solve(cube):
        first = robust_pca(cube)
        return first.x, tlra(cube, lam=lam, penalty=penalty, background=first)

    dictionary, solution = solve(cube)
    rhos = 0.1 * 1.2 ** np.arange(30)
    expected = literal.solve_representation(cube, dictionary, lam, rhos, mu, start=dictionary)
    np.testing.assert_allclose(solution.x, expected, atol=1e-6)
    assert solution.history["residual"][-1] < 0.02 * solution.history["residual"].max()


def test_denoiser_step_and_lagrangian(cube, rng, x64):
    def smooth(image, sigma):
        return image + sigma * (jnp.roll(image, 1, 0) - image) ** 2

    def prior(v, rho):
        low, span = v.min((0, 1)), np.ptp(v, axis=(0, 1))
        return low + span * np.asarray(smooth((v - low) / span, np.sqrt(2e-3 / rho)))

    dictionary, rhos = rng.random((26, 30, 3)), np.array([0.1, 0.5, 2.0])
    solver = TLRA(cube, dictionary, smooth)
    params = {"lam": 1e-3, "mu": 0.1, "tau": 2e-3, "rho": rhos}
    solution = pj.solvers.iterate(solver, solver.init(cube / 2), params, steps=3)
    expected = literal.solve_representation(cube, dictionary, 1e-3, rhos, 0.1, cube / 2, prior)
    np.testing.assert_allclose(solution.x, expected, atol=1e-9)

    before = solution.state
    after, record = eqx.filter_jit(solver.step)(before, lam=1e-3, mu=0.1, tau=2e-3, rho=3.0)
    gap = cube - after.x - after.anomalies - after.noise
    split = (
        prior(np.asarray(before.coefficients - before.coefficient_dual / 3), 3) - after.coefficients
    )
    lagrangian = 1e-3 * np.any(after.anomalies, -1).sum() + 0.1 * np.sum(after.noise**2)
    lagrangian += np.vdot(after.dual, gap) + np.vdot(after.coefficient_dual, split)
    lagrangian += 1.5 * (np.sum(gap**2) + np.sum(split**2))
    assert record["lagrangian"] == pytest.approx(lagrangian)


@pytest.mark.slow
def test_gradients_in_the_weights_match_finite_differences(cube, rng, x64):
    probe = rng.normal(size=cube.shape[:2])

    @jax.jit
    @jax.value_and_grad
    def loss(weights, cube):
        first = robust_pca(cube, lam=weights[0])
        solution = tlra(cube, mu=weights[1], tau=weights[2], steps=8, pivot=1, background=first)
        return jnp.sum(probe * tube_norms(cube - solution.x))

    weights = np.array([0.06, 0.1, 1.0])
    steps = 1e-6 * np.diag(weights)
    differences = [
        (loss(weights + h, cube)[0] - loss(weights - h, cube)[0]) / (2 * h.sum()) for h in steps
    ]
    assert np.all(np.abs(differences) > 1e-4)
    np.testing.assert_allclose(loss(weights, cube)[1], differences, rtol=1e-3)
    for degenerate in (np.zeros_like(cube), np.ones_like(cube)):
        chex.assert_tree_all_finite(loss(weights, degenerate))


@pytest.mark.parametrize(
    ("files", "count", "first_lam", "published"),
    [(("Sandiego_new", "Sandiego_gt"), 6, 0.02, 0.9957), (("HYDICE_urban",) * 2, 15, 0.06, 0.9940)],
)
@pytest.mark.slow
def test_per_scene_settings_give_the_published_auc(data_dir, files, count, first_lam, published):
    cube, truth = (
        pj.io.read_raster(data_dir / f"anomaly/{file}.mat", ndim=ndim).array
        for file, ndim in zip(files, (3, 2), strict=True)
    )

    @jax.jit
    def score(x):
        rho = 1e-4 * 1.1 ** np.arange(100)
        first = robust_pca(x, lam=first_lam, rho=rho, steps=100)
        second = tlra(x, lam=0.01, rho=rho, steps=100, penalty="l1", background=first)
        return pj.metrics.auc(tube_norms(second.state.anomalies), truth)

    assert score(literal.extract_features(cube, count)) == pytest.approx(published, abs=3e-4)


def test_local_rx_matches_reference_loop(rng):
    images, valid = rng.normal(size=(9, 12, 2)), rng.random((9, 12)) > 0.1
    images[4, 5] = 300
    result = local_rx(images, guard=3, outer=7, valid=valid)
    rows, columns = np.indices(valid.shape)
    for row, column in np.argwhere(valid):
        reach = np.maximum(abs(rows - row), abs(columns - column))
        ring = images[valid & (reach > 1) & (reach <= 3)]
        offset = images[row, column] - ring.mean(0)
        expected = offset @ np.linalg.solve(np.cov(ring.T, bias=True) + 1e-3 * np.eye(2), offset)
        assert result[row, column] == pytest.approx(expected, rel=5e-3, abs=1e-4)
