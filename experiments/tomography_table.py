"""Tomography with no parameter, in dB of PSNR at 128², on the test images or the design images.

python experiments/tomography_table.py [design]
"""

import sys

import numpy as np
from tomography_cases import DESIGN, SCANS, TEST, crop_to_disc, simulate_scan

import pnpjax as pj


def compute_row(truth, angles, noise):
    y = simulate_scan(truth, angles, noise)

    def compute_score(**options):
        return float(pj.metrics.psnr(pj.reconstruct("tomography", y, angles, **options), truth))

    sigma = pj.reconstruct_with_report("tomography", y, angles, method="fbp")[1]["sigma"]
    fbp, qggmrf, tv, auto = (
        compute_score(method=method) for method in ("fbp", "qggmrf", "tv", "auto")
    )
    best = max(
        tv, *(compute_score(method="tv", sigma=sigma * factor) for factor in (0.35, 0.6, 1.7))
    )
    return fbp, qggmrf, tv, best, auto


if __name__ == "__main__":
    images = DESIGN if sys.argv[1:] == ["design"] else TEST
    for title, (angles, noise) in SCANS.items():
        for name, load in images.items():
            cells = " | ".join(
                f"{s:.1f}" for s in np.array(compute_row(crop_to_disc(load(), 128), angles, noise))
            )
            print(f"| {title} | {name} | {cells} |", flush=True)
