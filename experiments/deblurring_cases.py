"""Blurred images with a known truth, whose blur does not wrap round the edges.

Each is a 256² Set12 image, convolved and cropped to the valid part: 4 images × 2 blurs × 3
strengths of each kind of noise. No default was tuned on these images.
"""

import io
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import h5py
import numpy as np
from PIL import Image
from scipy import ndimage, signal

from pnpjax.models import fetch

# Kind of noise -> standard deviations, or JPEG qualities.
NOISES = {"white": (0.002, 0.01, 0.05), "correlated": (0.005, 0.01, 0.03), "jpeg": (95, 85, 70)}
IMAGES = {"cameraman": "01", "house": "02", "starfish": "04", "parrot": "07"}


class Case(NamedTuple):
    name: str
    y: np.ndarray
    psf: np.ndarray
    truth: np.ndarray


def make_gaussian_psf(width: float, side: int = 19) -> np.ndarray:
    profile = signal.windows.gaussian(side, width)
    return np.outer(profile, profile) / profile.sum() ** 2


def load_levin_kernels() -> list[np.ndarray]:
    """The eight camera-shake kernels of Levin, Weiss, Durand and Freeman (2009)."""
    with h5py.File(fetch("deconv/Levin09.mat")) as file:
        return [np.array(file[cell]).T for cell in np.ravel(file["kernels"])]


def add_noise(
    blurred: np.ndarray, noise: str, level: float, rng: np.random.Generator
) -> np.ndarray:
    draw = rng.normal(size=blurred.shape)
    if noise == "white":
        return blurred + level * draw
    if noise == "correlated":
        draw = ndimage.gaussian_filter(draw, 0.6)  # neighbours correlate by 0.45
        return blurred + level * draw / draw.std()
    pixels = np.rint(255 * np.clip(blurred + 0.005 * draw, 0, 1)).astype(np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "jpeg", quality=level)
    return np.asarray(Image.open(file)) / 255


def generate_cases(noise: str = "white", seed: int = 0) -> Iterator[Case]:
    """The 24 cases of one kind of noise, in float32 and of one size, with values in 0 to 1."""
    rng = np.random.default_rng(seed)
    blurs = {"gaussian": make_gaussian_psf(2.0), "shake": load_levin_kernels()[0]}
    for image, number in IMAGES.items():
        sharp = np.asarray(Image.open(fetch(f"images/set12/{number}.png")).convert("L")) / 255
        for blur, psf in blurs.items():
            blurred, margin = signal.fftconvolve(sharp, psf, "valid"), len(psf) // 2
            truth = sharp[margin:-margin, margin:-margin]
            for level in NOISES[noise]:
                arrays = add_noise(blurred, noise, level, rng), psf, truth
                name = f"{image}, {blur}, {noise} {level}"
                yield Case(name, *(array.astype(np.float32) for array in arrays))


def generate_dpir_cases() -> Iterator[Case]:
    """DPIR's test: Set12 images 1, 2 and 5, periodic Levin blurs 2 and 4, noise 0.01 and 0.03."""
    rng, kernels = np.random.default_rng(0), load_levin_kernels()
    for index, level, number in itertools.product((1, 3), (0.01, 0.03), ("01", "02", "05")):
        sharp = np.asarray(Image.open(fetch(f"images/set12/{number}.png")).convert("L")) / 255
        y = add_noise(ndimage.convolve(sharp, kernels[index], mode="wrap"), "white", level, rng)
        arrays = (array.astype(np.float32) for array in (y, kernels[index], sharp))
        yield Case(f"{number}, kernel {index + 1}, noise {level}", *arrays)
