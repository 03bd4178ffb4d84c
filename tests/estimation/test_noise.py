import json

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from noise_cases import PHOTO, SHAPE, TEXTURE, add_noise, render_text
from PIL import Image, ImageDraw
from scipy import ndimage

import pnpjax as pj
from pnpjax.denoisers.impulses import filter_median
from pnpjax.denoisers.noise_level import estimate_patch_levels
from pnpjax.estimation import NoiseModel, estimate_noise, find_outliers
from pnpjax.estimation.outliers import has_impulse_noise
from pnpjax.estimation.pixel_grid import find_upsampling_factor, has_bayer_pattern
from pnpjax.estimation.whiteness import classify_noise

pytestmark = pytest.mark.usefixtures("unoptimized")

PSF = np.asarray(pj.operators.gaussian_psf(15, 1.5), float)


@settings(derandomize=True, max_examples=10, deadline=None)
@given(st.floats(-12, 12), st.floats(-100, 100))
def test_rescaled_model_describes_rescaled_image(exponent, offset):
    scale, x = 10**exponent, np.array([0.0, 5, 21, 105])
    noise = NoiseModel(4.0, gain=1.0, dark_level=5.0, dark_sigma=3.0).rescale(scale, offset)
    actual = scale * np.asarray(noise.compute_sigma((x - offset) / scale))
    np.testing.assert_allclose(actual, [3, 3, 5, 109**0.5], rtol=1e-4)


def test_model_is_a_pytree_with_a_json_form():
    noise = NoiseModel(np.array([2.0, 2.0]), gain=1.0, clip_high=np.array([9.0, np.inf]))
    weights = jax.jit(NoiseModel.compute_weights)(noise, np.array([0.0, 4.0]))
    np.testing.assert_allclose(weights, [1, 0.5])
    assert json.loads(json.dumps(noise.to_dict(), allow_nan=False))["clip_high"] == [9, None]


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_white_noise_has_only_a_level(rng, scale):
    noise = estimate_noise(scale * add_noise("white", PHOTO, rng))
    assert noise.sigma / scale == pytest.approx(0.05, rel=0.08)
    assert (noise.gain, noise.correlation, noise.outlier_fraction) == (0, 0, 0)
    assert (noise.clip_low, noise.clip_high) == (-np.inf, np.inf)


def test_gain_of_photon_noise(rng):
    noise = estimate_noise(3 * rng.poisson(50 * PHOTO))
    assert noise.gain == pytest.approx(3, rel=0.2)
    assert noise.compute_sigma(np.array(90.0)) == pytest.approx(270**0.5, rel=0.1)


def test_correlation_of_filtered_noise(rng):
    noise = estimate_noise(add_noise("correlated", PHOTO, rng))
    assert noise.correlation == pytest.approx(np.exp(-1 / (4 * 0.8**2)), abs=0.15)
    assert noise.sigma == pytest.approx(0.05, rel=0.3)
    assert noise.white_sigma > 1.3 * noise.sigma


def test_fraction_of_impulses(rng):
    noise = estimate_noise(add_noise("impulse", PHOTO, rng))
    assert noise.outlier_fraction == pytest.approx(0.05, rel=0.3)
    assert noise.sigma < 0.04


def test_clipping_levels(rng):
    noise = estimate_noise(add_noise("white", PHOTO, rng).clip(0.2, 0.7), sigma=0.05)
    assert (noise.clip_low, noise.clip_high, noise.sigma) == (0.2, 0.7, 0.05)


@pytest.mark.parametrize("known_fraction", [0.3, 0.95])
def test_masked_values_are_ignored(rng, known_fraction):
    mask = rng.random(SHAPE) < known_fraction
    y = np.where(mask, add_noise("white", PHOTO, rng), 1e6)
    assert estimate_noise(y, mask=mask).sigma == pytest.approx(0.05, rel=0.25)


@pytest.mark.parametrize("scene", [TEXTURE, render_text()], ids=["texture", "text"])
def test_detail_is_not_taken_for_noise(rng, scene):
    assert estimate_noise(scene + 0.002 * rng.standard_normal(SHAPE)).sigma < 0.006


def test_blurred_image_with_defects(rng):
    y = ndimage.convolve(0.6 * PHOTO, PSF) + 0.003 * rng.standard_normal(SHAPE)
    y += 50 * np.pad(PSF, [(20, 93), (40, 73)])  # a star
    is_hot = np.zeros(SHAPE, bool)
    is_hot[[60, 70, 100], [10, 90, 127]] = True
    y[is_hot] = 1
    noise = estimate_noise(y, psf=PSF)
    assert noise.sigma == pytest.approx(0.003, rel=0.1)
    np.testing.assert_array_equal(find_outliers(y, noise, PSF), is_hot)


def test_median_filter_matches_scipy(rng):
    y = rng.random((9, 7), np.float32)
    np.testing.assert_array_equal(filter_median(y), ndimage.median_filter(y, 3, mode="mirror"))


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("white", "white"), ("speckle", "uneven"), ("impulse", "uneven"), ("partial", "uneven"),
     ("correlated", "correlated")],
)  # fmt: skip
def test_noise_classes(rng, kind, expected):
    assert classify_noise(add_noise(kind, PHOTO, rng)[..., None]) == expected


def test_pixel_grid_is_found_only_where_present(rng):
    stripes = PHOTO + 0.1 * (np.arange(128) % 2)
    for image in (PHOTO, TEXTURE, render_text(), stripes, add_noise("white", PHOTO, rng)):
        assert not has_bayer_pattern(image)
        assert find_upsampling_factor(image[..., None]) == 1
    assert has_bayer_pattern(PHOTO * np.tile([[0.7, 1], [1, 1.3]], (64, 64)))
    assert find_upsampling_factor(add_noise("upsampled", PHOTO, rng)[..., None]) == 2


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.ones(5), {}, "shape"),
        (np.ones((4, 4)), {"mask": np.ones((3, 4))}, "mask has shape"),
        (np.full((4, 4), np.nan), {}, "without any known"),
        (np.ones((4, 4)), {"sigma": -1}, "sigma"),
    ],
)
def test_bad_input_names_its_cause(y, options, message):
    with pytest.raises(pj.InputError, match=message):
        estimate_noise(y, **options)


def test_dots_of_small_print_are_not_impulses(rng):
    page = Image.new("L", SHAPE, 255)
    ImageDraw.Draw(page).text(
        (0, 0), "it is. i.e. 1.2.3; mini finis. it is. i.e.\n" * 12, 0, font_size=7
    )
    assert not has_impulse_noise(np.asarray(page)[..., None] / 255)
    assert has_impulse_noise(np.where(rng.random(SHAPE) < 0.005, 0, PHOTO)[..., None])


def test_numpy_and_compiled_patch_estimators_agree(rng):
    y = np.float32(rng.normal(np.dstack([PHOTO, TEXTURE]), [0.02, 0.1]))
    expected = pj.denoisers.estimate_sigma(y, per_channel=True)
    np.testing.assert_allclose(estimate_patch_levels(y), expected, rtol=1e-4)
