import equinox as eqx
import jax
import numpy as np
import pytest
from scipy.signal import correlate2d

import pnpjax as pj
from pnpjax.models import ista_net
from pnpjax.unrolled import BlockSensing, ISTANet


@pytest.mark.parametrize("name", ista_net.ISTA_NETS)
def test_published_networks_match_golden_arrays(name, data_dir):
    network, sensing = pj.io.load_ista_net(name)
    golden = np.load(data_dir / "golden" / f"{name.replace('-', '_')}.npz")

    def run_network(network, sensing, x):
        y = sensing.operator(x)
        start = sensing.start(y)
        data = pj.LeastSquares(sensing.operator, y)
        solution = network(data, start, symmetry=True, metric=lambda x: x)
        actual = {
            "y": y,
            "x0": start,
            "phase1": solution.history["metric"][0],
            "output": solution.x,
        }
        return actual, solution.history["symmetry"]

    blocks = golden["x"].reshape(2, 33, 33)
    actual, symmetry = jax.jit(jax.vmap(run_network, (None, None, 0)))(network, sensing, blocks)
    for key, values in actual.items():
        np.testing.assert_allclose(np.reshape(values, (2, -1)), golden[key], atol=1e-4, err_msg=key)
    np.testing.assert_allclose(np.mean(symmetry, axis=0), golden["sym"], rtol=1e-3)


def test_published_network_psnr_on_full_image(data_dir):
    network, sensing = pj.io.load_ista_net("istanet-plus-25")
    truth = pj.read(data_dir / "images/set11/Parrots.tif") / 255
    x = sensing.reconstruct(sensing.measure(truth), truth.shape, network)
    assert pj.metrics.psnr(np.clip(x, 0, 1), truth) == pytest.approx(31.34, abs=0.02)


@pytest.mark.parametrize("plus", [False, True])
def test_loss_matches_reference_loop(plus, rng, unoptimized):
    truth, mask = rng.random((7, 10), np.float32), rng.random((7, 10)) < 0.6
    data = pj.LeastSquares(pj.operators.Mask(mask), mask * truth)
    start = np.full_like(truth, 0.5)
    network = ISTANet(plus=plus, steps=2, width=4, key=jax.random.key(0))
    network = jax.tree.map(lambda w: np.float32(w + 0.1 * rng.standard_normal(w.shape)), network)
    network = eqx.tree_at(lambda net: net.threshold, network, np.float32([0.05, -0.02]))
    value, gradient = jax.jit(jax.value_and_grad(ISTANet.loss))(network, data, truth, start)
    assert value == pytest.approx(compute_reference_loss(network, mask, truth, start), rel=1e-4)
    for leaf in map(np.asarray, jax.tree.leaves(gradient)):
        assert np.isfinite(leaf).all() and leaf.reshape(2, -1).any(axis=1).all()


def test_untrained_network_is_classical_shrinkage(rng, unoptimized):
    clean = np.kron(rng.random((3, 3)), np.ones((6, 6)))
    noisy = clean + 0.03 * rng.standard_normal(clean.shape)
    data = pj.LeastSquares(pj.operators.Identity(noisy.shape), noisy)
    basic, plus = (ISTANet(plus=p, steps=1, key=jax.random.key(0)) for p in (False, True))
    np.testing.assert_allclose(basic(data).x, pj.prox.l1(noisy, basic.threshold[0] * 4), atol=0.03)
    solution = plus(data, symmetry=True)
    assert pj.metrics.isnr(solution.x, clean, noisy) > 2
    assert solution.history["symmetry"][0] < 1e-3


def compute_reference_loss(network, mask, truth, x):
    network, symmetry = jax.tree.map(np.asarray, network), 0
    for k, (step, threshold) in enumerate(zip(network.step, network.threshold, strict=True)):

        def convolve_planes(name, planes, k=k):
            filters = network.kernels[name][k].transpose(3, 2, 0, 1)
            pairs = [zip(planes, row, strict=True) for row in filters]
            return np.array([sum(correlate2d(p, f, "same") for p, f in row) for row in pairs])

        def apply_transform(name, planes):
            return convolve_planes(f"{name}_2", np.maximum(convolve_planes(f"{name}_1", planes), 0))

        plus, r = "lift" in network.kernels, x - step * mask * (x - truth)
        v = convolve_planes("lift", r[None]) if plus else r[None]
        f = apply_transform("forward", v)
        back = apply_transform("backward", np.sign(f) * np.maximum(np.abs(f) - threshold, 0))
        x = r + convolve_planes("project", back)[0] if plus else back[0]
        symmetry += np.mean((apply_transform("backward", f) - v) ** 2)
    return np.mean((x - truth) ** 2) + 0.01 * symmetry


@pytest.mark.parametrize("shape", [(1, 1), (17, 26)])
def test_full_sampling_round_trip(shape, rng, unoptimized):
    sensing = BlockSensing.from_blocks(rng.random((50, 4, 4)), ratio=1)
    image = rng.random(shape)
    np.testing.assert_allclose(sensing.reconstruct(sensing.measure(image), shape), image, atol=1e-5)


def test_inverse_matches_least_squares(rng):
    blocks = rng.random((200, 4, 4)).cumsum(axis=1)
    sensing, x = BlockSensing.from_blocks(blocks, ratio=0.25), blocks.reshape(200, 16).T
    matrix = np.asarray(sensing.matrix, float)
    np.testing.assert_allclose(matrix @ matrix.T, np.eye(4), atol=1e-6)
    np.testing.assert_allclose(sensing.inverse, x @ np.linalg.pinv(matrix @ x), atol=1e-5)


def test_weights_round_trip(tmp_path, unoptimized):
    network = ISTANet(plus=False, steps=2, width=4, key=jax.random.key(0))
    pj.io.save_weights(tmp_path / "net.safetensors", network)
    assert eqx.tree_equal(pj.io.load_weights(tmp_path / "net.safetensors"), network)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("fcs.0.conv1_forward", None, "not an ISTA-Net checkpoint"),
        ("fcs.3.soft_thr", None, "lacks fcs.3.soft_thr"),
        ("fcs.1.conv2_forward", np.ones((32, 32, 5, 5)), r"not \(32, 32, 3, 3\)"),
        ("fcs.2.lambda_step", np.array([np.nan]), "NaN"),
        ("fcs.2.bias", np.ones(1), "fcs.2.bias is not part"),
    ],
)
def test_invalid_checkpoint_raises(key, value, message, data_dir, monkeypatch):
    tensors = pj.io.read_torch(data_dir / "weights/istanet_25.pkl") | {f"module.{key}": value}
    changed = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    monkeypatch.setattr(ista_net, "read_torch", lambda _: changed)
    with pytest.raises(pj.InputError, match=message):
        pj.io.read_ista_net("changed.pkl")


def test_invalid_input_raises(unoptimized):
    sensing = BlockSensing(np.eye(2, 4), np.eye(4, 2))
    network = ISTANet(plus=False, steps=2, width=4, key=jax.random.key(0))
    color = pj.LeastSquares(pj.operators.Identity((4, 4, 3)), np.ones((4, 4, 3)))
    for call, message in [
        (lambda: network(color), r"real \(H, W\) images"),
        (lambda: sensing.measure(color.y), "grayscale"),
        (lambda: sensing.reconstruct(np.ones((3, 2)), (4, 4)), r"shape \(4, 2\) .* got \(3, 2\)"),
        (lambda: sensing.reconstruct(np.full((4, 2), np.nan), (4, 4)), "NaN"),
        (lambda: BlockSensing(np.eye(2, 5), np.eye(5, 2)), "side²"),
        (lambda: BlockSensing.from_blocks(np.ones((9, 2, 2)), ratio=25), "ratio"),
        (lambda: BlockSensing.from_blocks(np.ones((1, 2, 2)), ratio=1), "cannot determine"),
        (lambda: pj.io.load_ista_net("istanet"), "choose from"),
    ]:
        with pytest.raises(pj.InputError, match=message):
            call()
