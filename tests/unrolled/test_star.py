import equinox as eqx
import jax
import literal_star
import numpy as np
import pytest

import pnpjax as pj
from pnpjax.training.cubes import CubeBatch, cube_loss
from pnpjax.unrolled import star

pytestmark = pytest.mark.usefixtures("unoptimized")


def make_problem(rng, scale=1.0):
    basis = np.linalg.qr(rng.standard_normal((12, 9)))[0]
    images = rng.standard_normal((10, 11, 9)).cumsum(0).cumsum(1) * np.geomspace(3, 0.1, 9)
    clean = scale * images @ basis.T
    return clean, clean + rng.standard_normal(clean.shape), basis


def test_admm_matches_reference_loop(rng, x64):
    _, y, basis = make_problem(rng)
    y[rng.random(y.shape) < 0.05] += 15
    params = {"lam": 0.2, "beta": 0.3, "gamma1": 0.4, "gamma2": 0.7, "mu": 1.5}
    solution = star(y, basis, **params, steps=40)
    x, sparse = literal_star.solve_star(y, basis, **params, steps=40)
    np.testing.assert_allclose(solution.x, x, atol=1e-6)
    np.testing.assert_allclose(solution.state.sparse, sparse, atol=1e-6)
    assert np.count_nonzero(sparse) > 10
    assert solution.history["gap"][-1] < 0.02 * solution.history["gap"][0]


def test_all_stages_receive_gradients(rng):
    clean, y, basis = make_problem(rng)
    sparse = 8.0 * (rng.random(y.shape) < 0.05)
    network = pj.io.load_cube_network("star-net-s")
    batch = CubeBatch(*(np.float32([a]) for a in (clean, y + 1.5 * sparse, basis, sparse)))
    gradient = jax.jit(jax.grad(cube_loss))(network, batch)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))
    assert all(np.all(leaf) for leaf in jax.tree.leaves((gradient.scalars, gradient.turns)))
    for role, leaf in gradient.weights.items():
        assert np.reshape(leaf, (network.steps, -1)).any(1).all(), role


def test_low_rank_step_changes_output(rng):
    _, y, basis = make_problem(rng)
    network = pj.io.load_cube_network("star-net")
    ablated = eqx.tree_at(
        lambda n: n.scalars["rank_threshold"], network, replace_fn=lambda t: t - 50
    )
    assert np.std(network(y, basis) - ablated(y, basis)) > 0.02


def test_high_snr_signal_is_preserved(rng):
    clean, y, basis = make_problem(rng, scale=1000)
    assert np.std(pj.io.load_cube_network("star-net")(y, basis) - clean) < 1


@pytest.mark.parametrize(
    ("name", "key"), [("star-net-released", "out_starnet"), ("smds-net-55", "out_smdsnet55")]
)
def test_published_weights_match_golden_arrays(name, key, data_dir):
    tile = np.load(data_dir / "weights-hsi/reference_tile.npz")
    result = pj.io.load_cube_network(name)(tile["noisy"], tile["basis"])
    np.testing.assert_allclose(result, tile[key], atol=1e-5)


def test_invalid_checkpoint_raises(data_dir):
    with pytest.raises(pj.InputError, match="is not an RCILD, or a STAR-Net"):
        pj.io.load_cube_network(data_dir / "weights/dncnn_25.pth")
    with pytest.raises(pj.InputError, match="unknown cube network"):
        pj.io.load_cube_network("starnet")
