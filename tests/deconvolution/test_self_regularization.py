import runpy
from pathlib import Path

import jax
import numpy as np
import pytest
from dense_deconvolution import SHAPE, build_smoother_matrix, make_problem, solve_tikhonov

import pnpjax as pj
from pnpjax.deconvolution import self_regularize, self_regularize_spatial

Y, PSF, H = make_problem()
LAPLACIAN = build_smoother_matrix("laplacian")


def run_full_spectrum_lms(psf, epochs, rate=1.0):
    """The paper's iteration as written, on the whole spectrum: lam and the iterate."""
    padded = np.pad(psf, [(0, n - k) for n, k in zip(SHAPE, psf.shape, strict=True)])
    transfer, G = np.fft.fft2(np.roll(padded, (-2, -1), (0, 1))), np.fft.fft2(Y)
    C = np.fft.fft2(LAPLACIAN[:, 0].reshape(SHAPE)).real
    X, b = 0, 0
    for _ in range(epochs):
        error = rate * (G - transfer * X - b * C) / (abs(transfer) ** 2 + C**2)
        X, b = X + transfer.conj() * error, b + np.mean(C * error)
    return abs(b * np.sum(transfer.conj() * C) / np.sum(C**2 * X)), np.fft.ifft2(X).real


@pytest.mark.quick
def test_half_spectrum_matches_full_spectrum():
    result = self_regularize(Y, PSF)
    lam, iterate = run_full_spectrum_lms(PSF, int(result.solution.steps))
    assert result.solution.converged
    assert result.lam == pytest.approx(lam, rel=1e-3)
    np.testing.assert_allclose(result.iterate, iterate, atol=1e-5)
    np.testing.assert_allclose(result.x.ravel(), solve_tikhonov(H, LAPLACIAN, Y, lam), atol=1e-3)


def test_gradients_match_finite_differences(rng, x64):
    direction, h = rng.normal(size=PSF.shape), 1e-6
    gradient = jax.grad(lambda psf, rate: self_regularize(Y, psf, rate=rate).lam, (0, 1))
    psf_gradient, rate_gradient = jax.jit(gradient)(PSF, 1.0)
    epochs = int(self_regularize(Y, PSF).solution.steps)
    upper, lower = (run_full_spectrum_lms(PSF + t * direction, epochs, 1 + t)[0] for t in (h, -h))
    assert np.sum(psf_gradient * direction) + rate_gradient == pytest.approx(
        (upper - lower) / (2 * h), 1e-4
    )


def test_degenerate_lam_raises():
    ring = np.zeros((4, 3))
    ring[0] = 1 / 3
    with pytest.raises(pj.InputError, match="PSF is zero or flat around its center"):
        self_regularize(Y, ring)
    with pytest.raises(pj.InputError, match="image is flat"):
        self_regularize(np.ones(SHAPE), PSF)
    with pytest.raises(pj.InputError, match="between 0 and 2"):
        self_regularize(Y, PSF, rate=2.0)
    assert np.isnan(jax.jit(lambda psf: self_regularize(Y, psf).lam)(ring))


def test_spatial_form_matches_dense_loop(rng, x64):
    A, y = rng.normal(size=(30, 20)) / 5, 2 + rng.normal(size=30)
    C = build_smoother_matrix("gradient", (1, 20))
    x, b = np.zeros(20), 0.0
    for _ in range(25):
        error = (y - A @ x - b) / (np.linalg.norm(A, 2) ** 2 + 1)
        x, b = x + A.T @ error, b + error.mean()
    lam = np.linalg.norm(b * A.sum(axis=0)) / np.linalg.norm(C.T @ C @ x)

    operator = pj.operators.Matrix(A)
    result = self_regularize_spatial(operator, y, smoother="gradient", tol=None, steps=25)
    assert result.lam == pytest.approx(lam)
    np.testing.assert_allclose(result.iterate, x, atol=1e-10)
    np.testing.assert_allclose(result.x, solve_tikhonov(A, C, y, lam), atol=1e-8)
    zero_sum = pj.operators.Matrix(A - A.mean(axis=0))
    with pytest.raises(pj.InputError, match="maps ones to 0"):
        self_regularize_spatial(zero_sum, y, smoother="gradient", tol=None, steps=25)


def test_results_match_published_tables(data_dir, x64):
    script = runpy.run_path(Path(__file__).parents[2] / "experiments/self_regularization_tables.py")
    problem = script["load_problem"](data_dir / "deconv/satellite.mat")
    mismatches = {}
    for smoother, published in script["PUBLISHED"].items():
        rows = script["compute_table"](*problem, smoother)
        for name, printed in published.items():
            if columns := script["find_mismatches"](printed, rows[name].values):
                mismatches[smoother, name] = columns
    assert mismatches == {
        ("laplacian", "SRH2"): ["SNR"],  # printed as 8.859, but its own RE implies 8.59
        ("identity", "L-curve"): list(script["COLUMNS"]),
    }
