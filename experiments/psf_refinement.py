"""Semi-blind deblurring on Set12: the parameter error and PSNR after `refine_psf`.

python experiments/psf_refinement.py [--deblur]
"""

import os
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from scipy import signal

import pnpjax as pj
from pnpjax.estimation import refine_psf

NOISE = 0.01


def build_gaussian(width):
    return pj.operators.gaussian_psf(25, width)


def build_streak(length, angle=0.5):
    """A line segment through the center, one pixel wide, with antialiased edges."""
    rows, columns = jnp.ogrid[-12:13, -12:13]
    along = columns * np.cos(angle) + rows * np.sin(angle)
    across = rows * np.cos(angle) - columns * np.sin(angle)
    kernel = jnp.clip((length + 1) / 2 - abs(along), 0, 1) * jnp.clip(1 - abs(across), 0, 1)
    return kernel / kernel.sum()


def run_case(image, build_psf, true_value, factor, is_array):
    y = signal.fftconvolve(image, np.asarray(build_psf(true_value)), "valid")
    y = np.float32(y + NOISE * np.random.default_rng(0).standard_normal(y.shape))
    start = factor * true_value
    if is_array:
        psf, warp = refine_psf(y, build_psf(start))
        direction = np.array([np.sin(0.5), np.cos(0.5)])
        value = start * np.linalg.norm(warp @ direction)
    else:
        psf, value = refine_psf(y, build_psf, start)
    if "--deblur" not in sys.argv:
        return value - true_value, np.nan, np.nan
    truth = image[12:-12, 12:-12]
    results = y, pj.deblur(y, build_psf(start)), pj.deblur(y, psf)
    blurred, unrefined, refined = (float(pj.metrics.psnr(x, truth)) for x in results)
    return value - true_value, unrefined - blurred, refined - blurred


def main():
    paths = sorted((Path(os.environ["PNPJAX_DATA"]) / "images/set12").glob("*.png"))[:7]
    images = [np.float32(pj.read(path)) / 255 for path in paths]
    print("| PSF | Start | Errors, pixels | Gain unrefined | Gain refined (minimum) |")
    print("|---|---|---|---|---|")
    for name, build_psf, value, factor, is_array in [
        ("Gaussian, width 2", build_gaussian, 2.0, 0.65, False),
        ("Gaussian, width 2", build_gaussian, 2.0, 1.35, False),
        ("Streak, length 15", build_streak, 15.0, 0.65, False),
        ("Streak, length 15", build_streak, 15.0, 1.35, False),
        ("The same as an array", build_streak, 15.0, 1.35, True),
    ]:
        errors, unrefined, refined = np.transpose(
            [run_case(image, build_psf, value, factor, is_array) for image in images]
        )
        print(
            f"| {name} | {factor - 1:+.0%} | {' '.join(f'{e:+.2f}' for e in errors)} | "
            f"{unrefined.mean():+.1f} dB | {refined.mean():+.1f} ({refined.min():+.1f}) dB |",
            flush=True,
        )


if __name__ == "__main__":
    main()
