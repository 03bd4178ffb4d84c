import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pnpjax as pj
from pnpjax.denoisers import KSVD, PLOW, ksvd, plow

pytestmark = pytest.mark.usefixtures("unoptimized")

SMALL_DENOISERS = pytest.mark.parametrize(
    "denoiser", [KSVD(side=4, atom_count=32, steps=1), PLOW(side=4, cluster_count=2)], ids=type
)


def sample_dictionary(rng):
    atoms = rng.standard_normal((20, 12))
    return atoms / np.linalg.norm(atoms, axis=1, keepdims=True)


def test_encode_rows_matches_least_squares_pursuit(rng, x64):
    atoms, rows = sample_dictionary(rng), rng.standard_normal((9, 12))
    codes = jax.device_get(jax.jit(ksvd.encode_rows)(atoms, rows, 2.0))
    for row, indices, values, actual in zip(
        rows, codes.indices.T, codes.values.T, codes.residual, strict=True
    ):
        support, residual, expected = [], row, row
        while (power := residual @ residual) > 1.6:
            support.append(abs(atoms @ residual).argmax())
            updated = row - np.linalg.lstsq(atoms[support].T, row)[0] @ atoms[support]
            expected = expected - min((power - 1.6) / 0.8, 1) * (residual - updated)
            residual = updated
        assert indices[values != 0].tolist() == support
        np.testing.assert_allclose(actual, expected, atol=1e-10)
        np.testing.assert_allclose(row - values @ atoms[indices], expected, atol=1e-10)


def test_update_atoms_matches_dense_power_iteration(rng, x64):
    atoms, rows = sample_dictionary(rng), rng.standard_normal((9, 12))
    codes = jax.jit(ksvd.encode_rows)(atoms, rows, 2.0)
    actual, weights = jax.jit(ksvd.update_atoms)(atoms.copy(), codes), np.zeros((9, 20))
    np.add.at(weights, (np.arange(9), codes.indices), codes.values)
    for k in np.flatnonzero(weights.any(0)):
        users = weights[:, k] != 0
        error = (rows - weights @ atoms + np.outer(weights[:, k], atoms[k]))[users]
        direction = weights[users, k] @ error
        atoms[k] = direction / np.linalg.norm(direction)
        weights[users, k] = error @ atoms[k]
    np.testing.assert_allclose(actual, atoms, atol=1e-10)


def test_filter_rows_matches_dense_posterior(rng, x64):
    vectors = np.linalg.qr(rng.standard_normal((2, 5, 5)))[0]
    clusters = plow.Clusters(rng.random((2, 5)), vectors, rng.random((2, 5)))
    row, mean = rng.random(5), clusters.means[1]
    estimates, errors = jax.jit(plow.filter_rows)(
        clusters, np.array([1]), row[None], np.full(1, 3.0)
    )
    covariance = np.linalg.inv(vectors[1] / clusters.variances[1] @ vectors[1].T + 3 * np.eye(5))
    np.testing.assert_allclose(estimates[0], mean + 3 * covariance @ (row - mean))
    np.testing.assert_allclose(errors[0], np.diag(covariance))


@pytest.mark.slow
@SMALL_DENOISERS
def test_color_output_is_scale_equivariant_and_differentiable(denoiser, rng):
    truth = np.kron(rng.random((3, 3, 3)), np.ones((7, 8, 1)))
    y = truth + 0.1 * rng.standard_normal(truth.shape)

    @jax.jit
    @jax.value_and_grad
    def compute_error(arguments, scale):
        return jnp.sum((denoiser(*arguments) / scale - truth) ** 2)

    error, (image_gradient, sigma_gradient) = compute_error((y, 0.1), 1.0)
    assert error < 0.5 * np.sum((y - truth) ** 2)
    for scale in (1e-15, 1e15):
        assert compute_error((scale * y, scale * 0.1), scale)[0] == pytest.approx(
            float(error), rel=0.02
        )
    # Scaling the image and sigma together changes no selection, so differences are exact there.
    upper, lower = (compute_error((s * y, s * 0.1), 1.0)[0] for s in (1.125, 0.875))
    derivative = np.vdot(image_gradient, y) + 0.1 * sigma_gradient
    assert derivative == pytest.approx(float(upper - lower) / 0.25, abs=0.3)
    assert compute_error((y, 0.05), 1.0)[1][1] < 0 < compute_error((y, 0.3), 1.0)[1][1]
    for image, sigma in ((0 * y, 0.1), (0 * y, 0.0), (y, 0.0)):
        value, gradients = compute_error((image, sigma), 1.0)
        assert value == pytest.approx(np.sum((image - truth) ** 2), rel=1e-3)
        assert all(np.isfinite(gradient).all() for gradient in gradients)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ksvd", "plow"])
def test_psnr_is_near_bm3d_on_cameraman(name, data_dir, rng):
    truth, sigma = pj.read(data_dir / "images/set12/01.png") / 255, 25 / 255
    y = truth + sigma * rng.standard_normal(truth.shape)
    actual, bm3d = (pj.metrics.psnr(pj.load_denoiser(n)(y, sigma), truth) for n in (name, "bm3d"))
    assert actual > bm3d - 0.9  # the mean over Set12 is within 0.8


@pytest.mark.slow
@SMALL_DENOISERS
def test_image_smaller_than_patch_is_preserved(denoiser):
    y = np.array([[1.0, 5.0, 2.0]])
    np.testing.assert_allclose(denoiser(y, 0.01), y, atol=0.03)


def test_invalid_settings_raise():
    with pytest.raises(pj.InputError, match="atom_count must be at least 1"):
        KSVD(atom_count=0)
    with pytest.raises(pj.InputError, match="side must be at least 2"):
        PLOW(side=1)
