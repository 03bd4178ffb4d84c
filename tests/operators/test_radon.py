import jax
import numpy as np
import pytest
from references import assert_gradient_matches, build_dense_matrix
from skimage import data, transform

import pnpjax as pj
from pnpjax.operators import Mask, Radon
from pnpjax.operators.radon import WINDOWS, WhitenedRadon

pytestmark = pytest.mark.usefixtures("unoptimized")

ANGLES = np.array([0, 133.0, -20, 45, 90, 181.5, 77, 290])
PHANTOM = transform.resize(data.shepp_logan_phantom(), (63, 63)).astype(np.float32)
HALF_TURN = np.arange(0.0, 180, 2)


def compute_relative_error(x, truth):
    return np.linalg.norm(x - truth) / np.linalg.norm(truth)


@pytest.mark.quick
@pytest.mark.parametrize(("image", "circle"), [(PHANTOM, True), (PHANTOM[10:50, 5:55], False)])
def test_agrees_with_scikit_image(image, circle):
    A = Radon(HALF_TURN, image.shape, detectors=len(image) if circle else None)
    assert (
        compute_relative_error(A(image), transform.radon(image, HALF_TURN, circle=circle)) < 0.015
    )


def test_gaussian_projection_matches_closed_form():
    rows, columns = np.indices((40, 50)) - np.reshape([20 + 3, 25 - 5], (2, 1, 1))
    y = Radon(ANGLES, (40, 50), detectors=45, axis=20.3)(np.exp(-(rows**2 + columns**2) / 32))
    centres = 20.3 - 5 * np.cos(np.deg2rad(ANGLES)) - 3 * np.sin(np.deg2rad(ANGLES))
    expected = np.sqrt(32 * np.pi) * np.exp(-((np.arange(45)[:, None] - centres) ** 2) / 32)
    assert compute_relative_error(y, expected) < 0.01


@pytest.mark.parametrize(("shape", "angles"), [((16, 16), [10.0]), ((17, 19, 2), ANGLES)])
def test_adjoint(shape, angles, rng, x64):
    A = Radon(angles, shape)
    x, y = rng.standard_normal(shape), rng.standard_normal(A.output_shape)
    assert np.vdot(A(x), y) == pytest.approx(np.vdot(x, A.adjoint(y)), rel=1e-10)


def test_weighted_data_step_matches_dense_solve(rng, x64):
    radon = Radon(ANGLES, (6, 7))
    gains, y = rng.random((2, *radon.output_shape))
    v, matrix = rng.standard_normal(42), build_dense_matrix(radon)
    assert matrix.min() >= 0
    matrix = gains.reshape(-1, 1) * matrix
    expected = np.linalg.solve(matrix.T @ matrix + 0.1 * np.eye(42), matrix.T @ y.ravel() + 0.1 * v)
    step = jax.jit(lambda f: f.prox(v.reshape(6, 7), 10.0))(pj.LeastSquares(Mask(gains) @ radon, y))
    np.testing.assert_allclose(step.ravel(), expected, atol=1e-7)


def test_whitened_data_step_matches_joint_solve_with_stripes(rng, x64):
    radon = Radon(ANGLES, (6, 7))
    gains, y = rng.random((2, *radon.output_shape))
    stripes = 0.7 * np.repeat(np.eye(len(y)), len(ANGLES), axis=0)
    matrix, v = (
        gains.reshape(-1, 1) * np.hstack([build_dense_matrix(radon), stripes]),
        rng.standard_normal(42),
    )
    normal = matrix.T @ matrix + np.diag([0.1] * 42 + [1] * len(y))
    expected = np.linalg.solve(
        normal, matrix.T @ (gains * y).ravel() + 0.1 * np.pad(v, (0, len(y)))
    )
    operator = WhitenedRadon(radon, gains, 0.7)
    step = jax.jit(lambda f: f.prox(v.reshape(6, 7), 10.0))
    x = step(pj.LeastSquares(operator, operator.whiten(y)))
    np.testing.assert_allclose(x.ravel(), expected[:42], atol=1e-7)


def test_traced_geometry_value_and_gradient(rng, x64):
    x, y = rng.random((6, 7)), rng.random((10, len(ANGLES)))
    given = {"angles": ANGLES + 0.3, "axis": np.float64(4.6)}

    def compute_score(geometry):
        return (Radon(shape=x.shape, **geometry)(x) * y).sum()

    assert jax.jit(compute_score)(given) == pytest.approx(float(compute_score(given)), rel=1e-12)
    assert_gradient_matches(compute_score, given, rng, h=1e-9)


@pytest.mark.parametrize("window", WINDOWS)
def test_filtered_back_projection_agrees_with_scikit_image(window):
    y = transform.radon(PHANTOM, HALF_TURN)
    x = Radon(HALF_TURN, PHANTOM.shape, detectors=63).filtered_back_projection(y, window)
    expected = transform.iradon(y, HALF_TURN, filter_name=window)
    assert compute_relative_error(x[10:-10, 10:-10], expected[10:-10, 10:-10]) < 0.03


def test_fbp_weights_views_by_angular_spacing():
    angles = np.concatenate([np.linspace(0, 10, 45), np.linspace(13, 177, 45)])
    y = transform.radon(PHANTOM, angles)
    x = Radon(angles, PHANTOM.shape, detectors=63).filtered_back_projection(y)
    assert compute_relative_error(x, PHANTOM) < 0.5 * compute_relative_error(
        transform.iradon(y, angles), PHANTOM
    )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Radon([0], (8,)), r"shape \(H, W\)"),
        (lambda: Radon([], (8, 8)), "list of degrees"),
        (lambda: Radon([np.nan], (8, 8)), "finite"),
        (lambda: Radon([0], (8, 8), detectors=0), "positive"),
        (lambda: Radon([0], (8, 8)).filtered_back_projection(np.ones((8, 1))), r"not \(12, 1\)"),
        (lambda: Radon([0], (8, 8)).filtered_back_projection(np.ones((12, 1)), "box"), "hann"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(pj.InputError, match=cause):
        call()
