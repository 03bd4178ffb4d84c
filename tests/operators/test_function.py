"""`Function` accepts linear maps only, and needs to know whether its input is complex."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pnpjax as pj
from pnpjax.operators import Function

pytestmark = pytest.mark.usefixtures("unoptimized")

NONLINEAR = {
    "intensity": lambda x: abs(jnp.fft.fft(x)) ** 2,
    "rectifier": lambda x: jnp.maximum(x, 0),
    "small offset": lambda x: x + 1e-5,
    "distant saturation": lambda x: jnp.clip(x, -255, 255),
    "logarithm": jnp.log,
    "median": lambda x: jnp.median(x.reshape(3, 3), axis=0),
}


@pytest.mark.parametrize("name", NONLINEAR)
def test_nonlinear_function_is_rejected(name):
    with pytest.raises(pj.InputError, match="not linear"):
        Function(NONLINEAR[name], (9,))


def test_linearity_check_with_traced_parameters():
    def apply_operator(gain, power):
        return Function(lambda x: gain * x**power, (3,))(jnp.ones(3)).sum()

    assert jax.jit(jax.grad(apply_operator), static_argnums=1)(2.0, 1) == 3
    with pytest.raises(pj.InputError, match="not linear"):
        jax.jit(apply_operator, static_argnums=1)(2.0, 2)


def test_linear_callback_is_accepted():
    def reverse(x):
        return jax.pure_callback(lambda x: np.asarray(x)[::-1], x, x)

    assert Function(reverse, (2,), adjoint=reverse).adjoint(jnp.arange(2.0)).tolist() == [1, 0]


@pytest.mark.parametrize(
    "build",
    [
        lambda z: Function(jnp.fft.fft, (4,)),
        lambda z: Function(jnp.fft.fft, (4,), complex_input=False)(z),
        lambda z: Function(jnp.fft.fft, (4,), adjoint=jnp.fft.ifft, complex_input=False)(z),
        lambda z: Function(jnp.cumsum, (4,))(z),
        lambda z: pj.LeastSquares(Function(jnp.cumsum, (4,)), z),
    ],
)
def test_complex_operator_declared_real_is_rejected(build):
    with pytest.raises(pj.InputError, match="complex_input=True"):
        build(np.arange(4) * 1j)


def test_sampling_adjoint_preserves_imaginary_part():
    back = pj.operators.Downsample((2, 2), 2).adjoint(np.array([[1 + 2j]]))
    assert back.tolist() == [[1 + 2j, 0], [0, 0]]
