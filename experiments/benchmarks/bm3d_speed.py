"""BM3D against PyPI's `bm3d`, and non-local means against scikit-image's.

    python experiments/benchmarks/bm3d_speed.py [SIDE ...] [METHOD ...]

At a side of 256 or less, K-SVD and PLOW are timed too, with no peer.

The image is scikit-image's `camera`, shrunk or mirrored to size, with noise of 25/255.
"""

import sys
from collections.abc import Callable

import numpy as np
from harness import PEER_PYTHON, Contender, compare

SIGMA = 25 / 255


def setup_pnpjax(y: np.ndarray, name: str) -> Callable:
    import pnpjax as pj

    denoiser = pj.load_denoiser(name)
    return lambda: denoiser(y, SIGMA)


def setup_pypi_bm3d(y: np.ndarray) -> Callable:
    import bm3d

    return lambda: bm3d.bm3d(y, SIGMA)


def setup_skimage_nlm(y: np.ndarray) -> Callable:
    from skimage.restoration import denoise_nl_means

    return lambda: denoise_nl_means(y, patch_size=5, patch_distance=6, h=0.6 * SIGMA, sigma=SIGMA)


def main(sides: list[int], names: list[str]) -> None:
    from skimage import data, transform

    for side in sides:
        truth = data.camera() / 255
        if side < len(truth):
            truth = transform.resize(truth, (side, side), anti_aliasing=True)
        truth = np.pad(truth, (0, side - len(truth)), "symmetric")
        y = np.float32(truth + SIGMA * np.random.default_rng(0).standard_normal(truth.shape))

        def format_psnr(x, truth=truth):
            return f"{-10 * np.log10(np.mean((x.clip(0, 1) - truth) ** 2)):.2f} dB"

        peers = {
            "bm3d": [Contender("PyPI bm3d", setup_pypi_bm3d, {"y": y}, PEER_PYTHON)],
            "nlm": [Contender("scikit-image", setup_skimage_nlm, {"y": y}, PEER_PYTHON)],
        }
        for name in names or ([*peers, "ksvd", "plow"] if side <= 256 else peers):
            contenders = [Contender("pnpjax", setup_pnpjax, {"y": y, "name": name})]
            contenders += peers.get(name, [])
            compare(
                f"{name}, {side}×{side}", contenders, format_psnr, rounds=3 if side <= 512 else 1
            )


if __name__ == "__main__":
    sides = [int(argument) for argument in sys.argv[1:] if argument.isdigit()]
    main(sides or [256, 1024], [argument for argument in sys.argv[1:] if not argument.isdigit()])
