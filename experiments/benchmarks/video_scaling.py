"""How the times of snapshot video and of 3-D deblurring grow with the input.

python experiments/benchmarks/video_scaling.py [snapshot] [volume]
"""

import sys
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from skimage.data import camera

import pnpjax as pj

sys.path.append(str(Path(__file__).parents[1]))
from snapshot_videos import render_panning, render_video
from volume_cases import simulate_case


def make_snapshot_job(side):
    video = render_video(render_panning, camera() / 255, None, side, 8)
    mask = np.float32(np.random.default_rng(0).random(video.shape) < 0.5)
    return partial(pj.reconstruct, "snapshot", np.sum(mask * video, axis=2), mask)


def make_volume_job(side):
    _, y, psf = simulate_case("filaments", "gaussian", 500, 0, (side, side, 32))
    return partial(pj.deblur, y, psf, spatial_dims=3)


def print_scaling(make_job, sides):
    times = [min(timeit.repeat(make_job(side), number=1, repeat=2)) for side in sides]
    print(f"| {sides} | {times[0]:.2f} s | {times[1]:.2f} s | {times[1] / times[0]:.1f}x |")


if __name__ == "__main__":
    names = sys.argv[1:] or ["snapshot", "volume"]
    if "snapshot" in names:
        print_scaling(make_snapshot_job, (96, 304))
    if "volume" in names:
        print_scaling(make_volume_job, (96, 304))
