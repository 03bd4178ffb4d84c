"""The denoisers that have a potential: constrained, ridge and gradient-step."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, ndimage
from skimage import data

import pnpjax as pj
from pnpjax.denoisers import ConstrainedDenoiser, GradientStepDenoiser, RidgeRegularizer
from pnpjax.denoisers.ridge_functions import Splines

pytestmark = pytest.mark.usefixtures("unoptimized")


def make_ridge(slopes):
    model = RidgeRegularizer(filters=2, side=3)
    return eqx.tree_at(lambda m: m.slopes, model, jnp.tile(jnp.array(slopes)[:, None], 2))


def test_ridge_value_matches_scipy(rng, x64):
    model, x, sigma = make_ridge([4.0, -0.5, 0.1]), rng.standard_normal((5, 6)), 0.7
    widths = np.float64(model.widths[:, 0]) * sigma
    knots, values = np.r_[0, np.cumsum(widths)], np.r_[0, np.cumsum([4, -0.5, 0.1] * widths)]
    grid = np.linspace(0, 10, 100_001)
    potential = integrate.cumulative_trapezoid(np.interp(grid, knots, values), grid, initial=0)
    responses = [ndimage.correlate(x, f - f.mean(), mode="wrap") for f in np.float64(model.filters)]
    expected = np.interp(np.abs(responses), grid, potential).sum()
    assert float(model.value(x, sigma)) == pytest.approx(expected, rel=1e-6)


def test_ridge_denoiser_is_prox_of_its_value(rng):
    model, y = make_ridge([4.0, -0.3, 0.1]), np.float32(rng.standard_normal((5, 6, 2)))
    x = model(y, 0.7)
    assert np.abs(x - y).max() > 0.1
    np.testing.assert_allclose(jax.grad(model.value)(x, 0.7), y - x, atol=1e-4)


@pytest.mark.parametrize("shape", [(5, 6), (2, 7, 3)])
def test_constrained_residual_is_gradient_of_its_value(shape, rng):
    model, x = ConstrainedDenoiser(filters=2, side=4), np.float32(rng.standard_normal(shape))
    np.testing.assert_allclose(jax.grad(model.value)(x, 0.5), x - model(x, 0.5), atol=1e-5)


def test_gradient_step_residual_matches_finite_differences(rng, x64):
    model = GradientStepDenoiser([4], [0])
    model = jax.tree.map(lambda leaf: rng.standard_normal(leaf.shape) / 3, model)
    x, direction = rng.standard_normal((2, 4, 6, 2))
    slope = (model.value(x + 1e-6 * direction, 0.5) - model.value(x - 1e-6 * direction, 0.5)) / 2e-6
    assert abs(slope) > 1e-3
    assert float(np.sum((x - model(x, 0.5)) * direction)) == pytest.approx(float(slope), rel=1e-5)


def test_curvature_bounds_contain_dense_hessian(rng):
    model = make_ridge([4.0, -1.0, 0.0])
    bounds, compute_hessian = model.compute_bounds(), jax.jit(jax.hessian(model.value))
    hessians = [compute_hessian(s * rng.standard_normal((5, 6)), 1.0) for s in (1e-3, 0.7, 1.0)]
    eigenvalues = np.linalg.eigvalsh(np.reshape(hessians, (3, 30, 30)))
    assert bounds.min_curvature <= eigenvalues.min() < 0.2 * bounds.min_curvature
    assert 0.8 * bounds.max_curvature < eigenvalues.max() <= bounds.max_curvature


def test_clipped_splines_are_non_negative_and_no_steeper(rng):
    splines = Splines(*np.float32(rng.standard_normal((2, 5, 1000))))
    slopes = np.float64(splines.clip_below().slopes)
    assert np.cumsum(slopes * np.abs(splines.widths), 0).min() >= 0
    assert np.all(np.abs(slopes) <= np.abs(splines.slopes))


def test_packaged_constrained_potential_is_non_negative():
    bounds = pj.load_denoiser("constrained").compute_bounds()
    assert bounds.is_nonnegative and max(bounds.max_curvature, -bounds.min_curvature) < 1


@pytest.mark.parametrize(
    ("name", "min_curvature"), [("convex-ridge", 0), ("weakly-convex-ridge", -1)]
)
def test_packaged_ridge_has_its_named_curvature(name, min_curvature):
    bounds = pj.load_denoiser(name).compute_bounds()
    assert bounds.is_nonnegative and bounds.min_curvature >= min_curvature


@pytest.mark.parametrize("name", ["convex-ridge", "weakly-convex-ridge", "gradient-step"])
def test_packaged_prior_beats_best_tv(name, rng):
    truth = np.float32(data.astronaut()[60:156, 180:276, 1] / 255)
    y = np.float32(rng.normal(truth, 0.1))
    tv = max(pj.metrics.psnr(pj.prox.tv(y, weight), truth) for weight in (0.05, 0.07, 0.1))
    assert pj.metrics.psnr(pj.load_denoiser(name)(y, 0.1), truth) > tv + 0.2
