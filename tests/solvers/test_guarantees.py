"""Certificates for mu = 0 are never contradicted by a solve."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pnpjax as pj
from pnpjax.denoisers import Averaged, ConstrainedDenoiser, RidgeRegularizer
from pnpjax.solvers import certify

pytestmark = pytest.mark.usefixtures("unoptimized")

SHAPE = (4, 5)
SOLVERS = {
    "fbs": pj.ista,
    "hqs": pj.hqs,
    "drs": pj.drs,
    "admm": pj.admm,
    "red": pj.red,
    "gradient-step": pj.gradient_step,
}
SMALL_DENOISER = ConstrainedDenoiser(filters=2, side=2, pieces=3).with_bound(0.9)
seeded = settings(derandomize=True, deadline=None, max_examples=12, database=None)


def sample_data(rng, **options):
    matrix = rng.standard_normal((12, 20)) * 10 ** rng.uniform(-1.5, 0)
    return pj.LeastSquares(pj.operators.Matrix(matrix, SHAPE), rng.standard_normal(12), **options)


def replace_splines(model, slopes, widths):
    return eqx.tree_at(
        lambda m: (m.slopes, m.widths), model, (jnp.array(slopes), jnp.array(widths))
    )


def sample_denoiser(rng, min_slope=-1.0):
    model = eqx.tree_at(lambda m: m.filters, SMALL_DENOISER, rng.standard_normal((2, 2, 2)))
    slopes = np.r_[np.ones((1, 2)), rng.uniform(min_slope, 1, (2, 2))]
    model = replace_splines(model, slopes, rng.uniform(0.1, 2, (3, 2)))
    return model.clip_potential().with_bound(rng.uniform(0.5, 0.99))


def choose_parameters(method, data, denoiser, fraction):
    """Parameters at `fraction` of the admissible interval, on a log scale if it is unbounded."""
    weight = {"rho": 0.7} if method in ("red", "gradient-step") else {}
    low, high = certify(method, data, denoiser, **weight).admissible
    value = fraction * high if high < np.inf else low + 10 ** (4 * fraction - 2)
    return weight | {"step" if weight or method == "fbs" else "rho": value}


@pytest.mark.parametrize("method", SOLVERS)
@seeded
@given(
    seed=st.integers(0, 2**16), fraction=st.floats(0.02, 0.999), min_slope=st.sampled_from([-1, 0])
)
@pytest.mark.slow
def test_solve_descends_within_residual_bound(method, seed, fraction, min_slope):
    with jax.enable_x64(True):
        rng = np.random.default_rng(seed)
        data, denoiser = sample_data(rng), sample_denoiser(rng, min_slope)
        parameters = choose_parameters(method, data, denoiser, fraction)
        certificate = certify(method, data, denoiser, **parameters)
        assert certificate.mu == 0 and certificate.guarantees[0] in ("descent", "fixed point")
        lam, x0 = 10 ** rng.uniform(-2, 1), 3 * rng.standard_normal(SHAPE)
        solution = SOLVERS[method](data, denoiser, lam=lam, steps=60, x0=x0, **parameters)
        smallest = np.minimum.accumulate(solution.history["residual"])
        assert np.all(smallest <= certificate.bound_residuals(solution) * (1 + 1e-9) + 1e-12)
        if "descent" in certificate.guarantees:
            objectives = np.asarray(solution.history["objective"])
            assert np.diff(objectives).max() <= 1e-12 * objectives[0] and objectives.min() >= 0


@pytest.mark.parametrize("method", ["fbs", "red"])
def test_step_above_admissible_interval_diverges(method, rng, x64):
    data, denoiser = sample_data(rng), sample_denoiser(rng).with_bound(0.01)
    parameters = choose_parameters(method, data, denoiser, 0.99)
    certificate = certify(method, data, denoiser, **parameters)
    parameters["step"] *= 1.2
    assert "it needs 0 < step" in certify(method, data, denoiser, **parameters).reason
    solution = SOLVERS[method](data, denoiser, lam=0.1, steps=60, x0=np.ones(SHAPE), **parameters)
    assert solution.failed
    with pytest.raises(pj.InputError, match="did not descend"):
        certificate.bound_residuals(solution)


def apply_averaged_rotation(alpha, rotation, x, sigma):
    return (1 - alpha) * x + alpha * (rotation @ x.ravel()).reshape(x.shape)


@pytest.mark.parametrize(
    ("method", "alpha"), [("fbs", 0.9), ("hqs", 0.9), ("admm", 0.5), ("red", 1)]
)
@seeded
@given(seed=st.integers(0, 2**16), fraction=st.floats(0.02, 0.999))
def test_residual_of_averaged_denoiser_never_increases(method, alpha, seed, fraction):
    with jax.enable_x64(True):
        rng = np.random.default_rng(seed)
        data, rotation = sample_data(rng), np.linalg.qr(rng.standard_normal((20, 20)))[0]
        parameters = choose_parameters(method, data, Averaged(alpha), fraction)
        certificate = certify(method, data, Averaged(alpha), **parameters)
        assert dict(certificate.hypotheses)["a fixed point exists"] == "assumed"
        denoiser = jax.tree_util.Partial(apply_averaged_rotation, alpha, rotation)
        solution = SOLVERS[method](data, denoiser, lam=1.0, steps=60, **parameters)
        assert np.diff(solution.history["residual"]).max() <= 1e-12


def test_potential_unbounded_below_is_not_certified(rng):
    denoiser = replace_splines(SMALL_DENOISER, [[0.5] * 2, [-0.5] * 2, [-0.1] * 2], np.ones((3, 2)))
    data = sample_data(rng)
    assert denoiser.value(1e4 * rng.standard_normal(SHAPE), 1.0) < 0
    assert "bounded below" in certify("hqs", data, denoiser).reason
    assert certify("hqs", data, denoiser.clip_potential())


def test_estimated_norm_is_not_a_proof():
    data = pj.LeastSquares(pj.operators.Function(lambda x: x[::2], SHAPE), np.ones((2, 5)))
    assert "only an estimate" in certify("fbs", data, SMALL_DENOISER).reason
    hypotheses = dict(certify("fbs", data, SMALL_DENOISER, lipschitz=1.0).hypotheses)
    assert hypotheses["∇f is 1-Lipschitz"] == "assumed"
    assert (
        dict(certify("hqs", data, SMALL_DENOISER).hypotheses)["the data step is exact"] == "assumed"
    )


@pytest.mark.parametrize(
    ("method", "denoiser", "options", "reason"),
    [
        ("hqs", SMALL_DENOISER, {"cg_steps": 2}, "exact data step"),
        ("admm", RidgeRegularizer(2, 2), {}, "only approximates its prox"),
        ("admm", Averaged(0.6), {}, "firmly non-expansive"),
        ("fbs", Averaged(1), {}, "alpha < 1"),
        ("hqs", SMALL_DENOISER.with_bound(2.5), {}, "below 2, not 2.5"),
        ("hqs", pj.denoisers.UpperBound(0.5), {}, "not only a bound"),
        ("gradient-step", pj.denoisers.BM3D(), {}, "has no potential"),
    ],
)
def test_refusal_names_failed_hypothesis(method, denoiser, options, reason, rng):
    assert reason in str(certify(method, sample_data(rng, **options), denoiser))


def test_only_convex_potential_guarantees_global_minimum(rng):
    data = sample_data(rng, cg_steps=1)
    assert "global minimum" in certify("gradient-step", data, RidgeRegularizer(2, 2)).guarantees
    assert (
        "critical point" in certify("gradient-step", data, SMALL_DENOISER).to_dict()["guarantees"]
    )
