import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

import pnpjax as pj
from pnpjax.restoration.censored import CensoredLeastSquares


@settings(derandomize=True, deadline=None, max_examples=8, database=None)
@given(st.integers(0, 2**16))
def test_prox_matches_numerical_minimum(seed):
    rng = np.random.default_rng(seed)
    matrix, y, v = (np.float32(rng.standard_normal(shape)) for shape in [(9, 6), 9, 6])
    weights, clipping = np.float32(rng.choice([0, 0.5, 2], 9)), rng.integers(-1, 2, 9)

    def compute_objective(x):
        residual = matrix @ x - y
        is_satisfied = np.where(clipping == 1, residual > 0, (clipping == -1) & (residual < 0))
        return np.sum(weights * np.where(is_satisfied, 0, residual) ** 2) + np.sum((x - v) ** 2)

    data = CensoredLeastSquares(pj.operators.Matrix(matrix), y, weights, clipping)
    expected = optimize.minimize(compute_objective, v.astype(float)).x
    np.testing.assert_allclose(data.prox(v, 1.0), expected, atol=1e-3)
