"""GCV and one periodic solve, against scikit-image's `unsupervised_wiener`.

    python experiments/benchmarks/deconvolution.py [SIDE ...]

Both get the same float32 image in 0 to 1, with periodic blur, and use the Laplacian smoother.
"""

import sys
from collections.abc import Callable

import numpy as np
from harness import PEER_PYTHON, Contender, compare


def setup_pnpjax(y: np.ndarray, psf: np.ndarray) -> Callable:
    from pnpjax.deconvolution import choose_lam, tikhonov_filter

    return lambda: tikhonov_filter(y, psf, choose_lam(y, psf, "gcv"))


def setup_skimage(y: np.ndarray, psf: np.ndarray) -> Callable:
    from skimage import restoration

    return lambda: restoration.unsupervised_wiener(y, psf, clip=False, rng=0)[0]


def main(sides: list[int]) -> None:
    from scipy import ndimage, signal
    from skimage import data, transform

    profile = signal.windows.gaussian(9, 1.6)
    psf = np.float32(np.outer(profile, profile) / profile.sum() ** 2)
    for side in sides:
        truth = data.camera() / 255
        if side < len(truth):
            truth = transform.resize(truth, (side, side), anti_aliasing=True)
        truth = np.pad(truth, (0, side - len(truth)), "symmetric")  # enlarging would blur it
        noise = 0.01 * np.random.default_rng(0).normal(size=truth.shape)
        problem = {"y": np.float32(ndimage.convolve(truth, psf, mode="wrap") + noise), "psf": psf}
        compare(
            f"Deconvolution with no parameter, {side}×{side}",
            [
                Contender("pnpjax", setup_pnpjax, problem),
                Contender("scikit-image", setup_skimage, problem, PEER_PYTHON),
            ],
            lambda x, truth=truth: f"{-10 * np.log10(np.mean((x - truth) ** 2)):.2f} dB",
            rounds=7 if side <= 512 else 2,
        )


if __name__ == "__main__":
    main([int(side) for side in sys.argv[1:]] or [256, 2048])
