"""Scenes and kinds of noise that the tests of the noise model and of `denoise` share."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import data

SHAPE = 128, 128  # that of the estimator's sample, so the networks compile once
PHOTO = data.coins()[50:178, 50:178] / 255
COLOR_PHOTO = data.coffee()[100:228, 200:328] / 255
TEXTURE = data.grass()[:128, 300:428] / 255


def render_text():
    page = Image.new("L", SHAPE, 255)
    for row in range(10):
        ImageDraw.Draw(page).text((0, 12 * row), "Pack my box with five dozen jugs."[row:], fill=0)
    return np.asarray(page) / 255


def compute_psnr(x, truth):
    return -10 * np.log10(np.mean((np.asarray(x, float) - truth) ** 2) + 1e-20)


def add_noise(kind, truth, rng):
    normal, uniform = rng.standard_normal(SHAPE), rng.random(SHAPE)
    smooth = ndimage.gaussian_filter(normal, 0.8)
    return {
        "white": truth + 0.05 * normal,
        "speckle": truth * rng.gamma(4, 0.25, SHAPE),
        "poisson": rng.poisson(5 * truth) / 5,
        "correlated": truth + 0.05 * smooth / smooth.std(),
        "upsampled": truth + 0.06 * normal.repeat(2, 0).repeat(2, 1)[1:129, :128],
        "impulse": np.select([uniform < 0.025, uniform > 0.975], [0, 1], truth + 0.01 * normal),
        "partial": truth + 0.08 * normal * (np.arange(128) < 80),
    }[kind]
