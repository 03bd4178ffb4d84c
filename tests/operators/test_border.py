import jax
import numpy as np
import pytest
from references import assert_gradient_matches, build_dense_matrix
from scipy import signal

import pnpjax as pj

pytestmark = pytest.mark.usefixtures("unoptimized", "x64")

PSF = np.random.default_rng(1).random((3, 5)) / 7
SHAPE = 30, 36
# The border is one strip per axis, two strips along the rows, or two along each axis.
EXTENTS = [(30, 36), (25, 30), (9, 33), (10, 12)]


@jax.jit
def solve_data_step(y, v, t, extent):
    operator = pj.operators.Blur(PSF, SHAPE, "unknown", extent=extent)
    return pj.LeastSquares(operator, y).prox(v, t)


def simulate_padded(rng, extent):
    operator = pj.operators.Blur(PSF, SHAPE, "unknown", extent=np.array(extent))
    return operator, operator(rng.random(operator.input_shape)), rng.random(operator.input_shape)


def test_extent_keeps_leading_corner(rng):
    operator, _, x = simulate_padded(rng, (10, 12))
    expected = np.zeros(SHAPE)
    expected[:10, :12] = signal.convolve2d(x[:12, :16], PSF, "valid")
    np.testing.assert_allclose(operator(x), expected, atol=1e-12)
    with pytest.raises(pj.InputError, match="extent needs"):
        pj.operators.Blur(PSF, SHAPE, extent=np.array([4, 4]))


@pytest.mark.parametrize("extent", EXTENTS)
def test_data_step_with_extent_matches_dense_solve(extent, rng):
    operator, y, v = simulate_padded(rng, extent)
    matrix = build_dense_matrix(operator)
    gram = matrix @ matrix.T + 0.01 * np.eye(y.size)
    expected = v.ravel() + matrix.T @ np.linalg.solve(gram, (y - operator(v)).ravel())
    x = solve_data_step(y, v, 100.0, np.array(extent))
    np.testing.assert_allclose(x.ravel(), expected, atol=1e-7)


def test_truncated_data_step_with_extent_is_differentiable(rng):
    operator, y, v = simulate_padded(rng, (9, 33))

    def compute_loss(arguments):
        data = pj.LeastSquares(operator, arguments["y"], cg_steps=2)
        return (operator.crop(data.warm_prox(v, arguments["t"], v)[0]) ** 2).sum()

    assert_gradient_matches(compute_loss, {"y": y, "t": 30.0}, rng, h=1e-5)
