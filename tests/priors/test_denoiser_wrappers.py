import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pnpjax as pj
from pnpjax import priors

pytestmark = pytest.mark.usefixtures("unoptimized")


def test_slicewise_averages_three_orientations(rng):
    x, sigma = rng.random((3, 4, 5, 2)), rng.random((3, 4, 5))
    denoiser = priors.Slicewise(lambda image, sigma: image.mean((0, 1)) + sigma * image)
    means = [x.mean(axes, keepdims=True) for axes in ((1, 2), (0, 2), (0, 1))]
    expected = sum(means) / 3 + sigma[..., None] * x
    np.testing.assert_allclose(jax.jit(denoiser)(x, sigma), expected, rtol=1e-5)


def test_complex_parts_scales_sigma_with_range(rng):
    z = rng.uniform(-4, 4, (3, 4)) + 1j * rng.uniform(-4, 4, (3, 4))
    denoiser = priors.ComplexParts(lambda x, sigma: jnp.clip(x, 0, 1) + sigma, peak=4.0)
    np.testing.assert_allclose(jax.jit(denoiser)(z, 0.3), z + 0.3 + 0.3j, atol=1e-5)


def test_denoiser_that_drops_imaginary_part_is_rejected():
    with pytest.raises(pj.InputError, match="ComplexParts"):
        priors.PlugAndPlay(lambda x, sigma: x.real).prox(jnp.ones(2) * 1j, 1.0)


def test_cycled_transforms_noise_map_with_image(rng):
    x, t = jnp.float32(rng.random((2, 5, 5)))
    actual, _ = jax.jit(priors.Cycled(lambda x, sigma: x * sigma).warm_prox)(x, t, jnp.array(5))
    np.testing.assert_allclose(actual, x * np.sqrt(t), rtol=1e-5)
