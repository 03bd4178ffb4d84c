"""Default jobs on measurements with outliers, clipping and a high dynamic range."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import data, restoration

import pnpjax as pj
from pnpjax.restoration import restore
from pnpjax.restoration.defects import find_defects

PHOTO = data.coffee()[100:228, 200:328, 1] / 255
PSF = np.asarray(pj.operators.gaussian_psf(15, 1.5), float)


def compute_psnr(x, truth):
    return -10 * np.log10(np.mean((x - truth) ** 2))


def test_find_defects_marks_outliers_lines_and_clipping(rng):
    y = np.minimum(rng.normal(ndimage.convolve(1.3 * PHOTO, PSF), 0.003), 1)[..., None]
    expected = np.zeros(y.shape, bool)
    y[:, 60], y[100, 9], expected[:, 60], expected[100, 9] = 0, 1, True, True
    defects = find_defects(y, pj.estimation.NoiseModel(0.003, clip_high=1.0), PSF)
    assert (defects.weights[expected] == 0).all() and np.sum(defects.weights[~expected] == 0) < 10
    np.testing.assert_array_equal(defects.clipping, (y == 1) & (defects.weights > 0))


@pytest.mark.slow
@pytest.mark.parametrize("defect", ["hot pixels", "dead column", "clipped lamps", "overexposure"])
def test_deblur_tolerates_outliers_and_clipping(defect, rng):
    scene = PHOTO * {"clipped lamps": 0.6, "overexposure": 1.6}.get(defect, 0.9)
    if defect == "clipped lamps":
        scene[30:33, 30:33] = scene[90:92, 70:72] = 20
    y = np.minimum(rng.normal(ndimage.convolve(scene, PSF), 0.003), 1)
    if defect == "hot pixels":
        y[tuple(rng.integers(0, 128, (2, 8)))] = 1
    if defect == "dead column":
        y[:, 60] = 0
    wiener = restoration.wiener(np.pad(y, 24, "symmetric"), PSF, 0.02, clip=False)[24:-24, 24:-24]
    baseline, actual = (
        compute_psnr(np.minimum(x, 1), np.minimum(scene, 1)) for x in (wiener, pj.deblur(y, PSF))
    )
    assert actual >= baseline + 1


@pytest.mark.slow
@pytest.mark.parametrize("bright_flux", [1e3, 3e6])
def test_deblur_preserves_flux_of_faint_stars(bright_flux, rng):
    sky = np.full((128, 128), 100.0)
    sky[12, 12::20] += bright_flux
    sky[32::20, 12::20] += 1000
    x = pj.deblur(rng.poisson(ndimage.convolve(sky, PSF)), PSF)
    fluxes = 81 * ndimage.uniform_filter(x - 100, 9)[52::20, 12::20]
    assert fluxes.mean() == pytest.approx(1000, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["inpaint", "super-resolution"])
def test_reconstruct_rejects_salt_and_pepper(kind, rng):
    y = PHOTO.reshape(64, 2, 64, 2).mean((1, 3)) if kind == "super-resolution" else PHOTO.copy()
    y = rng.normal(y, 0.03)
    if kind == "inpaint":
        y[40:46, 40:80] = np.nan
    options = {"psf": "box"} if kind == "super-resolution" else {}
    corrupted = np.where(rng.random(y.shape) < 0.01, rng.integers(0, 2, y.shape), y)
    clean, actual = (
        compute_psnr(pj.reconstruct(kind, a, **options), PHOTO) for a in (y, corrupted)
    )
    assert actual > clean - 1


def test_tikhonov_rejects_hot_pixels(rng):
    y = rng.normal(ndimage.convolve(0.6 * PHOTO, PSF), 0.003)
    corrupted = y.copy()
    corrupted[tuple(rng.integers(0, 128, (2, 8)))] = 1
    clean, actual = (
        compute_psnr(pj.deblur(a, PSF, method="tikhonov"), 0.6 * PHOTO) for a in (y, corrupted)
    )
    assert actual > clean - 0.2


@pytest.mark.slow
def test_super_resolution_with_faint_photon_noise_matches_exact_data(rng):
    """Variance weights at a tiny `rho` are the hardest case for the iterative data step."""
    y = PHOTO.reshape(64, 2, 64, 2).mean((1, 3))
    ((problem, solve),) = pj.prepare_reconstruct("super-resolution", y, psf="box", sigma=0).solves
    weights = np.float32(rng.uniform(0.3, 3, problem.y.shape))
    expected, actual = (restore(problem.replace(weights=w), solve)[0] for w in (None, weights))
    assert compute_psnr(actual, expected) > 45
