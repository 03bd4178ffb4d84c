"""The suite's inputs: drawn scenes of awkward sizes, on which no default was chosen."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage, signal

import pnpjax as pj

IMAGES = {"small": (97, 131), "large": (601, 803)}
CUBES = {"small": (41, 53, 37), "large": (127, 149, 89)}
MEASURED = {"small": (72, 88), "large": (232, 296)}
NOISE = 0.05


def render_dead_leaves(shape, rng):
    """Overlapping shaded discs of all sizes, which have a photograph's edges and spectrum."""
    image = np.full(shape, 0.5)
    for radius in np.sort(3 / np.sqrt(rng.uniform(0.002, 1, image.size // 150)))[::-1]:
        (row, column), extent = rng.integers(shape), int(radius) + 1
        rows, columns = np.ogrid[
            max(row - extent, 0) : min(row + extent, shape[0]),
            max(column - extent, 0) : min(column + extent, shape[1]),
        ]
        shade = rng.uniform(0.2, 0.8) + rng.uniform(-0.1, 0.1) * (rows - row) / radius
        inside = np.hypot(rows - row, columns - column) < radius
        image[rows, columns] = np.where(inside, shade, image[rows, columns])
    return ndimage.gaussian_filter(image, 0.5)


def make_images(size, rng):
    """A noisy image, and a blurred one whose blur reaches beyond its frame."""
    psf = ndimage.gaussian_filter(np.pad(np.eye(7), 2), 0.7)
    psf /= psf.sum()
    wider = render_dead_leaves(np.add(IMAGES[size], 10), rng)
    truth = wider[5:-5, 5:-5]
    noisy = rng.normal(truth, NOISE)
    blurred = rng.normal(signal.fftconvolve(wider, psf, "valid"), 0.01)
    return {"image": truth, "noisy": noisy, "blurred": blurred, "psf": psf}


def make_cubes(size, rng):
    """Five materials mixed, with a sixth in a few small targets."""
    *shape, bands = CUBES[size]
    spectra = 0.5 + 0.25 * np.sin(rng.uniform(2, 9, (6, 1)) * np.linspace(1, 2, bands))
    abundances = np.dstack([render_dead_leaves(shape, rng) ** 3 for _ in range(5)])
    truth = abundances / abundances.sum(2, keepdims=True) @ spectra[:5]
    targets = ndimage.maximum_filter(rng.random(shape) < 0.002, 2)
    truth[targets] = 0.7 * truth[targets] + 0.3 * spectra[5]
    noisy = rng.normal(truth, rng.uniform(0.01, NOISE, bands))
    return {"cube": truth, "noisy-cube": noisy, "targets": targets}


def make_measurements(size, rng):
    """For each kind of `pj.reconstruct`: its input, under that name, and what else it takes."""
    shape = MEASURED[size]
    x = render_dead_leaves(shape, rng)
    radius = np.hypot(*np.meshgrid(*map(np.fft.fftfreq, shape), indexing="ij"))
    frequencies, pixels = (
        rng.random(shape) < 0.01 / (0.01 + radius**2 * 0.4),
        rng.random(shape) < 0.5,
    )
    matrix, codes = rng.normal(size=(16, 64)) / 8, rng.random((*shape, 6)) < 0.5
    video = np.dstack([np.roll(x, frame, axis=1) for frame in range(6)])
    side = min(shape)
    disk = x[:, :side] * (np.hypot(*np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]) < 0.95)
    radon = pj.operators.Radon(np.arange(0, 180, 4), disk.shape, detectors=side)
    coarse = Image.fromarray(x).resize((shape[1] // 2, shape[0] // 2), Image.Resampling.BICUBIC)
    kspace = np.fft.fft2(rng.normal(x, 0.02), norm="ortho")
    return {
        "scene": x,
        "mri": frequencies * kspace,
        "frequencies": frequencies,
        "poisson": rng.poisson(10 * x) / 10,
        "blocks": rng.normal(pj.operators.Blocks(matrix, shape)(x), 0.005),
        "matrix": matrix,
        "inpaint": pixels * rng.normal(x, 0.01),
        "pixels": pixels,
        "super-resolution": rng.normal(coarse, 0.005),
        "snapshot": np.sum(codes * video, axis=2),
        "codes": codes,
        "video": video,
        "tomography": rng.normal(radon(disk), side / 400),
        "disc": disk,
    }


def write_inputs(directory: Path) -> None:
    """Save every input as `directory/SIZE/NAME.npy`, in single precision."""
    for size in IMAGES:
        (directory / size).mkdir(parents=True, exist_ok=True)
        for make in (make_images, make_cubes, make_measurements):
            for name, array in make(size, np.random.default_rng(9)).items():
                single = np.complex64 if np.iscomplexobj(array) else np.float32
                np.save(directory / size / f"{name}.npy", np.asarray(array, single))
