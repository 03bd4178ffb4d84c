"""Mean PSNR of the denoisers that need no large network, on Set12 and Set3c.

    python experiments/classical_denoisers.py [NAME ...] [--levels LEVEL ...]

A name is one that `pj.load_denoiser` takes, or "pypi-bm3d" where that package is installed. Each
image gets the noise of `default_rng(0)`, unclipped. Results are clipped to [0, 1].
"""

import argparse
from collections.abc import Callable

import numpy as np

import pnpjax as pj

SETS = {
    "Set12": ([f"set12/{k:02d}.png" for k in range(1, 13)], (15, 25, 50)),
    "Set3c": ([f"set3c/{name}.png" for name in ("butterfly", "leaves", "starfish")], (25,)),
}


def run_pypi_bm3d(y: np.ndarray, sigma: float) -> np.ndarray:
    import bm3d

    return (bm3d.bm3d if y.ndim == 2 else bm3d.bm3d_rgb)(y, sigma)


def compute_mean_psnr(denoiser: Callable, files: list[str], sigma: float) -> float:
    scores = []
    for file in files:
        truth = pj.read(pj.io.fetch(f"images/{file}")) / 255
        y = truth + sigma * np.random.default_rng(0).standard_normal(truth.shape)
        scores.append(pj.metrics.psnr(np.clip(denoiser(y, sigma), 0, 1), truth))
    return float(np.mean(scores))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*", default=["bm3d", "nlm", "constrained"])
    parser.add_argument("--levels", nargs="+", type=int, default=[15, 25, 50])
    options = parser.parse_args()
    columns = [(title, files, level) for title, (files, levels) in SETS.items() for level in levels]
    columns = [column for column in columns if column[2] in options.levels]
    print("| |", " | ".join(f"{title}, σ = {level}" for title, _, level in columns), "|")
    print("|---" * (len(columns) + 1) + "|")
    for name in options.names:
        denoiser = run_pypi_bm3d if name == "pypi-bm3d" else pj.load_denoiser(name)
        scores = (compute_mean_psnr(denoiser, files, level / 255) for _, files, level in columns)
        print(f"| {name} |", " | ".join(f"{score:.2f}" for score in scores), "|", flush=True)
