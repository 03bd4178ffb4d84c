"""The MRI and Poisson problems of Ryu et al. (2019), and their scripts' settings."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np

import pnpjax as pj


def load_mri_problem(image="Brain", mask="Random"):
    """The truth, the mask, and unitary k-space that has noise at unmeasured frequencies too."""
    truth = pj.read(pj.io.fetch(f"mri/{image}.jpg")) / 255
    sampled = pj.read(f"{pj.io.fetch(f'mri/Q_{mask}30.mat')}:Q1")
    noise = 3 * pj.read(pj.io.fetch("mri/noises.mat"))
    return truth, sampled, (sampled * np.fft.fft2(truth) + noise) / 256


def load_poisson_problem():
    """The truth, whose peak is 1, and its counts."""
    file = pj.io.fetch("poisson/poisson_demo.mat")
    return pj.read(f"{file}:clean") / 255, pj.read(f"{file}:noisy")


class RealPart(pj.LeastSquares):
    """The script's data step: the one for complex images, and then its real part."""

    def initial_guess(self):
        return super().initial_guess().real

    def warm_prox(self, v, t, warm):
        return super().warm_prox(v, t, warm)[0].real, warm


class Stretched(eqx.Module):
    """The script's network: it sees the image's range mapped to `width`, about one half."""

    network: eqx.Module
    width: float

    def __call__(self, v, _):
        scale = self.width / jnp.ptp(v)
        unit = (v - v.min()) * scale + (1 - self.width) / 2
        return v - self.network.noise(unit) / scale


def run_published_mri(network, steps=100):
    """The PSNR on Brain with the random mask."""
    truth, mask, y = load_mri_problem()
    data = RealPart(pj.operators.MaskedFourier(mask), y)
    prior = Stretched(pj.load_denoiser(network), 1 + 15 / 510)
    start = np.abs(np.fft.ifft2(y, norm="ortho"))
    x = pj.drs(data, prior, lam=1.0, rho=1 / 4, steps=steps, x0=start).x
    return float(pj.metrics.psnr(x, truth))


def run_published_poisson(network="realsn-40", steps=100):
    """The PSNR at a peak of one count."""
    truth, counts = load_poisson_problem()
    data = pj.Poisson(pj.operators.Identity(counts.shape), counts)
    x = pj.drs(data, Stretched(pj.load_denoiser(network), 1.0), lam=1.0, rho=10.0, steps=steps).x
    return float(pj.metrics.psnr(x, truth))
