"""Fits the coefficients of `pnpjax.denoisers.texture_gate` to the packaged blind network.

    python experiments/networks/fit_texture_gate.py PHOTO_DIR

PHOTO_DIR holds the network's training photographs. Gray crops come from Train400; its first 16
images are held out. The objective is the mean PSNR gain, with losses over 0.5 dB counted fourfold.
"""

import sys
from pathlib import Path

import jax
import numpy as np
from noise_simulation import add_random_noise
from PIL import Image, ImageDraw
from scipy import ndimage, optimize, special
from skimage import data

import pnpjax as pj
from pnpjax.denoisers.blind import estimate_scale
from pnpjax.denoisers.texture_gate import UNIT_COUNT, compute_features

SIZE, HELD_OUT_COUNT, PENALTY, WEIGHT_DECAY = 128, 16, 3, 3e-4
KIND_WEIGHTS = {"faint": 1, "texture": 2, "correlated": 4, "mixed": 3, "held out": 0}


def render_text(rng):
    page, size = Image.new("L", (2 * SIZE, 2 * SIZE), 255), int(rng.integers(9, 15))
    lines = ("".join(rng.choice(list("abcdefghijklmnopqrstuvwxyz.,    "), 70)) for _ in range(28))
    ImageDraw.Draw(page).text((0, 0), "\n".join(lines), fill=0, spacing=2, font_size=size)
    return np.asarray(page)


def generate_examples(photo_directory):
    """Triples of a kind, a clean crop and its noisy version."""
    rng, add_mixed_noise = np.random.default_rng(0), jax.jit(add_random_noise)

    def crop(image):
        top, left = (rng.integers(side - SIZE) for side in image.shape[:2])
        return np.float32(image[top : top + SIZE, left : left + SIZE] / 255)

    def add_white_noise(x, level):
        return x + level / 255 * rng.standard_normal(x.shape)

    def add_correlated_noise(x):
        noise = ndimage.gaussian_filter(rng.standard_normal(x.shape), rng.uniform(0.5, 1.1))
        return x + rng.uniform(0.015, 0.07) * noise / noise.std()

    for index, path in enumerate(pj.io.fetch_all("images/train400")):
        x = pj.read(path)[:SIZE, :SIZE] / 255
        if index < HELD_OUT_COUNT:
            yield from (("held out", x, add_white_noise(x, level)) for level in (1, 3))
            continue
        yield "faint", x, add_white_noise(x, rng.choice([1, 3]))
        if index % 2:
            yield "correlated", x, add_correlated_noise(x)
    textures = [data.grass()[SIZE:], data.gravel(), data.gravel()[::2, ::2], data.brick()[::2, ::2]]
    for index in range(60):
        x = crop(textures[index % 4] if index % 3 else render_text(rng))
        yield "texture", x, add_white_noise(x, rng.choice([1, 3]))
    for index, path in enumerate(sorted(Path(photo_directory).iterdir())[::3]):
        color = crop(np.asarray(Image.open(path).convert("RGB")))
        x = color if index % 2 else color.mean(2)
        y = np.asarray(add_mixed_noise(jax.random.key(index), color, x.ndim == 2))
        yield "mixed", x, y if index % 2 else y[..., 0]
        if index % 4 == 1:
            yield "faint", x, add_white_noise(x, rng.choice([1, 3]))
        elif index % 4 == 0:
            yield "correlated", x, add_correlated_noise(x)


def measure_examples(examples):
    """Each example's kind, features, and mean products of its noise n and residual r."""
    network, get_features, rows = pj.load_denoiser("blind"), jax.jit(compute_features), []
    for kind, x, y in examples:
        y = np.atleast_3d(np.float32(y))
        scale, n = estimate_scale(y), y - np.atleast_3d(x)
        if scale > 0 and n.std() > 1e-4:
            r = y - np.asarray(network(y))
            products = [np.mean(a * b, dtype=float) for a, b in [(n, n), (n, r), (r, r)]]
            rows.append((kind, get_features(y / scale, r / scale)[0, 0], products))
    return map(np.array, zip(*rows, strict=True))


def compute_gain(factor, products):
    """The PSNR gain of y − factor · r, and its derivative."""
    nn, nr, rr = products.T
    error = nn - 2 * factor * nr + factor**2 * rr
    return 10 * np.log10(nn / error), 20 / np.log(10) * (nr - factor * rr) / error


def compute_factor(logits):
    """The factor of `compute_confidence`, and its derivatives."""
    units = special.expit(logits)
    rejection, boost = np.prod(1 - units[:, 1:], axis=1, keepdims=True), units[:, :1]
    derivatives = [(1 - rejection) * boost * (1 - boost), (1 + boost) * rejection * units[:, 1:]]
    return ((1 - rejection) * (1 + boost))[:, 0], np.hstack(derivatives)


def fit_coefficients(kinds, features, products):
    weights = np.array([KIND_WEIGHTS[kind] for kind in kinds]) / len(kinds)
    mean, deviation = np.r_[0, features.mean(0)[1:]], np.r_[1, features.std(0)[1:]]
    inputs = (features - mean) / deviation

    def compute_loss(parameters):
        factor, derivatives = compute_factor(inputs @ parameters.reshape(-1, UNIT_COUNT))
        gain, slope = compute_gain(factor, products)
        slope *= weights * (1 + PENALTY * (gain < -0.5))
        loss = -weights @ (gain + PENALTY * np.minimum(gain + 0.5, 0))
        gradient = -(inputs.T @ (slope[:, None] * derivatives)).ravel()
        return (
            loss + WEIGHT_DECAY * parameters @ parameters,
            gradient + 2 * WEIGHT_DECAY * parameters,
        )

    starts = np.random.default_rng(0).normal(0, 0.5, (12, inputs.shape[1] * UNIT_COUNT))
    fits = (optimize.minimize(compute_loss, start, jac=True, method="L-BFGS-B") for start in starts)
    coefficients = min(fits, key=lambda fit: fit.fun).x.reshape(-1, UNIT_COUNT) / deviation[:, None]
    coefficients[0] -= mean @ coefficients
    return coefficients.round(2)


def print_fit(kinds, features, products):
    coefficients = fit_coefficients(kinds, features, products)
    print("COEFFICIENTS =", tuple(map(tuple, coefficients.T.tolist())))
    print("| Kind | Mean gain | Worst | Gated mean | Gated worst |\n|---|---|---|---|---|")
    gains = [compute_gain(f, products)[0] for f in (1, compute_factor(features @ coefficients)[0])]
    for kind in KIND_WEIGHTS:
        cells = (f"{g[kinds == kind].mean():.2f} | {g[kinds == kind].min():.2f}" for g in gains)
        print(f"| {kind} |", " | ".join(cells), "|")


if __name__ == "__main__":
    print_fit(*measure_examples(generate_examples(sys.argv[1])))
