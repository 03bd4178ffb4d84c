import jax
import numpy as np
import pytest
from dense_deconvolution import build_smoother_matrix, make_problem, solve_tikhonov
from scipy.optimize import minimize_scalar

import pnpjax as pj
from pnpjax import deconvolution
from pnpjax.deconvolution import choose_lam

Y, PSF, H = make_problem()
LAPLACIAN = build_smoother_matrix("laplacian")


def compute_norms(lam, C=LAPLACIAN):
    x = solve_tikhonov(H, C, Y, lam)
    return np.array([np.mean((Y.ravel() - H @ x) ** 2), np.sum((C @ x) ** 2) / Y.size])


def build_residual_matrix(lam):
    return np.eye(Y.size) - H @ np.linalg.solve(H.T @ H + lam * LAPLACIAN.T @ LAPLACIAN, H.T)


def compute_dense_gcv(lam):
    return compute_norms(lam)[0] / (np.trace(build_residual_matrix(lam)) / Y.size) ** 2


def compute_dense_likelihood(lam):
    """Wahba's generalized maximum likelihood, whose determinant skips the smoother's null space."""
    residual = build_residual_matrix(lam)
    fit = Y.ravel() @ residual @ Y.ravel()
    return np.log(fit) - np.log(np.linalg.eigvalsh(residual)[1:]).mean()


def compute_dense_curvature(lam, h=1e-2):
    before, at, after = (np.log(compute_norms(lam * np.exp(step))) for step in (-h, 0, h))
    (du, dv), (ddu, ddv) = (after - before) / (2 * h), (after - 2 * at + before) / h**2
    return (du * ddv - ddu * dv) / (du**2 + dv**2) ** 1.5


@pytest.mark.parametrize("smoother", ["identity", "gradient", "laplacian"])
def test_binned_spectrum_matches_dense_norms(smoother):
    spectrum = deconvolution.spectrum(Y, PSF, smoother=smoother)
    actual = [spectrum.residual_power(0.02), spectrum.roughness(0.02)]
    np.testing.assert_allclose(
        actual, compute_norms(0.02, build_smoother_matrix(smoother)), rtol=1e-3
    )


@pytest.mark.parametrize(
    ("rule", "cost"),
    [
        pytest.param("gcv", compute_dense_gcv, marks=pytest.mark.quick),
        ("likelihood", compute_dense_likelihood),
        ("l-curve", lambda lam: -compute_dense_curvature(lam)),
        ("discrepancy", lambda lam: (compute_norms(lam)[0] - 0.05**2) ** 2),
    ],
)
def test_rule_matches_dense_minimizer_at_any_scale(rule, cost):
    def select_lam(scale):
        sigma = 0.05 * scale if rule == "discrepancy" else None
        return choose_lam(scale * Y.astype(np.float32), PSF, rule, sigma=sigma, bounds=(1e-4, 1))

    best = minimize_scalar(lambda t: cost(10**t), bounds=(-4, 0), options={"xatol": 1e-4}).x
    assert -3.9 < best < -0.1
    lams = jax.jit(jax.vmap(select_lam))(np.float32([1, 1e-25, 65535]))
    np.testing.assert_allclose(lams, 10**best, rtol=5e-3)


def test_choose_lam_gradient_matches_finite_differences():
    def select_lam(sigma):
        return choose_lam(Y, PSF, "discrepancy", sigma=sigma)

    lam, derivative = map(float, jax.jit(jax.value_and_grad(select_lam))(0.05))
    difference = np.sqrt(compute_norms(1.01 * lam)[0]) - np.sqrt(compute_norms(0.99 * lam)[0])
    assert derivative == pytest.approx(0.02 * lam / difference, rel=5e-3)


def test_choose_lam_handles_bounds_and_degenerate_input():
    assert choose_lam(Y, PSF, bounds=(1.0, 10.0)) == 1
    assert np.isfinite(choose_lam(0 * Y, PSF))
    assert np.isnan(choose_lam(np.where(Y.max() == Y, np.nan, Y), PSF))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rule": "aic"}, "unknown rule"),
        ({"rule": "discrepancy"}, "needs sigma"),
        ({"sigma": 0.1}, "no other rule"),
        ({"bounds": (0, 1)}, "positive"),
    ],
)
def test_invalid_arguments_raise(arguments, message):
    with pytest.raises(pj.InputError, match=message):
        choose_lam(Y, PSF, **arguments)


def test_plots_match_dense_curves():
    curve, mark = pj.plot.gcv_curve(Y, PSF).axes[0].lines
    lam, score = curve.get_xydata()[100]
    assert score == pytest.approx(compute_dense_gcv(lam), rel=1e-3)
    assert mark.get_ydata()[0] == pytest.approx(curve.get_ydata().min(), rel=1e-3)
    _, corner = pj.plot.l_curve(Y, PSF).axes[0].lines
    expected = compute_norms(float(choose_lam(Y, PSF, "l-curve")))
    np.testing.assert_allclose(corner.get_xydata()[0], expected, rtol=1e-3)
