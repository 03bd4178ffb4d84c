import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from references import assert_gradient_matches

import pnpjax as pj
from pnpjax.tuning import Policy

pytestmark = pytest.mark.usefixtures("unoptimized")

PARAMS = {"lam": np.geomspace(0.3, 0.1, 3), "rho": 0.5}


def make_solver(y):
    return pj.solvers.ADMM(pj.LeastSquares(pj.operators.Identity(y.shape), y), pj.priors.L1())


def sample_policy(rng):
    policy = Policy(PARAMS, steps=3, width=4)
    return jax.tree.map(lambda leaf: leaf + 0.05 * rng.standard_normal(leaf.shape), policy)


def test_history_replays_in_admm(rng):
    solver = make_solver(rng.standard_normal(20))
    untrained, solution = Policy(PARAMS, steps=3, width=4)(solver), sample_policy(rng)(solver)
    np.testing.assert_allclose(untrained.history["lam"], PARAMS["lam"], rtol=1e-5)
    params = {name: solution.history[name] for name in PARAMS}
    expected = pj.admm(solver.data, solver.prior, steps=3, **params)
    np.testing.assert_allclose(solution.x, expected.x, atol=1e-6)
    assert jax.tree.structure(solution.state) == jax.tree.structure(expected.state)
    assert abs(solution.x - untrained.x).max() > 0.01


def test_gradient_matches_finite_differences(rng, x64):
    def compute_loss(arguments):
        return jnp.sum(arguments["policy"](make_solver(arguments["y"])).x ** 2)

    arguments = {"policy": sample_policy(rng), "y": rng.standard_normal(20)}
    assert_gradient_matches(compute_loss, arguments, rng)


@pytest.mark.slow
def test_trained_policy_outperforms_schedule_on_mixed_noise(rng):
    def sample_batch(rng):
        x = 3 * rng.standard_normal((32, 200)) * (rng.random((32, 200)) < 0.1)
        return np.float32([x, rng.normal(x, np.exp(rng.uniform(-4, 0, (32, 1))))])

    def compute_loss(network, batch):
        estimates = jax.vmap(lambda y: network(make_solver(y)).x)(batch[1])
        return 10 * jnp.log10(jnp.mean((estimates - batch[0]) ** 2, 1)).mean()

    batch, adam = sample_batch(rng), optax.adam(optax.cosine_decay_schedule(0.02, 600))
    optimizer = optax.chain(optax.clip_by_global_norm(3.0), adam)
    schedule, policy = (
        pj.training.fit(cls(PARAMS, steps=3), compute_loss, sample_batch, optimizer, steps=600)
        for cls in (pj.unrolled.Unrolled, Policy)
    )
    assert compute_loss(policy.model, batch) < compute_loss(schedule.model, batch) - 1


def test_weights_round_trip(tmp_path):
    policy = Policy(PARAMS, steps=3, width=4)
    pj.io.save_weights(tmp_path / "policy.safetensors", policy)
    assert eqx.tree_equal(pj.io.load_weights(tmp_path / "policy.safetensors"), policy)
