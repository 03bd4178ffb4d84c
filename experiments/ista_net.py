"""ISTA-Net on Set11: the published networks, and an ISTA-Net+ trained from scratch.

    python experiments/ista_net.py [published] [train]

Measurements have no noise. Results are clipped to [0, 1], and the images' scores are averaged.
Training uses Train400 and a new sampling matrix, and writes experiments/output/ista_net.*.
"""

import sys
import time
from pathlib import Path

import jax
import numpy as np
import optax

import pnpjax as pj
from pnpjax.models.ista_net import ISTA_NETS
from pnpjax.unrolled import BlockSensing, ISTANet

OUTPUT = Path(__file__).parent / "output" / "ista_net"
SIDE, RATIO, HELD_OUT = 33, 0.25, 4
STEPS, BATCH = 1200, 2


def load_images(dataset):
    return [pj.read(path).astype(np.float32) / 255 for path in pj.io.fetch_all(f"images/{dataset}")]


def compute_scores(sensing, network, truths):
    """The mean PSNR and SSIM."""
    rows = []
    for truth in truths:
        x = np.clip(sensing.reconstruct(sensing.measure(truth), truth.shape, network), 0, 1)
        rows.append([pj.metrics.psnr(x, truth), pj.metrics.ssim(x, truth)])
    return np.mean(rows, axis=0)


def print_row(name, network, sensing):
    set11 = load_images("set11")
    (start, _), (psnr, ssim) = (
        compute_scores(sensing, None, set11),
        compute_scores(sensing, network, set11),
    )
    weights = sum(leaf.size for leaf in jax.tree.leaves(network))
    print(f"| {name} | {weights:,} | {start:.3f} | {psnr:.3f} | {ssim:.4f} |", flush=True)


def evaluate_published():
    for name in ISTA_NETS:
        print_row(name, *pj.io.load_ista_net(name))


def make_optimizer(steps):
    def make_schedule(peak):
        return optax.warmup_cosine_decay_schedule(0, peak, steps // 20, steps)

    def make_tied_muon(peak):
        """Moves all phases along their mean gradient, which is far less noisy than each one's."""
        muon = pj.training.muon(make_schedule(peak))

        def average_phases(tree):
            return jax.tree.map(lambda phases: phases.mean(0), tree)

        return optax.GradientTransformation(
            lambda kernels: muon.init(average_phases(kernels)),
            lambda gradient, state, kernels: muon.update(
                average_phases(gradient), state, average_phases(kernels)
            ),
        )

    def label_leaf(path, _):
        name = jax.tree_util.keystr(path[-1:], simple=True)
        return name if name in parts else "transform"

    parts = {
        "lift": make_tied_muon(2e-3),
        "transform": make_tied_muon(1e-2),
        "project": make_tied_muon(1e-3),
        "step": optax.adam(make_schedule(0.02)),
        "threshold": optax.adam(make_schedule(1e-3)),
    }
    return optax.partition(parts, lambda network: jax.tree.map_with_path(label_leaf, network))


def train_network():
    photographs = load_images("train400")
    held_out, training = photographs[-HELD_OUT:], photographs[:-HELD_OUT]
    examples = pj.training.Patches(training, size=SIDE, batch=20_000)(np.random.default_rng(0))
    sensing = BlockSensing.from_blocks(examples[..., 0], ratio=RATIO)

    def compute_loss(network, patches):
        def compute_block_loss(block):
            y = sensing.operator(block)
            return network.loss(pj.LeastSquares(sensing.operator, y), block, sensing.start(y))

        # The root keeps a few blocks of strong texture from dominating the gradient.
        return (jax.vmap(compute_block_loss)(patches[..., 0]) ** 0.5).mean()

    start, linear = time.process_time(), compute_scores(sensing, None, held_out)[0]

    def print_validation(state):
        gain, seconds = (
            compute_scores(sensing, state.model, held_out)[0] - linear,
            time.process_time(),
        )
        message = f"step {state.step}: {gain:+.2f} dB held out, {seconds - start:.0f} s of CPU"
        print(message, file=sys.stderr, flush=True)

    network = pj.training.fit(
        ISTANet(key=jax.random.key(0)),
        compute_loss,
        pj.training.Patches(training, size=SIDE, batch=BATCH),
        make_optimizer(STEPS),
        steps=STEPS,
        validate=print_validation,
        every=300,
    ).model
    OUTPUT.parent.mkdir(exist_ok=True)
    pj.io.save_weights(OUTPUT.with_suffix(".safetensors"), network)
    np.savez(OUTPUT.with_suffix(".npz"), matrix=sensing.matrix, inverse=sensing.inverse)
    print_row("trained", network, sensing)


if __name__ == "__main__":
    print("| Network | Weights | PSNR of Qy | PSNR | SSIM |\n|---|---|---|---|---|", flush=True)
    parts = {"published": evaluate_published, "train": train_network}
    for part in sys.argv[1:] or parts:
        parts[part]()
