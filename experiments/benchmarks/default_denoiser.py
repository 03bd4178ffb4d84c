"""The default denoiser against FFDNet's published weights, run by pnpjax and by deepinv.

    python experiments/benchmarks/default_denoiser.py [SIDE ...]

The image is scikit-image's `astronaut`, resized, in grey and in colour, with noise of 25/255.
"""

import sys
from collections.abc import Callable

import numpy as np
from harness import PEER_PYTHON, Contender, compare, expand_precisions
from peer_networks import build_deepinv_network, export_weights

SIGMA = 25 / 255


def prepare_pnpjax(y: np.ndarray, name: str) -> Callable:
    import jax

    import pnpjax as pj

    denoiser, y = pj.load_denoiser(name), jax.device_put(y)
    return lambda: denoiser(y, SIGMA)


def prepare_deepinv_ffdnet(y: np.ndarray, kernels: list, biases: list) -> Callable:
    import torch

    model = build_deepinv_network("FFDNet", kernels, biases)
    batch = torch.tensor(y).permute(2, 0, 1)[None]
    return lambda: model(batch, SIGMA)[0].permute(1, 2, 0)


def main(sides: list[int]) -> None:
    from skimage import data, transform

    import pnpjax as pj

    for side in sides:
        color = transform.resize(data.astronaut(), (side, side))
        for truth in (color.mean(2, keepdims=True), color):
            y = np.float32(truth + SIGMA * np.random.default_rng(0).standard_normal(truth.shape))
            weights = export_weights(pj.load_denoiser("ffdnet").stacks[y.shape[2]])
            compare(
                "×".join(map(str, y.shape)),
                [
                    *expand_precisions(
                        Contender("default", prepare_pnpjax, {"y": y, "name": "default"})
                    ),
                    Contender("FFDNet, pnpjax", prepare_pnpjax, {"y": y, "name": "ffdnet"}),
                    Contender(
                        "FFDNet, deepinv", prepare_deepinv_ffdnet, {"y": y, **weights}, PEER_PYTHON
                    ),
                ],
                lambda x, truth=truth: f"{pj.metrics.psnr(x.clip(0, 1), truth):.2f} dB",
                rounds=15 if side <= 256 else 3,
            )


if __name__ == "__main__":
    main([int(side) for side in sys.argv[1:]] or [256, 512])
