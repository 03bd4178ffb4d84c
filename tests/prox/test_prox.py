import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import pywt
from references import assert_gradient_matches, build_difference_matrices
from scipy import optimize

import pnpjax as pj
from pnpjax import priors
from pnpjax.linalg import wavelets

pytestmark = pytest.mark.usefixtures("unoptimized")

GRID = np.linspace(-4, 4, 801)


def compute_huber(r, delta):
    return np.where(r < delta, r**2 / (2 * delta), r - delta / 2)


# Each penalty is written here again, on two entries, for a search over a grid.
PAIRWISE = {
    "l1": (priors.L1(), lambda a, b: abs(a) + abs(b)),
    "weighted l1": (priors.L1(np.array([0.5, 2.0])), lambda a, b: abs(a) / 2 + 2 * abs(b)),
    "l0": (priors.L0(), lambda a, b: 1.0 * (abs(a) > 1e-9) + (abs(b) > 1e-9)),
    "l2,1": (priors.GroupL1(), np.hypot),
    "l2,0": (priors.GroupL0(), lambda a, b: 1.0 * (np.hypot(a, b) > 1e-9)),
    "huber": (
        priors.Huber(0.7),
        lambda a, b: compute_huber(abs(a), 0.7) + compute_huber(abs(b), 0.7),
    ),
    "box": (
        priors.Box(-0.5, 1.0),
        lambda a, b: 1e9 * (np.maximum(abs(a - 0.25), abs(b - 0.25)) > 0.7501),
    ),
    "non-negative": (priors.NonNegative(), lambda a, b: 1e9 * (np.minimum(a, b) < -1e-9)),
    "sum": (
        priors.GroupL1() + 0.5 * priors.L1(),
        lambda a, b: np.hypot(a, b) + (abs(a) + abs(b)) / 2,
    ),
    "analysis": (
        priors.Analysis(priors.L1(), pj.operators.Matrix(np.array([[1.0, -1.0], [0.0, 0.5]]))),
        lambda a, b: abs(a - b) + abs(b) / 2,
    ),
    "non-negative l2,1": (
        priors.Constrained(priors.GroupL1(), priors.NonNegative()),
        lambda a, b: np.hypot(a, b) + 1e9 * (np.minimum(a, b) < -1e-9),
    ),
}


@pytest.mark.quick
@pytest.mark.parametrize("name", PAIRWISE)
def test_prox_matches_grid_search(name, rng):
    prior, penalty = PAIRWISE[name]
    a, b = np.meshgrid(GRID, GRID)
    penalties, prox = penalty(a, b), jax.jit(lambda v, t: prior.prox(v, t))
    for _ in range(12):
        v, t = rng.uniform(-3, 3, 2), rng.uniform(0.1, 2)
        best = np.argmin(((a - v[0]) ** 2 + (b - v[1]) ** 2) / 2 + t * penalties)
        x = prox(v, t)
        np.testing.assert_allclose(x, [a.flat[best], b.flat[best]], atol=0.011)
        assert prior.value(x) == pytest.approx(penalty(*np.asarray(x)), abs=1e-5)


def compute_dense_tv(x, isotropic=True, joint=False, delta=1e-4, weights=1.0):
    slopes = np.stack([d @ x.reshape(20, -1) for d in build_difference_matrices(4, 5)])
    axes = (0,) * isotropic + (2,) * joint
    lengths = np.sqrt(np.sum(slopes**2, axes, keepdims=True))
    weights = np.reshape(weights, (-1, 1))
    duals = weights * slopes / np.maximum(lengths, delta)
    gradient = sum(d.T @ p for d, p in zip(build_difference_matrices(4, 5), duals, strict=True))
    return np.sum(weights * compute_huber(lengths, delta)), gradient.ravel()


@pytest.mark.parametrize(
    ("options", "lower"),
    [
        ({}, None),
        ({"isotropic": False}, None),
        ({"joint": True}, None),
        ({"delta": 0.3}, None),
        ({"weights": np.arange(20).reshape(4, 5) % 3 / 2, "delta": 0.1}, None),
        ({}, 0.0),
    ],
)
def test_tv_matches_general_minimizer(options, lower, rng, x64):
    v, t = rng.standard_normal((4, 5, 2)), 0.3

    def compute_objective(x):
        penalty, gradient = compute_dense_tv(x, **options)
        return np.sum((x - v.ravel()) ** 2) / 2 + t * penalty, x - v.ravel() + t * gradient

    limits = {"ftol": 1e-15, "gtol": 1e-9, "maxiter": 5000}
    bounds = [(lower, None)] * v.size
    expected = optimize.minimize(
        compute_objective, v.ravel(), jac=True, bounds=bounds, options=limits
    ).x
    if lower is None:
        rest = {name: value for name, value in options.items() if name != "weights"}
        x = pj.prox.tv(v, t * options.get("weights", 1.0), tol=1e-7, **rest)
    else:
        x = priors.Constrained(priors.TV(), priors.NonNegative()).prox(jnp.asarray(v), t)
    np.testing.assert_allclose(x.ravel(), expected, atol=2e-3)
    value = priors.TV(**options).value(x)
    assert value == pytest.approx(compute_dense_tv(np.asarray(x), **options)[0], rel=1e-3)


@pytest.mark.parametrize("t", [0.01, 0.1, 1.0])
def test_tv_meets_tolerance_at_any_weight(t, rng):
    v = np.kron(rng.random((4, 4)), np.ones((16, 16))) + 0.1 * rng.standard_normal((64, 64))

    def compute_objective(x):
        return np.sum((x - v) ** 2) / 2 + t * priors.TV().value(x)

    assert compute_objective(pj.prox.tv(v, t)) <= 1.001 * compute_objective(
        pj.prox.tv(v, t, steps=5000)
    )


def test_tv_gradient_with_early_stop_under_vmap(rng, x64):
    target = rng.random((2, 9, 8))
    arguments = {"v": rng.random((2, 9, 8)), "t": np.array([0.02, 0.2])}
    batched = jax.vmap(pj.prox.tv)
    assert_gradient_matches(lambda a: jnp.sum(batched(a["v"], a["t"]) * target), arguments, rng)


@pytest.mark.parametrize("smoother", ["identity", "gradient", "laplacian"])
def test_smoothness_matches_dense_solve(smoother, rng):
    def build_difference(n):
        return np.roll(np.eye(n), 1, 1) - np.eye(n)

    gradient = np.vstack(
        [np.kron(build_difference(5), np.eye(7)), np.kron(np.eye(5), build_difference(7))]
    )
    C = {"identity": np.eye(35), "gradient": gradient, "laplacian": gradient.T @ gradient}[smoother]
    v, prior = rng.standard_normal((5, 7)), priors.Smoothness(smoother)
    expected = np.linalg.solve(np.eye(35) + 0.4 * C.T @ C, v.ravel())
    np.testing.assert_allclose(prior.prox(v, 0.4).ravel(), expected, atol=1e-5)
    assert prior.value(jnp.asarray(v)) == pytest.approx(np.sum((C @ v.ravel()) ** 2) / 2, rel=1e-5)


@pytest.mark.parametrize("wavelet", ["haar", "db3", "db4"])
def test_wavelet_prox_matches_pywavelets_band_by_band(wavelet, rng):
    v, weights = rng.standard_normal((32, 48)), rng.random((2, 3))
    coarse, *details = pywt.wavedec2(v, wavelet, "periodization", level=2)
    bands = list(zip(itertools.chain(*details), weights[::-1].ravel(), strict=True))
    shrunk = [pywt.threshold(band, 0.5 * weight, "soft") for band, weight in bands]
    coefficients = [pywt.threshold(coarse, 0.5 * 0.2, "soft"), shrunk[:3], shrunk[3:]]
    prior = priors.Wavelet(wavelet, 2, weights, approximation_weight=0.2)
    x, value = jax.jit(lambda v: (prior.prox(v, 0.5), prior.value(v)))(v)
    np.testing.assert_allclose(x, pywt.waverec2(coefficients, wavelet, "periodization"), atol=1e-5)
    expected = 0.2 * np.abs(coarse).sum() + sum(w * np.abs(band).sum() for band, w in bands)
    assert value == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("shape", [(37, 51), (3, 5, 2), (1, 9)])
def test_wavelets_are_orthogonal_at_any_size(shape, rng):
    x = rng.standard_normal(shape)
    coefficients = jax.jit(wavelets.analyse)(x)
    assert np.linalg.norm(coefficients) == pytest.approx(np.linalg.norm(x), rel=1e-5)
    np.testing.assert_allclose(jax.jit(wavelets.synthesise)(coefficients), x, atol=1e-5)


NORMS = {
    "l1": priors.L1(),
    "l2,1": priors.GroupL1(),
    "tv": priors.TV(),
    "wavelet": priors.Wavelet("haar", 2),
}


@pytest.mark.parametrize("name", NORMS)
def test_properties_of_norms(name, rng):
    prior = NORMS[name]
    prox = jax.jit(lambda v, t: prior.prox(v, t))
    v, other = rng.standard_normal((2, 9, 11)).astype("f4")
    np.testing.assert_allclose(prox(v, 0.0), v, atol=1e-5)
    for scale in (255.0, 1e-15):
        np.testing.assert_allclose(prox(scale * v, scale * 0.3) / scale, prox(v, 0.3), atol=1e-4)
    values = [prior.value(prox(v, t)) for t in (0.05, 0.2, 0.6)]
    assert values[0] > values[1] > values[2]
    assert np.linalg.norm(prox(v, 0.3) - prox(other, 0.3)) <= np.linalg.norm(v - other)
    gradient = jax.jit(jax.grad(lambda v, t: jnp.sum(prox(v, t) ** 2) + prior.value(v), (0, 1)))
    for flat, t in itertools.product((0 * v, 0 * v + 1), (0.0, 0.3)):
        assert all(np.isfinite(part).all() for part in gradient(flat, t))


DIFFERENTIABLE = NORMS | {
    "huber": priors.Huber(0.5),
    "huber tv": priors.TV(delta=0.5),
    "smoothness": priors.Smoothness(),
    "qggmrf": priors.QGGMRF(0.5),
    "least squares": pj.LeastSquares(pj.operators.Identity((4, 4)), np.eye(4)),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_derivative_at_zero_weight_is_negative_gradient(name, rng):
    prior, v = DIFFERENTIABLE[name], jnp.float32(rng.standard_normal((4, 4)))

    @jax.jit
    def differentiate(v):
        return jax.jvp(lambda t: prior.prox(v, t), (0.0,), (1.0,)), -jax.grad(prior.value)(v)

    (x, derivative), expected = differentiate(v)
    np.testing.assert_allclose(x, v, atol=1e-6)
    np.testing.assert_allclose(derivative, expected, atol=0.01)


@pytest.mark.parametrize("t", [0.0, np.zeros(4)])
def test_tv_derivative_at_zero_weight_on_flat_regions(t):
    v, t = jnp.array([0.0, 0.0, 4.0, 4.0]), jnp.asarray(t, "f4")
    derivative = jax.jvp(lambda t: pj.prox.tv(v, t), (t,), (jnp.ones_like(t),))[1]
    np.testing.assert_allclose(derivative, [0.5, 0.5, -0.5, -0.5], atol=0.01)


@pytest.mark.parametrize("prior", [priors.TV(), lambda x, sigma: x / (1 + sigma**2)])
def test_solve_gradient_at_zero_lam_is_one_sided(prior, rng):
    y, target = rng.random((2, 6, 6))

    def compute_loss(lam, dtype):
        data = pj.LeastSquares(pj.operators.Identity(y.shape), y.astype(dtype))
        return jnp.sum(pj.admm(data, prior, lam=lam, rho=0.5, steps=4).x * target.astype(dtype))

    actual = jax.grad(compute_loss)(0.0, "f4")
    with jax.enable_x64(True):
        expected = (compute_loss(1e-8, "f8") - compute_loss(0.0, "f8")) / 1e-8
    assert actual == pytest.approx(float(expected), rel=1e-3)


def test_volume_tv_is_invariant_to_axis_order(rng):
    v = rng.standard_normal((4, 4, 4)).astype("f4")
    prior = priors.TV(spatial_dims=3)
    slopes = [np.diff(v, axis=axis, append=v.take([-1], axis)) for axis in range(3)]
    assert prior.value(v) == pytest.approx(np.linalg.norm(slopes, axis=0).sum(), rel=1e-5)
    np.testing.assert_allclose(prior.prox(v.T, 0.3).T, prior.prox(v, 0.3), atol=1e-5)
    image = pj.prox.tv(v[..., 0], 0.3, tol=1e-6)
    extruded = pj.prox.tv(v[..., :1].repeat(2, 2), 0.3, tol=1e-6, spatial_dims=3)
    np.testing.assert_allclose(extruded[..., 1], image, atol=2e-3)


def test_tv_with_spacing_matches_weighted_differences(rng):
    v, spacing = rng.standard_normal((4, 4, 4)).astype("f4"), np.array([0.5, 1.0, 3.0])
    prior = priors.TV(spatial_dims=3, spacing=spacing)

    def compute_objective(x):
        x = x.reshape(v.shape)
        slopes = [np.diff(x, axis=k, append=x.take([-1], k)) / spacing[k] for k in range(3)]
        return np.sum((x - v) ** 2) / 2 + 0.1 * np.sqrt(np.square(slopes).sum(0) + 1e-10).sum()

    expected = optimize.minimize(compute_objective, np.float64(v).ravel(), method="L-BFGS-B").fun
    data = pj.LeastSquares(pj.operators.Identity(v.shape), v)
    for x in prior.prox(v, 0.1), pj.primal_dual(data, prior, lam=0.1, steps=200).x:
        assert compute_objective(np.float64(x)) == pytest.approx(expected, rel=1e-3)
    with pytest.raises(pj.InputError, match="spacing must be 3 finite positive"):
        priors.TV(spatial_dims=3, spacing=(1, 0, 1))


def test_volume_wavelet_prox_matches_pywavelets(rng):
    v, weights = rng.standard_normal((8, 12, 8)), rng.random((1, 7))
    bands = pywt.dwtn(v, "db2", "periodization")
    for key in bands.keys() - {"aaa"}:
        index = sum(2**axis for axis in range(3) if key[axis] == "d") - 1
        bands[key] = pywt.threshold(bands[key], weights[0, index], "soft")
    x = jax.jit(priors.Wavelet("db2", 1, weights, spatial_dims=3).prox)(v, 1.0)
    np.testing.assert_allclose(x, pywt.idwtn(bands, "db2", "periodization"), atol=1e-5)


@pytest.mark.parametrize(
    "prior", [priors.Wavelet(), priors.Smoothness(), priors.QGGMRF(1.0), priors.GroupL1()]
)
def test_coupled_prox_rejects_weight_map(prior):
    with pytest.raises(pj.InputError, match="constant along axes"):
        prior.prox(jnp.ones((8, 8)), jnp.eye(8))


def test_complex_soft_threshold_preserves_phase():
    np.testing.assert_allclose(pj.prox.l1(np.array([3 + 4j, 0.1j]), 2.5), [1.5 + 2j, 0])


def test_constraint_projects_denoiser_output():
    prior = priors.Constrained(lambda x, sigma: x - sigma, priors.Box(0.0, 1.0))
    assert prior.prox(jnp.array([0.0, 2.5, 9.0]), 4.0).tolist() == [0.0, 0.5, 1.0]


def test_invalid_option_error_names_cause():
    with pytest.raises(pj.InputError, match="not an orthogonal wavelet"):
        pj.prox.wavelet_l1(np.ones((8, 8)), 1.0, wavelet="bior2.2")
    with pytest.raises(pj.InputError, match=r"shape \(3,\) or \(3, 3\)"):
        pj.prox.wavelet_l1(np.ones((8, 8)), 1.0, weights=np.ones(2))
    with pytest.raises(pj.InputError, match="empty"):
        priors.Box(1.0, 0.0)
