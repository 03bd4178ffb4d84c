"""PSNR of the published networks on Set12 and Set3c, and the loss from estimating sigma.

    python experiments/published_denoisers.py [networks] [unknown-sigma]

Each image gets unclipped noise from a generator seeded with 0. The output is clipped to [0, 1],
and the PSNRs of the images are averaged.
"""

import functools
import sys

import numpy as np

import pnpjax as pj

NETWORKS = [
    ("ffdnet", 25, "set12"),
    ("ffdnet", 25, "set3c"),
    ("ffdnet-ipol", 25, "set12"),
    ("dncnn", 25, "set12"),
    ("dncnn-blind", 25, "set12"),
    ("dncnn-15", 15, "set12"),
    ("simplecnn-15", 15, "set12"),
    ("realsn-15", 15, "set12"),
    ("realsn-40", 40, "set12"),
]


def compute_mean_psnr(denoise, level, images):
    scores = []
    for path in pj.io.fetch_all(f"images/{images}"):
        truth = pj.read(path) / 255
        y = truth + level / 255 * np.random.default_rng(0).standard_normal(truth.shape)
        scores.append(pj.metrics.psnr(np.clip(denoise(y), 0, 1), truth))
    return np.mean(scores)


def print_network_table():
    print("| Name | Images | σ (of 255) | PSNR |\n|---|---|---|---|")
    for name, level, images in NETWORKS:
        denoise = functools.partial(pj.load_denoiser(name), sigma=level / 255)
        print(f"| {name} | {images} | {level} | {compute_mean_psnr(denoise, level, images):.3f} |")


def print_estimated_sigma_table():
    print("| Method | σ (of 255) | σ given | σ estimated | Loss |\n|---|---|---|---|---|")
    for method, level in [("auto", 15), ("auto", 25), ("auto", 50), ("ffdnet", 25)]:
        given, estimated = (
            compute_mean_psnr(
                functools.partial(pj.denoise, sigma=sigma, method=method), level, "set12"
            )
            for sigma in (level / 255, None)
        )
        print(f"| {method} | {level} | {given:.3f} | {estimated:.3f} | {given - estimated:.3f} |")


if __name__ == "__main__":
    tables = {"networks": print_network_table, "unknown-sigma": print_estimated_sigma_table}
    for table in sys.argv[1:] or tables:
        tables[table]()
