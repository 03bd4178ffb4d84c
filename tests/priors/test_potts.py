import itertools

import jax
import numpy as np
import pytest

import pnpjax as pj
from pnpjax.priors import Potts

pytestmark = pytest.mark.usefixtures("unoptimized")

SHAPE = (3, 4)


def compute_penalty(x):
    pairs = itertools.combinations(np.ndindex(x.shape), 2)
    weights = {1: 1 / 6, 2: 1 / 12}
    return sum(weights.get(np.sum(np.subtract(p, q) ** 2), 0) * (x[p] != x[q]) for p, q in pairs)


def test_prox_is_local_minimum(rng):
    levels, v = np.float32([0, 0.5, 1]), rng.random(SHAPE, np.float32)
    prior = Potts(levels)
    x = np.asarray(prior.prox(v, 0.3))
    assert jax.jit(prior.value)(x) == pytest.approx(compute_penalty(x), rel=1e-5)
    assert 0 < compute_penalty(x) < compute_penalty(np.round(2 * v))

    def compute_objective(x):
        return np.sum((x - v) ** 2) / 2 + 0.3 * compute_penalty(x)

    for index, level in itertools.product(np.ndindex(SHAPE), levels):
        changed = x.copy()
        changed[index] = level
        assert compute_objective(changed) >= compute_objective(x) - 1e-6


def test_estimated_levels_match_exhaustive_quantization(rng):
    v = np.float32(1000 * rng.random(SHAPE))
    splits = (np.split(np.sort(v, None), cuts) for cuts in itertools.combinations(range(1, 12), 2))
    expected = min(sum(part.var() * part.size for part in parts) for parts in splits)
    assert np.sum((Potts(3).prox(v, 0.0) - v) ** 2) == pytest.approx(expected, rel=1e-4)
    np.testing.assert_array_equal(Potts(3).prox(0 * v + 7, 1.0), 7)


def test_invalid_input_raises():
    for levels in (0, 2.5, []):
        with pytest.raises(pj.InputError, match="levels must be"):
            Potts(levels)
    with pytest.raises(pj.InputError, match=r"real \(H, W\) image"):
        Potts().prox(np.ones((3, 3, 3)), 1.0)
