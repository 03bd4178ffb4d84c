"""The grid search behind the constants that `pj.denoise` uses for correlated noise in RGB.

    python experiments/networks/fit_refinement.py PHOTO_DIR

The examples come from a camera simulation that shares no code with the one that trained the blind
network, so they show how that network errs on cameras that it has not seen. As in real data sets,
the truth is the mean of many processed frames.
"""

import io
import itertools
import sys
from pathlib import Path

import jax
import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import color

import pnpjax as pj
from pnpjax.denoisers.blind import estimate_scale
from pnpjax.denoisers.real_noise import RealNoiseDenoiser
from pnpjax.estimation.whiteness import classify_noise

SIZE, PHOTO_COUNT, FRAME_COUNT = 192, 48, 20
SCALE_RATIOS, SIGMA_RATIOS = (1.0, 1.4, 2.0), (1.2, 1.6, 1.8, 2.0, 2.3, 3.0)
WEIGHTS = 0.0, 0.3, 0.5, 0.7
BAYER = np.eye(3)[(np.indices((SIZE, SIZE)) % 2).sum(0)]


def interpolate_samples(values, mask):
    kernel = np.outer([1, 2, 1], [1, 2, 1])
    return ndimage.convolve(values * mask, kernel) / ndimage.convolve(mask, kernel)


def make_camera(rng):
    """A function from linear RGB to a noisy JPEG frame, at random settings."""
    full_well, read_noise = 10 ** rng.uniform(2.3, 3.6), rng.uniform(1, 4)
    gains, saturation = (
        np.array([rng.uniform(1.7, 2.4), 1, rng.uniform(1.4, 2)]),
        rng.uniform(1.2, 1.8),
    )
    widths, strength = (rng.uniform(0.8, 1.8), *[rng.uniform(1.5, 5)] * 2), rng.uniform(0.3, 2)
    sharpening, quality = rng.uniform(0.2, 1), int(rng.integers(88, 99))

    def capture_frame(scene):
        electrons = rng.normal(rng.poisson(full_well * (scene * BAYER / gains).sum(2)), read_noise)
        raw = electrons / full_well * (BAYER @ gains)
        green = np.where(BAYER[..., 1], raw, interpolate_samples(raw, BAYER[..., 1]))
        rgb = np.dstack(
            [green + interpolate_samples(raw - green, mask) for mask in np.moveaxis(BAYER, 2, 0)]
        )
        gray = rgb.mean(2, keepdims=True)
        planes = []
        ycc = color.rgb2ycbcr((gray + saturation * (rgb - gray)).clip(0, 1) ** (1 / 2.2))
        for index, (plane, width) in enumerate(zip(ycc.transpose(2, 0, 1), widths, strict=True)):
            detail = plane - ndimage.gaussian_filter(plane, width)
            noise_power = (3 if index else 1) * strength * np.median(detail**2) / 0.455
            planes.append(
                plane
                - detail * noise_power / (noise_power + ndimage.uniform_filter(detail**2, 3) + 1e-9)
            )
        planes[0] += sharpening * (planes[0] - ndimage.gaussian_filter(planes[0], 1.2))
        pixels = np.uint8(255 * color.ycbcr2rgb(np.dstack(planes)).clip(0, 1) + 0.5)
        Image.fromarray(pixels).save(file := io.BytesIO(), "jpeg", quality=quality, subsampling=1)
        return np.float32(Image.open(file)) / 255

    return capture_frame


def generate_examples(photo_directory):
    rng = np.random.default_rng(0)
    for path in rng.choice(sorted(Path(photo_directory).iterdir()), PHOTO_COUNT, replace=False):
        # The photographs are about 500 pixels wide, so a sensor samples their scenes more finely.
        photo, side = Image.open(path).convert("RGB"), int(SIZE / 2 ** rng.uniform(1, 3))
        left, top = (int(rng.integers(length - side)) for length in photo.size)
        crop = photo.resize(
            (SIZE, SIZE), Image.Resampling.LANCZOS, (left, top, left + side, top + side)
        )
        scene, capture_frame = (np.asarray(crop) / 255) ** 2.2, make_camera(rng)
        y, *frames = (capture_frame(scene) for _ in range(FRAME_COUNT))
        if classify_noise(y) == "correlated":
            yield y, np.mean(frames, 0)


def main(photo_directory):
    blind, refiner = pj.load_denoiser("blind").network, pj.load_denoiser("default")
    denoise, scores, inputs = jax.jit(lambda model, y, scale: model(y, scale)), [], []
    for y, truth in generate_examples(photo_directory):
        inputs.append(pj.metrics.psnr(y, truth))
        for scale_ratio, sigma_ratio in itertools.product(SCALE_RATIOS, SIGMA_RATIOS):
            scale = scale_ratio * estimate_scale(y)
            if sigma_ratio == SIGMA_RATIOS[0]:
                plain = denoise(RealNoiseDenoiser(blind), y, scale)
            refined = denoise(RealNoiseDenoiser(blind, refiner, sigma_ratio, 1.0), y, scale)
            errors = [np.mean((plain + w * (refined - plain) - truth) ** 2) for w in WEIGHTS]
            scores.append(-10 * np.log10(errors))
    print(f"{len(inputs)} examples, input {np.mean(inputs):.2f} dB; weights {WEIGHTS}")
    means = np.reshape(scores, (len(inputs), -1, len(WEIGHTS))).mean(0)
    for ratios, row in zip(itertools.product(SCALE_RATIOS, SIGMA_RATIOS), means, strict=True):
        print("scale and sigma ratios", ratios, row.round(2))


if __name__ == "__main__":
    main(sys.argv[1])
