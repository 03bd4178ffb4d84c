import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.fft

import pnpjax as pj
from pnpjax.denoisers import BM3D, NonLocalMeans
from pnpjax.linalg.patches import match_patches

pytestmark = pytest.mark.usefixtures("unoptimized")

DENOISERS = pytest.mark.parametrize("denoiser", [BM3D(), NonLocalMeans()], ids=["bm3d", "nlm"])

# The bior1.5 matrix of the authors' program.
A, B, C, D, E = 0.2194176, 0.4492838, 0.5693594, 0.4023473, 0.0835060
BIOR = np.array(
    [
        [8**-0.5] * 8,
        [A, B, B, A, -A, -B, -B, -A],
        [C, D, -D, -C, -E, E, -E, E],
        [-E, E, -E, E, C, D, -D, -C],
        *np.kron(np.eye(4), [1, -1]) / 2**0.5,
    ]
)


def make_scene(rng, channels=3):
    rows, columns, bands = np.indices((37, 51, channels))
    truth = 0.3 * (rows > columns / 2) + 0.2 * np.sin(columns / 3 + bands)
    return truth, truth + 0.1 * rng.standard_normal(truth.shape)


def build_haar_matrix(n):
    if n == 1:
        return np.ones((1, 1))
    return (
        np.vstack([np.kron(build_haar_matrix(n // 2), [1, 1]), np.kron(np.eye(n // 2), [1, -1])])
        / 2**0.5
    )


def run_reference_stage(noisy, pilot, search, basis, compute_gain):
    total, weight, inverse = np.zeros_like(noisy), np.zeros_like(noisy), np.linalg.inv(basis)
    across, kaiser = build_haar_matrix(search.count), np.outer(np.kaiser(8, 2), np.kaiser(8, 2))
    for group in np.asarray(jax.jit(match_patches, static_argnums=(1, 2))(pilot, (8, 8), search)):
        blocks = [np.s_[i : i + 8, j : j + 8] for i, j in group]
        c, p = (
            np.tensordot(across, [basis @ x[b] @ basis.T for b in blocks], 1)
            for x in (noisy, pilot)
        )
        gain = compute_gain(p)
        gain[0, 0, 0] = 1
        for block, spectrum in zip(blocks, np.tensordot(across.T, gain * c, 1), strict=True):
            total[block] += kaiser * (inverse @ spectrum @ inverse.T) / np.sum(gain**2)
            weight[block] += kaiser / np.sum(gain**2)
    return total / weight


def test_bm3d_matches_reference_loop(rng, x64):
    y, model = make_scene(rng, 1)[1][:20, :23, 0], BM3D()
    first = run_reference_stage(y, y, model.first, BIOR, lambda c: c**8 / (c**8 + 0.3**8))
    cosines = scipy.fft.dct(np.eye(8), norm="ortho", axis=0)
    second = run_reference_stage(y, first, model.second, cosines, lambda p: p**2 / (p**2 + 0.0055))
    np.testing.assert_allclose(model(y, 0.1), second, atol=1e-6)


def test_nlm_matches_reference_loop(rng, x64):
    y = rng.random((6, 5, 2))
    padded = np.pad(y, ((4, 4), (4, 4), (0, 0)), "reflect")

    def compute_similarity(p, q):
        first, second = (padded[i - 1 : i + 2, j - 1 : j + 2] for i, j in (p, q))
        return np.exp(-max(np.mean((first - second) ** 2) - 2 * 0.2**2, 0) / (0.2 * 1.5) ** 2)

    offsets = np.array(list(itertools.product((-1, 0, 1), repeat=2)))
    result = np.asarray(NonLocalMeans(1.5, side=3, radius=1)(y, 0.2))
    for pixel in np.ndindex(6, 5):
        p = np.add(pixel, 4)
        weights = [sum(compute_similarity(p + o, q + o) for o in offsets) for q in p + offsets]
        expected = np.average(padded[tuple((p + offsets).T)], 0, weights)
        np.testing.assert_allclose(result[pixel], expected)


@pytest.mark.parametrize(("level", "peer"), [(15, 31.866), (50, 26.377)])
@pytest.mark.slow
def test_bm3d_psnr_near_pypi_bm3d(level, peer, data_dir, rng):
    truth, sigma = pj.read(data_dir / "images/set12/01.png") / 255, level / 255
    result = BM3D()(truth + sigma * rng.standard_normal(truth.shape), sigma)
    assert pj.metrics.psnr(result.clip(0, 1), truth) > peer - 0.12


@pytest.mark.quick
@DENOISERS
def test_color_output_is_affine_equivariant(denoiser, rng):
    truth, y = make_scene(rng)
    result = denoiser(y, 0.1)
    assert result.dtype == np.float32
    assert np.std(result - truth) < 0.04
    for scale, offset in ((1e-22, 0), (1e22, 0), (255, -1000)):
        rescaled = (np.float64(denoiser(scale * y + offset, scale * 0.1)) - offset) / scale
        assert np.std(rescaled - result) < 3e-4  # rounding may change a match or two
    np.testing.assert_allclose(denoiser(y, 0.0), y, atol=1e-5)
    for constant in (0 * y, 0 * y + 7):
        np.testing.assert_allclose(denoiser(constant, 0.0), constant, atol=1e-5)


@DENOISERS
def test_image_smaller_than_patch_is_preserved(denoiser):
    y = np.array([[1.0, 5.0, 2.0]])
    np.testing.assert_allclose(jax.jit(denoiser)(y, 0.01), y, atol=0.02)


@DENOISERS
@pytest.mark.slow
def test_gradients_match_finite_differences(denoiser, rng):
    truth, y = (x[:20, :23, 0] for x in make_scene(rng, 1))
    error = jax.jit(jax.value_and_grad(lambda y, s: jnp.sum((denoiser(y, s) - truth) ** 2), (0, 1)))
    # A hard threshold would pass a test with tiny steps, and fail this one.
    sigmas = np.linspace(0.06, 0.09, 13)
    values, derivatives = np.transpose([(v, g[1]) for v, g in (error(y, s) for s in sigmas)])
    np.testing.assert_allclose(np.trapezoid(derivatives, sigmas), values[-1] - values[0], rtol=0.1)
    # Scaling image and sigma together moves no match, so differences are exact in that direction.
    image_gradient, sigma_gradient = error(y, 0.1)[1]
    expected = (error(1.1 * y, 0.11)[0] - error(0.9 * y, 0.09)[0]) / 0.2
    np.testing.assert_allclose(
        np.vdot(image_gradient, y) + 0.1 * sigma_gradient, expected, atol=5e-3
    )
    for image, sigma in ((0 * y, 0.1), (0 * y, 0.0), (y, 0.0)):
        assert all(np.isfinite(part).all() for part in error(image, sigma)[1])


def test_bm3d_memory_is_bounded():
    image = jax.ShapeDtypeStruct((4096, 4096), np.float32)
    compiled = jax.jit(lambda x: BM3D()(x, 0.1)).lower(image).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 20 * 4 * 4096**2


@DENOISERS
def test_invalid_input_raises(denoiser):
    with pytest.raises(pj.InputError, match="one number"):
        denoiser(np.zeros((9, 9)), np.ones(9))
    with pytest.raises(pj.InputError, match="real"):
        denoiser(np.zeros(9), 0.1)
