"""The contract of `sigma` and of input shapes that all denoisers share."""

import jax
import numpy as np
import pytest
from skimage import data

import pnpjax as pj
from pnpjax.denoisers import shrinkage

pytestmark = pytest.mark.usefixtures("unoptimized")

SIGMA = 25 / 255
CLEAN = np.float32(data.camera()[100:137, 200:251] / 255)
SHRINKAGE = {"tv": shrinkage.denoise_tv, "wavelet": shrinkage.denoise_wavelet}


@pytest.mark.parametrize("name", [*SHRINKAGE, *pj.io.DENOISERS])
@pytest.mark.slow
def test_denoiser_improves_odd_sized_image(name, request, rng):
    is_published = any(family in name for family in ("ffdnet", "cnn", "realsn"))
    if is_published:
        request.getfixturevalue("data_dir")
    denoiser = SHRINKAGE.get(name) or pj.load_denoiser(name)
    clean = np.dstack([CLEAN] * 3) if name == "ffdnet-colour" else CLEAN
    y = np.float32(clean + SIGMA * rng.standard_normal(clean.shape))
    assert pj.metrics.isnr(denoiser(y, SIGMA), clean, y) > 3
    gradients = jax.eval_shape(
        jax.grad(lambda y, sigma: denoiser(y, sigma).sum(), (0, 1)), y, SIGMA
    )
    assert [gradient.shape for gradient in gradients] == [y.shape, ()]
    if not is_published and name != "blind":  # which ignores sigma
        np.testing.assert_allclose(denoiser(y, 0.0), y, atol=1e-5)
