from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pnpjax import InputError
from pnpjax.denoisers import LinenDenoiser

pytestmark = pytest.mark.usefixtures("unoptimized")


class Batched(nn.Module):
    widths: Sequence[int]

    @nn.compact
    def __call__(self, x, level, train):
        for width in self.widths:
            x = nn.BatchNorm(use_running_average=not train)(nn.Conv(width, (3, 3))(x))
        return (x - x.mean((1, 2), keepdims=True)) * level[:, None, None, None]


class Unbatched(nn.Module):
    @nn.compact
    def __call__(self, x, sigma=1.0):
        _, _, channels = x.shape
        return sigma * nn.Conv(channels, (3, 3))(x)


class Grayscale(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Conv(1, (3, 3))(x[..., None])[..., 0]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("module", "axes", "arguments"),
    [
        (Batched([4, 1]), (1, 7, 9, 1), (jnp.array([0.5]), False)),
        (Unbatched(), (7, 9, 1), (0.5,)),
        (Grayscale(), (7, 9), ()),
        (nn.Sequential([nn.Conv(1, (3, 3)), nn.tanh]), (1, 7, 9, 1), ()),
    ],
)
def test_layout_and_arguments_are_inferred(rng, module, axes, arguments):
    x = rng.random((7, 9, 2), np.float32)
    variables = jax.jit(lambda: module.init(jax.random.key(0), jnp.zeros(axes), *arguments))()
    apply = jax.jit(lambda v: module.apply(variables, v.reshape(axes), *arguments).reshape(7, 9))
    expected = np.stack([apply(x[..., 0]), apply(x[..., 1])], -1)
    denoiser = LinenDenoiser(module, variables)
    np.testing.assert_allclose(denoiser(x[..., 0], 0.5), expected[..., 0], atol=1e-5)
    np.testing.assert_allclose(denoiser(x, 0.5), expected, atol=1e-5)


def test_gradient_reaches_bare_params():
    params = {"kernel": jnp.full((1, 1, 1, 1), 0.25), "bias": jnp.zeros(1)}
    denoiser = LinenDenoiser(nn.Conv(1, (1, 1)), params, predicts_noise=True)
    value, gradient = jax.value_and_grad(lambda d: d(jnp.ones((2, 3)), 0.1).sum())(denoiser)
    assert value == 4.5
    assert gradient.variables["params"]["kernel"].item() == -6


def test_shape_mismatch_raises():
    params = {"kernel": jnp.ones((1, 1, 1, 2)), "bias": jnp.zeros(2)}
    with pytest.raises(InputError, match=r"output shape \(1, 4, 4, 2\) differs"):
        LinenDenoiser(nn.Conv(2, (1, 1)), params)(jnp.ones((4, 4)), 0.1)
