import numpy as np
import pytest
from dense_deconvolution import (
    SHAPE,
    build_matrix,
    build_smoother_matrix,
    make_problem,
    solve_tikhonov,
)
from scipy import ndimage, signal

import pnpjax as pj
from pnpjax import deconvolution

Y, PSF, H = make_problem()


@pytest.mark.quick
@pytest.mark.parametrize("smoother", ["identity", "gradient", "laplacian"])
def test_tikhonov_filter_solves_normal_equations(smoother, x64):
    x = deconvolution.tikhonov_filter(Y, PSF, 0.03, smoother=smoother)
    np.testing.assert_allclose(
        x.ravel(), solve_tikhonov(H, build_smoother_matrix(smoother), Y, 0.03), atol=1e-10
    )


def test_inverse_filter_matches_pseudoinverse(x64):
    np.testing.assert_allclose(H @ deconvolution.inverse_filter(Y, PSF).ravel(), Y.ravel())
    box = np.ones((3, 3)) / 9  # 3 divides both sides, so its spectrum has exact zeros
    singular = build_matrix(lambda x: signal.convolve2d(x, box, "same", "wrap"))
    expected = np.linalg.pinv(singular, rcond=1e-10) @ Y.ravel()
    np.testing.assert_allclose(deconvolution.inverse_filter(Y, box).ravel(), expected, atol=1e-8)


def test_wiener_filter_matches_posterior_mean(rng, x64):
    signal_power = 0.1 + np.abs(np.fft.fft2(rng.normal(size=SHAPE))) ** 2
    prior = build_matrix(lambda x: np.fft.ifft2(signal_power * np.fft.fft2(x)).real)
    expected = prior @ H.T @ np.linalg.solve(H @ prior @ H.T + 2 * np.eye(Y.size), Y.ravel())
    x = deconvolution.wiener_filter(np.dstack([Y, -Y]), PSF, 2 / signal_power)
    np.testing.assert_allclose(x.reshape(-1, 2), np.outer(expected, [1, -1]), atol=1e-10)


def test_unknown_boundary_matches_dense_solve(x64):
    grid = pj.operators.Blur(PSF, SHAPE, "unknown").input_shape
    frame = np.s_[: SHAPE[0], : SHAPE[1]]
    valid = build_matrix(lambda x: signal.convolve2d(x, PSF, "valid")[frame], grid)
    expected = solve_tikhonov(valid, build_smoother_matrix("laplacian", grid), Y, 0.03).reshape(
        grid
    )[1:, 1:][frame]
    np.testing.assert_allclose(deconvolution.tikhonov(Y, PSF, 0.03), expected, atol=1e-7)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: deconvolution.tikhonov_filter(Y, PSF, -1.0), "negative"),
        (lambda: deconvolution.tikhonov_filter(Y, PSF, np.ones(8)), "one number"),
        (lambda: deconvolution.tikhonov_filter(Y, PSF, 1.0, smoother="sobel"), "unknown smoother"),
        (lambda: deconvolution.inverse_filter(Y + 0j, PSF), "real"),
        (lambda: deconvolution.inverse_filter(PSF, Y), "larger than the image"),
        (lambda: deconvolution.wiener_filter(Y, PSF, np.ones((3, 3))), "noise_to_signal must be"),
        (lambda: deconvolution.tikhonov(Y, PSF, smoother="identity"), "requires lam"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(pj.InputError, match=message):
        call()


@pytest.mark.parametrize(("shape", "spatial_dims"), [((5, 6, 4), 3), ((7, 6, 2), 2)])
def test_volumes_and_per_channel_psfs_match_dense_solve(shape, spatial_dims, rng, x64):
    y, psf = rng.random(shape), rng.random((3, 3, shape[2] - 1 if spatial_dims == 3 else 2))
    psf /= psf.sum(tuple(range(spatial_dims)))
    options = {"spatial_dims": spatial_dims}

    def convolve_periodic(x):
        if spatial_dims == 3:
            return ndimage.convolve(x, psf, mode="wrap")
        return np.dstack([ndimage.convolve(x[..., c], psf[..., c], mode="wrap") for c in (0, 1)])

    A = build_matrix(convolve_periodic, shape)
    C = build_matrix(lambda x: ndimage.laplace(x, mode="wrap", axes=range(spatial_dims)), shape)
    expected = solve_tikhonov(A, C, y, 0.03)
    x = deconvolution.tikhonov_filter(y, psf, 0.03, **options)
    np.testing.assert_allclose(x.ravel(), expected, atol=1e-10)
    x = deconvolution.wiener_filter(y, psf, np.full(shape[:spatial_dims], 0.1), **options)
    np.testing.assert_allclose(x.ravel(), solve_tikhonov(A, np.eye(y.size), y, 0.1), atol=1e-10)
    influence = A @ np.linalg.solve(A.T @ A + 0.03 * C.T @ C, A.T)
    score = np.mean((y.ravel() - A @ expected) ** 2) / (1 - np.trace(influence) / y.size) ** 2
    spectrum = deconvolution.spectrum(y, psf, **options)
    assert deconvolution.gcv(spectrum, 0.03) == pytest.approx(score, rel=1e-3)


def test_volume_with_unknown_boundary_needs_no_parameter(rng):
    scene = np.kron(rng.random((5, 5, 4)), np.ones((6, 6, 6)))
    profile = signal.windows.gaussian(7, 1.2)
    psf = np.einsum("i,j,k", profile, profile, profile) / profile.sum() ** 3
    truth = scene[3:-3, 3:-3, 3:-3]
    y = signal.convolve(scene, psf, "valid") + 0.01 * rng.standard_normal(truth.shape)
    assert deconvolution.estimate(y, psf, spatial_dims=3).sigma == pytest.approx(0.01, rel=0.1)
    assert pj.metrics.isnr(deconvolution.tikhonov(y, psf, spatial_dims=3), truth, y) > 1
