import re

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pnpjax as pj
from pnpjax.linalg.correlation import conv_general_dilated, correlate


@pytest.mark.parametrize(
    "options",
    [{}, {"strides": 2, "kernel_dilation": 2}, {"padding": "VALID", "feature_group_count": 2}],
)
def test_derivatives_match_lax_convolution(options, rng):
    x = rng.standard_normal((2, 7, 8, 4)).astype("f4")
    stock = nn.Conv(6, (3, 2), **options)
    variables = stock.init(jax.random.key(0), x)

    def compute_derivatives(layer):
        def compute_loss(variables, x):
            return jnp.sum(jnp.sin(layer.apply(variables, x)))

        return jax.grad(compute_loss, (0, 1))(variables, x), jax.jvp(
            compute_loss, (variables, x), (variables, x)
        )

    custom = stock.clone(conv_general_dilated=conv_general_dilated)
    expected, actual = (
        jax.jit(compute_derivatives, static_argnums=0)(layer) for layer in (stock, custom)
    )
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-4), actual, expected
    )


@pytest.mark.quick
def test_linen_gradient_uses_fast_layout():
    module = nn.Sequential([nn.Conv(4, (3, 3)), nn.tanh, nn.Conv(1, (3, 3))])
    variables = module.init(jax.random.key(0), jnp.ones((1, 8, 8, 1)))
    data = pj.LeastSquares(pj.operators.Identity((8, 8)), jnp.eye(8))

    def compute_loss(variables):
        denoiser = pj.denoisers.LinenDenoiser(module, variables)
        return pj.admm(data, denoiser, lam=1.0, rho=1.0, steps=3).x.std()

    program = jax.jit(jax.grad(compute_loss)).lower(variables).as_text()
    layouts = set(re.findall(r"dim_numbers = (.*?), window", program))
    assert layouts == {"[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]"}
    assert module.layers[0].conv_general_dilated is None


def test_precision_follows_jax_setting():
    def lower_program():
        x, kernel = np.ones((1, 4, 4, 2), "f4"), np.ones((3, 3, 2, 2), "f4")
        return jax.jit(correlate).lower(x, kernel).as_text()

    assert "HIGHEST" in lower_program()
    with jax.default_matmul_precision("tensorfloat32"):
        assert "HIGH>" in lower_program()
