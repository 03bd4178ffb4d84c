import io
import json

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, signal
from skimage import data

import pnpjax as pj
from pnpjax.deconvolution import estimate

pytestmark = pytest.mark.usefixtures("unoptimized")

PSF = np.outer(signal.windows.gaussian(11, 1.8), signal.windows.gaussian(11, 1.4))
PSF /= PSF.sum()
SHARP = data.astronaut()[:300:2, 100:400:2] / 255
TRUTH = SHARP[5:-5, 5:-5, 1]
BLURRED = signal.convolve2d(SHARP[..., 1], PSF, "valid")


def run_tikhonov(y, psf, lam=None):
    return pj.deblur_with_report(y, psf, method="tikhonov", lam=lam)


def run_self_regularized(y, psf):
    return pj.deblur_with_report(y, psf, method="self-regularized")


def compute_psnr(x, truth=TRUTH):
    return -10 * np.log10(np.mean((x - truth) ** 2))


def simulate_measurement(kind, rng):
    noise = rng.normal(size=BLURRED.shape)
    if kind == "correlated":
        noise = ndimage.gaussian_filter(noise, 0.6)
    y = BLURRED + 0.01 * noise / noise.std()
    if kind != "jpeg":
        return y
    Image.fromarray(np.uint8(255 * y.clip(0, 1) + 0.5)).save(file := io.BytesIO(), "jpeg")
    return np.asarray(Image.open(file)) / 255


@pytest.mark.parametrize(
    "kind", [pytest.param("white", marks=pytest.mark.quick), "correlated", "jpeg"]
)
def test_tikhonov_lam_is_near_optimal(kind, rng):
    y = simulate_measurement(kind, rng)
    x, report = run_tikhonov(y, PSF)
    best = max(compute_psnr(run_tikhonov(y, PSF, lam)[0]) for lam in np.geomspace(1e-4, 1, 13))
    assert compute_psnr(x) > best - 0.2 > compute_psnr(y) + 1
    border = np.pad(np.zeros(np.subtract(y.shape, 16), bool), 8, constant_values=True)
    assert compute_psnr(x[border], TRUTH[border]) > compute_psnr(y[border], TRUTH[border])
    assert json.loads(json.dumps(report))["sigma"] == pytest.approx(np.std(y - BLURRED), rel=0.3)


@pytest.mark.parametrize("kind", ["white", "correlated"])
def test_estimate_measures_noise(kind, rng):
    y = simulate_measurement(kind, rng)
    noise, spectrum = y - BLURRED, estimate(y, PSF)
    assert spectrum.sigma == pytest.approx(0.01, rel=0.07)
    correlation = np.mean(noise[1:] * noise[:-1]) / noise.var()
    assert spectrum.correlation == pytest.approx(correlation, abs=0.07)


def test_estimate_ignores_spectral_leakage(rng):
    streak = np.eye(21) / 21
    y = signal.convolve2d(SHARP[..., 1], streak, "valid")
    spectrum = estimate(y + 0.002 * rng.normal(size=y.shape), streak)
    assert spectrum.white_sigma == pytest.approx(0.002, rel=0.2)


def test_slope_identifies_point_sources(rng):
    stars = signal.convolve2d(20.0 * (rng.random(SHARP.shape[:2]) < 0.005), PSF, "valid")
    assert estimate(stars + 0.01 * rng.normal(size=stars.shape), PSF).slope < 0.7
    assert estimate(simulate_measurement("white", rng), PSF).slope > 2


@pytest.mark.filterwarnings("ignore:the residual")  # the periodic model does not fit
@pytest.mark.parametrize("method", [run_tikhonov, run_self_regularized])
@pytest.mark.parametrize("scale", [1e-4, 65535])
def test_output_is_scale_equivariant(method, scale, rng):
    y = simulate_measurement("white", rng)
    np.testing.assert_allclose(method(scale * y, PSF)[0] / scale, method(y, PSF)[0], atol=5e-4)


@pytest.mark.filterwarnings("ignore:the residual")  # the periodic model does not fit
@pytest.mark.parametrize("method", [run_tikhonov, run_self_regularized])
def test_duplicate_channels_match_gray(method, rng):
    y = simulate_measurement("white", rng)
    (gray, report), (color, color_report) = method(y, PSF), method(np.dstack([y] * 3), PSF)
    assert color_report["lam"] == pytest.approx(report["lam"], rel=1e-2)
    np.testing.assert_allclose(color, np.dstack([gray] * 3), atol=2e-3)


@pytest.mark.parametrize("level", [0.0, 0.7])
def test_constant_image_is_unchanged(level):
    x, report = run_tikhonov(np.full(BLURRED.shape, level), PSF)
    np.testing.assert_allclose(x, level, atol=1e-5)
    json.dumps(report, allow_nan=False)
