"""`pj.denoise` with no parameter on real noise, on simulated kinds of noise, and on volumes.

    python experiments/real_noise.py [photographs] [confocal] [white] [volumes] [--quick]

"Best σ" is the best of a grid for each image, chosen against the truth. `--quick` omits it.
"""

import sys

import numpy as np
from scipy import ndimage

import pnpjax as pj

SIGMAS = 4, 6, 9, 13, 18, 25, 35  # of 255
BASELINES = () if "--quick" in sys.argv else ("default", "bm3d")


def compute_psnr(x, truth, peak=255):
    return 10 * np.log10(peak**2 / np.mean((np.asarray(x, float) - truth) ** 2))


def compute_best_psnr(y, truth, method):
    """The PSNR at the best of `SIGMAS`, by ascent from the middle."""
    scores = {}

    def score_index(index):
        if index not in scores and 0 <= index < len(SIGMAS):
            scores[index] = compute_psnr(pj.denoise(y, sigma=SIGMAS[index], method=method), truth)
        return scores.get(index, -np.inf)

    index = len(SIGMAS) // 2
    while (best := max(index, index - 1, index + 1, key=score_index)) != index:
        index = best
    return scores[index]


def print_real_rows(groups):
    print("| Images | Input | `pj.denoise` |", *(f"`{m}`, best σ |" for m in BASELINES))
    print("|---" * (3 + len(BASELINES)) + "|")
    for title, pairs in groups.items():
        rows = []
        for y, truth in (map(pj.read, pair) for pair in pairs):
            baselines = [compute_best_psnr(y, truth, method) for method in BASELINES]
            rows.append([compute_psnr(y, truth), compute_psnr(pj.denoise(y), truth), *baselines])
        print(f"| {title} |", *(f"{score:.2f} |" for score in np.mean(rows, 0)), flush=True)


def print_photograph_table():
    paths = pj.io.fetch_all("real-noise/polyu")
    print_real_rows({"PolyU, 10 crops": zip(paths[1::2], paths[::2], strict=True)})


def print_confocal_table():
    def fetch_pair(name):
        return [pj.io.fetch(f"real-noise/fmd_{name}_{part}.tif") for part in ("noisy", "truth")]

    print_real_rows({f"FMD {name}": [fetch_pair(name)] for name in ("BPAE_G", "fish")})


def print_white_table():
    print("| σ (of 255) | Set12, σ not given |\n|---|---|")
    truths = [pj.read(path) for path in pj.io.fetch_all("images/set12")]
    for sigma in (15, 25, 50):
        noisy = (x + sigma * np.random.default_rng(0).standard_normal(x.shape) for x in truths)
        results = (pj.denoise(y).clip(0, 255) for y in noisy)
        scores = [compute_psnr(x, truth) for x, truth in zip(results, truths, strict=True)]
        print(f"| {sigma} | {np.mean(scores):.2f} |", flush=True)


def print_volume_table():
    rng, shape = np.random.default_rng(0), (48, 48, 16)
    beads = ndimage.gaussian_filter(1.0 * (rng.random(shape) < 0.004), (1.3, 1.3, 2.5))
    field = ndimage.gaussian_filter(rng.standard_normal(shape), 3)
    crops = [pj.read(path)[:48, :48] / 255 for path in pj.io.fetch_all("images/train400")[:16]]
    volumes = {
        "Beads": beads / beads.max(),
        "Cells": ndimage.gaussian_filter(1.0 * (field > 0), 0.7),
        "Unrelated slices": np.dstack(crops),
    }
    print("| Volume | Noise | Input | Slice by slice | `spatial_dims=3` |\n|---|---|---|---|---|")
    for title, truth in volumes.items():
        noisy = {"white": rng.normal(truth, 0.1), "Poisson": rng.poisson(20 * truth) / 20}
        for kind, y in noisy.items():
            slices = np.dstack([pj.denoise(plane) for plane in np.moveaxis(y, 2, 0)])
            results = y, slices, pj.denoise(y, spatial_dims=3)
            print(f"| {title} | {kind} |", *(f"{compute_psnr(x, truth, 1):.2f} |" for x in results))


if __name__ == "__main__":
    tables = {
        "photographs": print_photograph_table,
        "confocal": print_confocal_table,
        "white": print_white_table,
        "volumes": print_volume_table,
    }
    for table in [name for name in sys.argv[1:] if name != "--quick"] or tables:
        tables[table]()
