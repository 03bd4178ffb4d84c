import jax.numpy as jnp
import numpy as np
import pytest
from scipy import signal
from skimage import data

import pnpjax as pj
from pnpjax.estimation import refine_psf

PHOTO = (data.camera() / 255).reshape(256, 2, 256, 2).mean((1, 3))


def build_gaussian(width):
    return pj.operators.gaussian_psf(21, width)


def build_streak(length):
    return jnp.clip((length + 1) / 2 - abs(jnp.arange(-10, 11)), 0, 1)[None] / length


def blur_photo(psf, rng):
    y = signal.fftconvolve(PHOTO, np.asarray(psf), "same")[10:-10, 10:-10]
    return y + 0.01 * rng.standard_normal(y.shape)


@pytest.mark.slow
@pytest.mark.parametrize("factor", [0.65, 1.35])
@pytest.mark.parametrize(
    ("build_psf", "expected", "tolerance"), [(build_gaussian, 2.0, 0.1), (build_streak, 13.0, 1.0)]
)
def test_parameter_is_recovered(build_psf, expected, tolerance, factor, rng):
    refined = refine_psf(blur_photo(build_psf(expected), rng), build_psf, factor * expected)
    assert refined.params == pytest.approx(expected, abs=tolerance)


@pytest.mark.slow
def test_refined_array_deblurs_above_input(rng):
    y, truth = blur_photo(build_streak(13.0), rng), PHOTO[10:-10, 10:-10]
    x, report = pj.deblur_with_report(y, build_streak(17.5), refine_psf=True)
    assert 17.5 * report["psf"]["warp"][1][1] == pytest.approx(13, abs=1)
    assert pj.metrics.psnr(x, truth) > pj.metrics.psnr(y, truth) + 2


def test_constant_image_leaves_psf_unchanged(rng):
    psf = rng.random((3, 4))
    refined = refine_psf(np.ones((32, 32)), psf).psf
    center = len(refined) // 2
    window = refined[center - 1 : center + 2, center - 2 : center + 2]
    np.testing.assert_allclose(window, psf / psf.sum(), atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "arguments", "message"),
    [
        ((16, 64), (np.ones((3, 3)),), "H, W ≥ 32"),
        ((32, 32), (build_gaussian,), "pass params"),
        ((32, 32), (np.zeros((3, 3)),), "positive sum"),
        ((32, 32), (np.ones((3, 40)),), "fit in"),
    ],
)
def test_invalid_input_error_names_cause(shape, arguments, message):
    with pytest.raises(pj.InputError, match=message):
        refine_psf(np.ones(shape), *arguments)
