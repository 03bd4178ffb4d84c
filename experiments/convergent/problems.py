"""Simulated inverse problems whose data terms are not strongly convex, or barely."""

import functools

import h5py
import numpy as np

import pnpjax as pj
from pnpjax import operators

KINDS = ("Levin blur", "Gaussian blur", "50% inpainting", "MRI", "super-resolution")


@functools.cache
def load_levin_kernels():
    """The eight camera-shake kernels of Levin, Weiss, Durand and Freeman (2009)."""
    with h5py.File(pj.io.fetch("deconv/Levin09.mat")) as file:
        return [np.array(file[cell]).T for cell in np.ravel(file["kernels"])]


def load_image(name):
    return pj.read(pj.io.fetch(f"images/{name}.png")) / 255


def make_operator(kind, shape, rng, kernel_index=1):
    if kind == "Levin blur":
        kernel = load_levin_kernels()[kernel_index]
        return operators.Blur(np.pad(kernel, (27 - len(kernel)) // 2), shape)  # one program for all
    if kind == "Gaussian blur":
        return operators.Blur(operators.gaussian_psf(13, 1.6), shape)
    if kind == "50% inpainting":
        return operators.Mask(rng.random(shape) < 0.5)
    if kind == "super-resolution":
        return operators.blur_and_downsample(operators.gaussian_psf(7, 0.8), shape, 2)
    radius = np.hypot(*np.meshgrid(*map(np.fft.fftfreq, shape), indexing="ij"))
    return operators.MaskedFourier(rng.random(shape) < np.exp(-5 * radius) + 0.05, real=True)


def simulate(operator, truth, noise, rng):
    y = np.asarray(operator(truth))
    error = rng.standard_normal(y.shape)
    if np.iscomplexobj(y):
        error = error + 1j * rng.standard_normal(y.shape)
    return pj.LeastSquares(operator, (y + noise * error * (y != 0)).astype(y.dtype))
