"""The origin of k-space, and coil sensitivities."""

import numpy as np
import pytest
from skimage import data

import pnpjax as pj
from pnpjax.estimation.kspace import estimate_origin

ROWS, COLUMNS = np.mgrid[-32:32, -32:32]
RADIUS = np.hypot(ROWS, COLUMNS)
IMAGES = {
    "ring": (RADIUS > 22) & (RADIUS < 30),
    "dark disc on white": RADIUS > 20,
    "photograph": data.camera()[100:164, 200:264],
}


def transform(image):
    return np.fft.fft2(np.atleast_3d(image), axes=(0, 1))


@pytest.mark.parametrize("name", IMAGES)
def test_origin(name):
    assert estimate_origin(transform(IMAGES[name])) == "corner"
    assert estimate_origin(transform(np.fft.ifftshift(IMAGES[name]))) == "centre"


@pytest.mark.parametrize(
    "image", [np.hypot(abs(ROWS) - 15, abs(COLUMNS) - 15) < 10, (RADIUS < 25) & (COLUMNS >= 0)]
)
def test_ambiguous_origin_raises(image):
    with pytest.raises(pj.InputError, match="pass origin"):
        pj.reconstruct("mri", np.fft.fftshift(transform(image)[..., 0]))


def test_sensitivities_match_simulated_coils():
    directions = np.exp(2j * np.pi * np.arange(4) / 4)
    maps = 1 / ((ROWS + 1j * COLUMNS)[..., None] - 50 * directions)
    maps /= np.linalg.norm(maps, axis=2, keepdims=True)
    image = IMAGES["photograph"] * (RADIUS < 28)
    estimate = pj.estimation.estimate_sensitivities(transform(maps * image[..., None]))
    assert abs(np.vecdot(estimate, maps))[RADIUS < 26].min() > 0.995


def test_sensitivities_need_calibration_region():
    with pytest.raises(pj.InputError, match="fully sampled center"):
        pj.estimation.estimate_sensitivities(np.ones((64, 64, 2)) * (ROWS % 2 == 0)[..., None])
