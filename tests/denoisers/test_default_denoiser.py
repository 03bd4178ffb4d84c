import jax
import jax.numpy as jnp
import numpy as np
import pytest
import skimage.data

import pnpjax as pj
from pnpjax.denoisers.bands import predict_noise_by_component

SIGMA = 25 / 255
GRAY = (skimage.data.camera()[80:154:2, 180:282:2] / 255).astype(np.float32)  # 37×51
COLOR = (skimage.data.astronaut()[60:134:2, 170:272:2] / 255).astype(np.float32)
BANDS = COLOR @ np.random.default_rng(0).dirichlet([0.5] * 3, 6).T.astype(np.float32)


@pytest.fixture(scope="module")
def denoiser():
    return pj.load_denoiser("default")


def make_random_model(rng, widths, depths, colour=False):
    shapes = jax.eval_shape(lambda: pj.denoisers.UNet(widths, depths, colour=colour))
    return jax.tree.map(lambda leaf: 0.2 * rng.standard_normal(leaf.shape, np.float32), shapes)


def add_noise(image, sigma=SIGMA):
    return (image + sigma * np.random.default_rng(0).standard_normal(image.shape)).astype("float32")


def test_batched_matches_inference_on_mixed_gray_and_color(rng):
    denoiser = make_random_model(rng, [4, 6], [1, 1], colour=True)
    x, sigma = rng.random((2, 8, 12, 3), np.float32), np.array([0.05, 0.2], np.float32)
    x[0] = x[0, ..., :1]
    actual = jax.jit(type(denoiser).batched)(denoiser, x, sigma, np.array([True, False]))
    tolerance = 1e-4 if jax.default_backend() == "cpu" else 0.03  # bfloat16
    expected_gray = np.dstack([denoiser(x[0, ..., 0], sigma[0])] * 3)
    np.testing.assert_allclose(actual, [expected_gray, denoiser(x[1], sigma[1])], atol=tolerance)


@pytest.mark.quick
@pytest.mark.parametrize(("level", "gain"), [(2, 0.5), (25, 4), (75, 9), (150, 11)])
def test_gain_at_each_noise_level(denoiser, level, gain):
    y = add_noise(GRAY, level / 255)
    assert pj.metrics.isnr(denoiser(y, level / 255), GRAY, y) > gain


@pytest.mark.parametrize("level", [1e-2, 1e-3, 1e-5])
def test_low_noise_is_not_amplified(denoiser, level):
    y = add_noise(GRAY, level)
    assert pj.metrics.isnr(denoiser(y, level), GRAY, y) > -0.05


@pytest.mark.parametrize(("image", "margin"), [(COLOR, 1.5), (BANDS, 3)])
def test_joint_channels_beat_per_channel(denoiser, image, margin):
    y = add_noise(image)
    per_channel = np.stack([denoiser(plane, SIGMA) for plane in np.moveaxis(y, 2, 0)], 2)
    assert pj.metrics.psnr(denoiser(y, SIGMA), image) > pj.metrics.psnr(per_channel, image) + margin


@pytest.mark.parametrize("image", [GRAY, COLOR, BANDS])
def test_affine_equivariance(denoiser, image):
    y = add_noise(image)
    expected = denoiser(y, SIGMA)
    for scale, offset in [(1e-25, 0), (255, -100), (1e25, 3)]:
        result = denoiser(scale * (y + offset), scale * SIGMA) / scale - offset
        np.testing.assert_allclose(result, expected, atol=2e-4)
    np.testing.assert_array_equal(denoiser(y, 0.0), y)


def test_receptive_field_is_finite(denoiser):
    y = add_noise(np.tile(GRAY, (1, 5)))
    with_spot = y.copy()
    with_spot[:4, :4] = 100
    np.testing.assert_allclose(
        denoiser(with_spot, SIGMA)[:, 150:], denoiser(y, SIGMA)[:, 150:], atol=1e-5
    )


def test_single_pixel_image(denoiser):
    result = denoiser(np.full((1, 1, 2), 7, np.uint8), 1.0)
    np.testing.assert_allclose(result, np.full((1, 1, 2), 7), atol=0.2)


def test_gradients_match_finite_differences(rng, x64):
    denoiser = make_random_model(rng, [4, 6], [1, 1])
    x, probe, direction = rng.standard_normal((3, 6, 7, 4))
    evaluate = jax.jit(jax.value_and_grad(lambda x, s: jnp.vdot(probe, denoiser(x, s)), (0, 1)))
    value, (dx, dsigma) = evaluate(x, 0.5)
    assert value.dtype == np.float64
    for slope, step_x, step_sigma in [(np.vdot(dx, direction), 1e-6, 0), (dsigma, 0, 1e-6)]:
        upper, lower = (
            evaluate(x + k * step_x * direction, 0.5 + k * step_sigma)[0] for k in (1, -1)
        )
        np.testing.assert_allclose(slope, (upper - lower) / 2e-6, rtol=1e-5)
    for image, sigma in [(x, 0.0), (0 * x, 0.0), (0 * x, 0.5)]:
        assert all(np.isfinite(g).all() for g in evaluate(image, sigma)[1])


def test_component_rotation_matches_svd(rng):
    unit = jnp.asarray(rng.standard_normal((1, 4, 5, 3)) @ rng.standard_normal((3, 3)))
    left, values, right = np.linalg.svd(unit.reshape(20, 3), full_matrices=False)
    expected = ((left * values) ** 3 @ right).reshape(unit.shape)
    result = jax.jit(lambda unit: predict_noise_by_component(lambda x: x**3, unit))(unit)
    np.testing.assert_allclose(result, expected, rtol=1e-3, atol=1e-3)


def test_without_colour_preserves_gray_output(rng):
    model = make_random_model(rng, [4], [0], colour=True)
    gray = model.without_colour()
    np.testing.assert_array_equal(gray(GRAY, SIGMA), model(GRAY, SIGMA))
    assert not np.allclose(gray(COLOR, SIGMA), model(COLOR, SIGMA), atol=1e-3)


def test_noise_level_map_matches_scalar_in_each_region(denoiser, rng):
    truth = np.tile(GRAY, (1, 5))
    sigma = np.where(np.arange(255) < 128, 0.03, 0.15) * np.ones((37, 1))
    y = truth + sigma * rng.standard_normal(truth.shape)
    x = denoiser(y, sigma)
    np.testing.assert_allclose(x[:, :48], denoiser(y, 0.03)[:, :48], atol=1e-3)
    np.testing.assert_allclose(x[:, -48:], denoiser(y, 0.15)[:, -48:], atol=1e-3)
    assert pj.metrics.psnr(x, truth) > pj.metrics.psnr(denoiser(y, 0.108), truth) + 1
    with pytest.raises(pj.InputError, match="sigma must be a number or a map"):
        denoiser(GRAY, np.ones(51))


@pytest.mark.slow
@pytest.mark.regression
@pytest.mark.parametrize(
    ("directory", "level", "psnr"),
    [("set12", 15, 32.83), ("set12", 25, 30.495), ("set12", 50, 27.40), ("set3c", 25, 30.84)],
)
def test_psnr_matches_model_card(denoiser, data_dir, directory, level, psnr):
    images = [pj.read(path) / 255 for path in sorted((data_dir / "images" / directory).iterdir())]
    results = [np.clip(denoiser(add_noise(x, level / 255), level / 255), 0, 1) for x in images]
    errors = [np.mean((result - x) ** 2) for result, x in zip(results, images, strict=True)]
    assert np.mean(-10 * np.log10(errors)) == pytest.approx(psnr, abs=0.006)
