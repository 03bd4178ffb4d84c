"""Snapshot video: the published runs, and `pj.reconstruct` with no parameter.

python experiments/snapshot_table.py [published] [traffic] [motions] [peers] [plot]

`plot` writes docs/figures/snapshot-methods.png: PSNR on traffic against warm time.
"""

import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from snapshot_cases import (
    compute_psnr,
    load_traffic,
    run_published_fastdvdnet,
    run_published_ffdnet,
    run_published_tv,
)
from snapshot_videos import MOTIONS, render_video

import pnpjax as pj

METHODS = ("tv", "video-bm4d", "wnnm-tv", "wnnm-bm4d", "fastdvdnet", "auto")
PUBLISHED = {
    "GAP-TV": run_published_tv,
    "PnP-FFDNet": run_published_ffdnet,
    "PnP-FastDVDnet": run_published_fastdvdnet,
}


def print_row(title, estimates, truth):
    cells = " | ".join(f"{compute_psnr(x, truth):.2f}" for x in estimates)
    print(f"| {title} | {cells} |", flush=True)


def simulate_exposures(side):
    """Yield each motion of two Set12 images."""
    scene, other = (pj.read(pj.io.fetch(f"images/set12/{n}.png")) / 255 for n in ("05", "03"))
    rng = np.random.default_rng(1)
    mask = np.float32(rng.random((side, side, 8)) < 0.5)
    for motion in MOTIONS:
        truth = render_video(motion, scene, other, side, 8)
        yield motion.__name__.removeprefix("render_"), truth, mask, np.sum(mask * truth, axis=2)


def report_published():
    truth, mask, y = load_traffic()
    for name in "GAP-TV", "PnP-FFDNet":
        print_row(name, [PUBLISHED[name](y[..., 0], mask)], truth[..., :8])


def report_traffic():
    truth, mask, y = load_traffic()
    for method in ("tv", "auto"):
        x = pj.reconstruct("snapshot", y, mask, method=method)
        ssim = np.mean([pj.metrics.ssim(x[..., t], truth[..., t]) for t in range(x.shape[2])])
        first, mean = compute_psnr(x[..., :8], truth[..., :8]), compute_psnr(x, truth)
        print(f"| {method} | {first:.2f} | {mean:.2f} | {ssim:.3f} |", flush=True)


def report_motions():
    """At 128²: "tv", "auto", and "auto" under noise of 0.05."""
    rng = np.random.default_rng(2)
    for name, truth, mask, y in simulate_exposures(128):
        cases = [(y, "tv"), (y, "auto"), (rng.normal(y, 0.05), "auto")]
        print_row(name, [pj.reconstruct("snapshot", v, mask, method=m) for v, m in cases], truth)


def report_peers():
    """At 64², for time's sake: "auto", PnP-FFDNet and PnP-FastDVDnet."""
    runs = partial(pj.reconstruct, "snapshot"), run_published_ffdnet, run_published_fastdvdnet
    for name, truth, mask, y in simulate_exposures(64):
        print_row(name, [run_method(y, mask) for run_method in runs], truth)


def plot_quality_against_time():
    """On a 64² crop of the first exposure."""
    truth, mask, y = (array[96:160, 96:160, :8] for array in load_traffic())
    jobs = {f'"{name}"': partial(pj.reconstruct, "snapshot", method=name) for name in METHODS}
    points = {}
    for name, run_method in (jobs | PUBLISHED).items():
        score, start = compute_psnr(run_method(y[..., 0], mask), truth), time.perf_counter()
        np.asarray(run_method(y[..., 0], mask))
        points[name] = time.perf_counter() - start, score
        print(f"| {name} | {score:.2f} | {points[name][0]:.2f} s |", flush=True)
    save_plot(points)


def save_plot(points):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, point in points.items():
        axes.plot(*point, "o", color="C1" if name in PUBLISHED else "C0")
        axes.annotate(name, point, (0, 6), textcoords="offset points", ha="center", size=9)
    axes.set(xscale="log", xlabel="Warm time (s)", ylabel="PSNR (dB)")
    axes.margins(0.12)
    figure.savefig(Path(__file__).parents[1] / "docs/figures/snapshot-methods.png", dpi=120)


if __name__ == "__main__":
    parts = {
        "published": report_published,
        "traffic": report_traffic,
        "motions": report_motions,
        "peers": report_peers,
        "plot": plot_quality_against_time,
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
