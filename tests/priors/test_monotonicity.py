import jax
import numpy as np
import pytest

from pnpjax import priors

pytestmark = pytest.mark.usefixtures("unoptimized")


@pytest.mark.parametrize(
    "prior", [priors.L0(), priors.GroupL0(), priors.Huber(0.5), priors.Smoothness()]
)
def test_penalty_decreases_with_prox_weight(prior, rng):
    v = np.float32(rng.standard_normal((9, 8, 2)))
    penalty = jax.jit(lambda t: prior.value(prior.prox(v, t)))
    assert penalty(0.05) > penalty(0.2) > penalty(0.6)
