"""Programs lower for GPUs and TPUs, with full-precision products. No accelerator is needed."""

import re

import jax
import numpy as np
import pytest

import pnpjax as pj

IMAGE, CUBE = np.ones((16, 16), "f4"), np.ones((12, 12, 6), "f4")
PSF = np.full((3, 3), 1 / 9, "f4")


def make_program(operator, prior, solver=pj.admm, **options):
    def run_solver(lam):
        data = pj.LeastSquares(operator(), np.ones(operator().output_shape, "f4"))
        return solver(data, prior(), lam=lam, steps=2, **options).x

    return run_solver


def make_blur(boundary="periodic"):
    return pj.operators.Blur(PSF, IMAGE.shape, boundary)


PROGRAMS = {
    "default": make_program(make_blur, lambda: pj.load_denoiser("default"), rho=1.0),
    "constrained": make_program(make_blur, lambda: pj.load_denoiser("constrained"), pj.ista),
    "border": make_program(lambda: make_blur("unknown"), pj.priors.TV, pj.drs, rho=1.0),
    "radon": make_program(
        lambda: pj.operators.Radon([0, 70], (8, 8)), pj.priors.L1, pj.hqs, rho=1.0
    ),
    "matrix": make_program(lambda: pj.operators.Matrix(IMAGE[:5]), pj.priors.L1, rho=1.0),
    "bm3d": lambda sigma: pj.load_denoiser("bm3d")(CUBE[..., :3], sigma),
    "wnnm": lambda sigma: pj.load_denoiser("wnnm")(IMAGE, sigma),
    "tlra": lambda scale: pj.hyperspectral.tlra(scale * CUBE).x,
    "star-net": lambda scale: pj.io.load_cube_network("star-net")(scale * CUBE, np.eye(6)),
    "lms": lambda scale: pj.deconvolution.self_regularize(scale * IMAGE, PSF).x,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_lowered_products_use_highest_precision(name):
    traced = jax.jit(PROGRAMS[name]).trace(np.float32(0.1))
    assert traced.lower(lowering_platforms=("tpu",)).as_text()
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", text)
    assert [line for line in products if "HIGHEST" not in line] == []
    assert products or name in ("border", "lms")
