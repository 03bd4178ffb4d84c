"""Simulated scans. The sinograms are scikit-image's, and not those of the model under test."""

import numpy as np
from skimage import data, draw, transform

import pnpjax as pj

# The angles in degrees, and the noise as a share of the sinogram's peak.
SCANS = {
    "140°": (np.arange(-70.0, 71), 0.01),
    "120°, clean": (np.arange(0.0, 120), 0.001),
    "30 views": (np.arange(0.0, 180, 6), 0.005),
    "low dose": (np.arange(0.0, 180), 0.04),
}


def draw_ellipses():
    """A body with random inclusions."""
    rng, image = np.random.default_rng(0), np.zeros((400, 400))
    image[draw.ellipse(200, 200, 150, 175)] = 0.4
    for _ in range(14):
        center, radii = rng.uniform(115, 285, 2), rng.uniform(5, 45, 2)
        image[draw.ellipse(*center, *radii, rotation=rng.uniform(0, 3))] += rng.uniform(-0.15, 0.4)
    return image.clip(0)


DESIGN = {
    "Ellipses": draw_ellipses,
    "Bust": lambda: pj.read(pj.io.fetch("mri/Bust.jpg")),
    "Astronaut": lambda: data.astronaut().mean(axis=2),
}
TEST = {
    "Shepp-Logan": data.shepp_logan_phantom,
    "Brain": lambda: pj.read(pj.io.fetch("mri/Brain.jpg")),
    "Peppers": lambda: pj.read(pj.io.fetch("images/set12/03.png")),
}


def crop_to_disc(image, side):
    """`image` resized, at a peak of 1, and zero outside the circle that every view sees."""
    image = transform.resize(np.asarray(image, float), (side, side))
    inside = np.hypot(*(np.indices(image.shape) - side // 2)) < side // 2 - 1
    return np.float32(image * inside / image.max())


def simulate_scan(image, angles, noise):
    clean = transform.radon(image, angles)
    return np.float32(np.random.default_rng(0).normal(clean, noise * clean.max()))
