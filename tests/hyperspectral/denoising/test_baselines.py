import functools

import jax
import numpy as np
import pytest
import scipy.fft
import scipy.optimize

import pnpjax as pj
from pnpjax.denoisers import BM4D, WNNM
from pnpjax.denoisers.low_rank_groups import shrink_matrix
from pnpjax.hyperspectral.denoising.llrt import llrt
from pnpjax.hyperspectral.denoising.lrtdtv import lrtdtv
from pnpjax.hyperspectral.denoising.ngmeet import ngmeet
from pnpjax.linalg.patches import Search, match_patches
from pnpjax.linalg.tucker import hooi_sweep, hosvd
from pnpjax.tasks.cube_methods import resolve_cube_method

pytestmark = pytest.mark.usefixtures("unoptimized")

SHAPE = (15, 13, 12)
EVERYWHERE = Search(step=2, radius=99, count=10)


def make_scene(shape):
    rows, columns = np.indices(shape[:2])
    amounts = np.dstack([np.sin(rows / 4) ** 2, columns > shape[1] / 2])
    return 0.1 + 0.4 * amounts @ np.sin(np.linspace(1, 3, shape[2]) * [[0.7], [2]]) ** 2


@pytest.fixture
def small(rng):
    """A noisy cube, and its bands' noise levels."""
    sigma = np.linspace(0.03, 0.06, 5)
    return make_scene((9, 7, 5)) + sigma * rng.standard_normal((9, 7, 5)), sigma


def build_haar_matrix(n):
    if n == 1:
        return np.ones((1, 1))
    return (
        np.vstack([np.kron(build_haar_matrix(n // 2), [1, 1]), np.kron(np.eye(n // 2), [1, -1])])
        / 2**0.5
    )


def run_reference_bm4d_stage(noisy, pilot, search, basis, compute_gain):
    side, total, weight = len(basis), np.zeros_like(noisy), np.zeros_like(noisy)
    bases = build_haar_matrix(search.count), basis, basis, basis
    kaiser = np.einsum("i,j,k", *3 * [np.kaiser(side, 2)])
    transform = functools.partial(np.einsum, "an,bi,cj,dk,nijk", optimize=True)
    groups = jax.jit(match_patches, static_argnums=(1, 2))(pilot, (side,) * 3, search)
    for group in np.asarray(groups):
        cubes = [tuple(slice(c, c + side) for c in corner) for corner in group]
        c, p = (transform(*bases, [x[cube] for cube in cubes]) for x in (noisy, pilot))
        gain = compute_gain(p)
        gain[0, 0, 0, 0] = 1
        for cube, values in zip(cubes, transform(*(b.T for b in bases), gain * c), strict=True):
            total[cube] += kaiser * values / np.sum(gain**2)
            weight[cube] += kaiser / np.sum(gain**2)
    return total / weight


def test_bm4d_matches_reference(rng, x64):
    y, model = make_scene((9, 10, 7)) + 0.1 * rng.standard_normal((9, 10, 7)), BM4D()
    mean, cosines = y.mean((0, 1)), scipy.fft.dct(np.eye(5), norm="ortho", axis=0)
    # On four points, the periodic bior1.5 transform is Haar's.
    first = run_reference_bm4d_stage(
        y - mean, y - mean, model.first, build_haar_matrix(4), lambda c: c**8 / (c**8 + 0.3**8)
    )
    second = run_reference_bm4d_stage(
        y - mean, first, model.second, cosines, lambda p: p**2 / (p**2 + 0.015)
    )
    np.testing.assert_allclose(model(y, 0.1), mean + second, atol=1e-8)


def shrink_reference(matrix, limit, sharpness):
    u, s, vt = np.linalg.svd(matrix, full_matrices=False)
    gain = s**2 / (s**2 + limit)
    for _ in range(sharpness):
        gain = 3 * gain**2 - 2 * gain**3
    return u * (gain * s) @ vt


@pytest.mark.parametrize(("largest", "error"), [(3, 1e-4), (300, 0.01), (1e6, 2)])
def test_shrinkage_is_accurate_in_float32(rng, largest, error):
    u, _, vt = np.linalg.svd(rng.standard_normal((30, 20)), full_matrices=False)
    matrix = u * np.r_[largest, np.geomspace(2, 0.01, 16), 0, 0, 0] @ vt
    found = jax.jit(shrink_matrix, static_argnums=2)(np.float32(matrix), 1.0, 2)
    assert np.linalg.norm(found - shrink_reference(matrix, 1, 2), 2) < error


def run_reference_step(x, noisy, guide, level, sharpness=2):
    """The non-local step on 3×3 patches, for `EVERYWHERE`."""
    rows, columns = np.subtract(guide.shape, 2)
    patches = {(i, j): np.s_[i : i + 3, j : j + 3] for i, j in np.ndindex(rows, columns)}
    total, cover = np.zeros_like(x), np.zeros_like(x)
    for (i, j), reference in patches.items():
        if i % 2 or j % 2:
            continue
        group = sorted(patches.values(), key=lambda p: np.sum((guide[p] - guide[reference]) ** 2))
        matrix = np.stack([x[patch].ravel() for patch in group[:10]])
        left = min(abs(1 - np.mean((noisy - x)[reference] ** 2)), 1)
        limit = left * (level * np.sqrt(matrix.shape).sum()) ** 2
        shrunk = matrix.mean(0) + shrink_reference(matrix - matrix.mean(0), limit, sharpness)
        for patch, row in zip(group, shrunk, strict=False):
            total[patch] += row.reshape(3, 3, -1)
            cover[patch] += 1
    return total / cover


def test_wnnm_matches_reference(small, x64):
    x = y = small[0] / 0.05
    for share in (1, 0.56, 0.56):
        x = 0.9 * x + 0.1 * y
        x = run_reference_step(x, y, x.mean(2), 0.7 * 5**0.09 * share)
    np.testing.assert_allclose(WNNM(0.7, 3, EVERYWHERE, 3)(small[0], 0.05), 0.05 * x, atol=1e-8)


def test_wnnm_sigma_gradient_matches_finite_difference(rng):
    truth = make_scene((14, 15, 1))[..., 0]
    y, model = truth + 0.1 * rng.standard_normal(truth.shape), WNNM(steps=1)
    error = jax.jit(jax.value_and_grad(lambda y, s: ((model(y, s) - truth) ** 2).sum(), 1))
    sigmas = np.linspace(0.06, 0.12, 13)
    values, slopes = np.transpose([error(y, sigma) for sigma in sigmas])
    np.testing.assert_allclose(np.trapezoid(slopes, sigmas), values[-1] - values[0], rtol=0.03)
    assert np.isfinite([error(0 * y, sigmas[0]), error(y, 0 * sigmas[0])]).all()


def test_ngmeet_matches_reference(small, x64):
    cube, sigma = small
    x = y = cube / sigma
    for rank, share in ((1, 0.7), (3, 0.56), (5, 0.56), (5, 0.56)):
        x = 0.9 * x + 0.1 * y
        basis = np.linalg.svd(x.reshape(-1, 5))[2][:rank].T
        level = 1.05 * share * (1 + (5 / 63) ** 0.5)
        x = run_reference_step(x @ basis, y @ basis, x @ basis[:, 0], level) @ basis.T
    found = ngmeet(cube, sigma, rank=1, side=3, search=EVERYWHERE, steps=4)
    np.testing.assert_allclose(found.x, sigma * x, atol=1e-8)


def solve_exact_prox(v, differences, weight):
    """argmin ½‖x − v‖² + weight·‖D x‖₁, from its dual."""
    dual = scipy.optimize.lsq_linear(differences.T, v, (-weight, weight), "bvls").x
    return v - differences.T @ dual


def build_difference_matrix(sigma):
    return (
        np.diff(np.diag(sigma), axis=0) / np.sqrt((sigma[1:] ** 2 + sigma[:-1] ** 2) / 2)[:, None]
    )


def test_llrt_matches_reference(small, x64):
    cube, sigma = small
    x = y = cube / sigma
    for share in (1, 0.56):
        weight = 0.5 * share**2 * abs(1 - np.mean((y - x) ** 2, 2)).clip(0, 1).mean()
        x = run_reference_step(x, y, x.mean(2), share, sharpness=4)
        x = np.apply_along_axis(solve_exact_prox, 2, x, build_difference_matrix(sigma), weight)
    found = llrt(cube, sigma, side=3, search=EVERYWHERE, steps=2)
    np.testing.assert_allclose(found.x, sigma * x, atol=1e-4)


def test_lrtdtv_at_full_rank_is_total_variation(small, x64):
    cube, sigma = small[0][:4, 2:5], small[1]
    rows, columns = (np.diff(np.eye(n), axis=0) for n in (4, 3))
    along = np.kron(rows, np.eye(15)), np.kron(np.eye(4), np.kron(columns, np.eye(5)))
    differences = np.vstack([*along, np.kron(np.eye(12), build_difference_matrix(sigma))])
    expected = (
        solve_exact_prox((cube / sigma).ravel(), differences, 0.3).reshape(cube.shape) * sigma
    )
    found = lrtdtv(cube, sigma, rank=cube.shape, tau=0.3, lam=99.0, rho=1.0, steps=400)
    np.testing.assert_allclose(found.x, expected, atol=1e-6)


def test_lrtdtv_rank_and_outlier_robustness():
    clean = make_scene(SHAPE)
    noisy = pj.hyperspectral.add_noise(clean, 0.01, impulses=0.03)
    x = np.asarray(lrtdtv(noisy, 0.01, rank=(3, 3, 3)).x)
    assert np.std(x - clean) < 0.1 * np.std(noisy - clean)
    for axis in range(3):
        assert np.linalg.matrix_rank(np.moveaxis(x, axis, 0).reshape(x.shape[axis], -1), 1e-3) <= 3


def test_hooi_sweep_reduces_error(rng):
    x, errors = np.float32(rng.standard_normal((6, 5, 4))), []
    factors, sweep = hosvd(x, (3, 2, 2)), jax.jit(hooi_sweep)
    for _ in range(5):
        nearest, factors = sweep(x, factors)
        errors.append(np.linalg.norm(nearest - x))
    assert np.all(np.diff(errors) < 1e-5) and errors[-1] < errors[0]
    u, s, vt = np.linalg.svd(x[0])
    nearest, _ = jax.jit(lambda m: hooi_sweep(m, hosvd(m, (2, 2))))(x[0])
    np.testing.assert_allclose(nearest, u[:, :2] * s[:2] @ vt[:2], atol=1e-5)


@pytest.fixture(params=["bm3d", "bm4d", "llrt", "lrtdtv", "ngmeet", "smds-net"])
def method(request):
    if request.param == "smds-net":
        request.getfixturevalue("data_dir")
    return request.param


def test_each_method_denoises_bands_in_any_units(method):
    clean, gains = make_scene(SHAPE), np.geomspace(1e-9, 1e9, 12)
    noisy = pj.hyperspectral.add_noise(clean, (0.03, 0.08)).astype(float)
    result = pj.denoise_cube(noisy, method=method)
    assert np.std(pj.denoise_cube((noisy + 5) * 1e-30, method=method) * 1e30 - 5 - result) < 1e-3
    for estimate in (result, pj.denoise_cube(noisy * gains, method=method) / gains):
        assert np.std(estimate - clean) < 0.5 * np.std(noisy - clean)
    subspace = pj.hyperspectral.find_subspace(noisy, pj.hyperspectral.band_noise(noisy))
    flat_tile = np.zeros(clean.shape, np.float32)
    np.testing.assert_allclose(
        resolve_cube_method(method)[1].denoise_tile(flat_tile, subspace, None), 0, atol=0.2
    )


@pytest.mark.parametrize("name", ["bm3d", "bm4d", "llrt", "ngmeet"])
def test_noise_below_rounding_error_changes_nothing(name, rng):
    cube = rng.random(SHAPE)
    np.testing.assert_allclose(pj.denoise_cube(cube, method=name, sigma=1e-12), cube, atol=1e-4)


@pytest.mark.slow
def test_method_accepts_cube_smaller_than_patch(method, rng):
    noisy = 7 + rng.standard_normal((2, 33, 1))
    result = pj.denoise_cube(noisy, method=method, sigma=1.0)
    assert np.std(result - 7) < 0.85 * np.std(noisy)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: llrt(np.eye(9), 1.0), "rows, columns, bands"),
        (lambda: llrt(np.ones((9, 9, 3)), [1.0, 2.0]), "1 or 3 positive"),
        (lambda: ngmeet(np.ones((9, 9, 3)), 0.0), "1 or 3 positive"),
        (lambda: ngmeet(np.ones((9, 9, 3)), 1.0, rank=0), "rank"),
        (lambda: lrtdtv(np.ones((9, 9, 3)), 1.0, rank=(2, 2)), "rank"),
        (lambda: WNNM(steps=0), "positive"),
    ],
)
def test_invalid_argument_error_names_cause(call, message):
    with pytest.raises(pj.InputError, match=message):
        call()


@pytest.mark.slow
def test_rcild_reduces_noise(data_dir):
    clean = make_scene((48, 48, 20))
    noisy = pj.hyperspectral.add_noise(clean, (0.03, 0.08))
    assert np.std(pj.denoise_cube(noisy, method="rcild") - clean) < 0.5 * np.std(noisy - clean)
