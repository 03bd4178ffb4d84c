"""Simulated fluorescence volumes, and Richardson-Lucy at its best stopping point."""

import numpy as np
import tifffile
from scipy import ndimage, signal, special

KINDS = ("beads", "filaments", "nuclei", "blobs")


def simulate_volume(kind, shape, rng):
    """A volume with a peak of 1."""
    grid, volume = np.moveaxis(np.indices(shape), 0, -1), np.zeros(shape)
    count = np.prod(shape) / 1e4
    if kind == "filaments":
        for _ in range(int(2.5 * count)):
            turns = np.cumsum(rng.normal(0, 0.06, (300, 3)), 0) + rng.normal(0, 1, 3)
            path = np.cumsum(turns / np.linalg.norm(turns, axis=1, keepdims=True) / 3, 0)
            indices = (path + rng.uniform(0, shape)).astype(int) % shape
            np.add.at(volume, tuple(indices.T), rng.uniform(0.3, 1))
        volume = ndimage.gaussian_filter(volume, 0.7)
    else:
        radius, density = {"beads": (2.2, 5), "nuclei": (7, 1.2), "blobs": (2.5, 4)}[kind]
        for _ in range(int(density * count)):
            radii = radius * rng.uniform(0.6, 1.3) * rng.uniform(0.8, 1.2, 3)
            squared = np.sum(((grid - rng.uniform(0, shape)) / radii) ** 2, -1)
            profile = np.exp(-squared / 2) if kind == "blobs" else squared < 1
            volume = np.maximum(volume, rng.uniform(0.4, 1) * profile)
    if kind == "nuclei":
        texture = ndimage.gaussian_filter(rng.standard_normal(shape), 1.3)
        volume = (
            ndimage.gaussian_filter(volume * np.exp(0.25 * texture / texture.std()), 0.5) + 0.05
        )
    return volume / volume.max()


def build_psf(kind):
    """A (15, 15, 15) PSF: an elongated Gaussian, or the scalar model of a wide-field microscope."""
    rows, columns, depths = np.ogrid[-7:8, -7:8, -7:8]
    radii = np.hypot(rows, columns)
    if kind == "gaussian":
        psf = np.exp(-((radii / 1.3) ** 2 + (depths / 2.4) ** 2) / 2)
    else:
        pupil = np.linspace(0, 1, 64)
        field = special.j0(1.4 * radii[..., None] * pupil) * np.exp(
            1.3j * depths[..., None] * pupil**2
        )
        psf = abs(field @ pupil) ** 2
    return psf / psf.sum()


def simulate_case(kind, psf_kind, photons, seed, shape=(48, 48, 24)):
    """The truth, the blurred volume with shot and read noise, and the PSF. The field is cropped."""
    rng, psf = np.random.default_rng(seed), build_psf(psf_kind)
    volume = simulate_volume(kind, tuple(side + 14 for side in shape), rng)
    blurred = np.maximum(signal.fftconvolve(volume, psf, "valid"), 0)
    gain = blurred.max() / photons
    y = gain * (rng.poisson(blurred / gain) + rng.normal(0, 2, shape))
    return volume[7:-7, 7:-7, 7:-7], y.astype("f4"), psf.astype("f4")


def compute_psnr(x, truth, fit_gain=False):
    """PSNR against the truth's peak, optionally after the best scalar gain."""
    x = np.asarray(x, float)
    gain = np.vdot(x, truth) / np.vdot(x, x) if fit_gain else 1
    return 10 * np.log10(truth.max() ** 2 / np.mean((gain * x - truth) ** 2))


def find_best_richardson_lucy(y, psf, score, padding, max_steps=200):
    """The best score of scikit-image's iteration on a mirror-padded `y`, and its step count."""
    y, crop = (
        np.pad(np.maximum(y, 0), padding, "symmetric"),
        (slice(padding, -padding or None),) * 3,
    )
    x, scores = np.full_like(y, 0.5), []
    while len(scores) < max_steps and (not scores or len(scores) < np.argmax(scores) + 10):
        ratio = y / (signal.convolve(x, psf, "same") + 1e-12)
        x = x * signal.convolve(ratio, np.flip(psf), "same")
        scores.append(score(x[crop]))
    return max(scores), int(np.argmax(scores)) + 1


def read_bars(data_directory):
    """The truth, the data and the normalized PSF of EPFL's hollow bars, with depth last."""
    truth, y, psf = (
        np.moveaxis(tifffile.imread(data_directory / f"instruments/bars_{name}.tif"), 0, 2)
        for name in ("actual", "data", "kernel")
    )
    return truth.astype(float), y, psf / psf.sum()
