import re

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import pnpjax as pj

pytestmark = pytest.mark.usefixtures("unoptimized")

Y = np.random.default_rng(0).random((6, 6), np.float32)
DATA = pj.LeastSquares(pj.operators.Identity(Y.shape), Y)


class Network(nnx.Module):
    def __init__(self, rngs):
        self.conv, self.norm = nnx.Conv(1, 1, (3, 3), rngs=rngs), nnx.BatchNorm(1, rngs=rngs)
        self.dropout = nnx.Dropout(0.5, rngs=rngs)

    def __call__(self, x, sigma):
        return x - sigma * jnp.tanh(self.dropout(self.norm(self.conv(x[..., None]))))[..., 0]


def solve_hqs(data, network, lam=0.25):
    return pj.hqs(data, network, lam=lam, rho=1.0, steps=2).x


def test_solver_gradient_matches_explicit_loop():
    def run_loop(network):
        return network((network(Y, 0.5) + Y) / 2, 0.5).sum()

    network = Network(nnx.Rngs(0))
    differentiate = jax.jit(nnx.grad(lambda network: solve_hqs(DATA, network).sum()))
    actual = differentiate(network)
    layouts = re.findall(r"dim_numbers = (.*?), window", differentiate.lower(network).as_text())
    assert set(layouts) == {"[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]"}
    assert not network.dropout.deterministic
    network.eval()
    assert eqx.tree_equal(actual, jax.jit(nnx.grad(run_loop))(network), atol=1e-4)


def test_fit_updates_only_params():
    start, truth = {"network": Network(nnx.Rngs(0)), "lam": 0.25}, pj.tuning.Truth(Y)
    result = pj.tuning.fit(solve_hqs, DATA, start, truth, steps=5, optimizer=optax.adam(0.1))
    before, after = start["network"], result.best["network"]
    assert result.loss < 0.7 * result.losses[0] and result.best["lam"] < 0.25
    assert (after.conv.kernel[...] != before.conv.kernel[...]).all()
    assert eqx.tree_equal(nnx.state(after, nnx.BatchStat), nnx.state(before, nnx.BatchStat))
