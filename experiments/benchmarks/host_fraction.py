"""The fraction of each default job's warm time that host code takes, and its scaling with size.

    python experiments/benchmarks/host_fraction.py [JOB ...] [--scaling] [--rounds N]

XLA runs compiled programs on its own threads, so the CPU time of the calling thread is the host
code: Python, NumPy, dispatch and copies. An accelerator would not shorten it. `--scaling` also
times a tenth of the pixels. Run one job per process for its first-call time.
"""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import ndimage

import pnpjax as pj

sys.path.append(str(Path(__file__).parents[1]))

CUBE_SIDE, BAND_COUNT, IMAGE_SIDE = 512, 100, 2048
PSF = ndimage.gaussian_filter(np.pad([[1.0]], 7), 1.6)


def mirror_to_side(array: np.ndarray, side: int) -> np.ndarray:
    padding = [(0, max(side - length, 0)) for length in array.shape[:2]]
    return np.pad(array, padding + [(0, 0)] * (array.ndim - 2), "symmetric")[:side, :side]


def add_noise(clean: np.ndarray, sigma: float) -> np.ndarray:
    noise = np.random.default_rng(0).standard_normal(clean.shape, np.float32)
    return clean.astype(np.float32) + np.float32(sigma) * noise


def build_cube(scale: float) -> np.ndarray:
    """Jasper Ridge, mirrored, with noise of 0.03."""
    import denoising_cubes

    clean = denoising_cubes.load_cube(denoising_cubes.TEST["Jasper"])[..., :BAND_COUNT]
    return add_noise(mirror_to_side(np.float32(clean), round(scale * CUBE_SIDE)), 0.03)


def build_image(scale: float) -> np.ndarray:
    from skimage import data

    return mirror_to_side(data.camera() / 255, round(scale * IMAGE_SIDE))


JOBS: dict[str, tuple[Callable, Callable[[float], np.ndarray]]] = {
    "denoise_cube": (pj.denoise_cube, build_cube),
    "detect_anomalies": (pj.detect_anomalies, build_cube),
    "denoise": (pj.denoise, lambda scale: add_noise(build_image(scale), 0.1)),
    "deblur": (
        lambda y: pj.deblur(y, PSF),
        lambda scale: add_noise(ndimage.convolve(build_image(scale), PSF), 0.01),
    ),
}


def time_calls(job: Callable, y: np.ndarray, round_count: int) -> tuple[float, float, float]:
    """The seconds of the first call, and the median wall and host seconds of the warm calls."""
    times = []
    for _ in range(1 + round_count):
        wall, host = time.perf_counter(), time.thread_time()
        np.asarray(job(y))
        times.append((time.perf_counter() - wall, time.thread_time() - host))
    return times[0][0], *np.median(times[1:], 0)


def main(names: list[str], round_count: int, with_scaling: bool) -> None:
    print("| Job | Shape | First call | Warm | Host fraction | Time over a tenth of the pixels |")
    print("|---" * 6 + "|")
    for name in names:
        job, build_input = JOBS[name]
        y = build_input(1.0)
        first, warm, host = time_calls(job, y, round_count)
        ratio = ""
        if with_scaling:
            ratio = f"{warm / time_calls(job, build_input(0.1**0.5), round_count)[1]:.1f}x"
        shape = "×".join(map(str, y.shape))
        cells = name, shape, f"{first:.2f} s", f"{warm:.2f} s", f"{host / warm:.0%}", ratio
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("jobs", nargs="*", choices=list(JOBS))
    parser.add_argument("--scaling", action="store_true")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    main(options.jobs or list(JOBS), options.rounds, options.scaling)
