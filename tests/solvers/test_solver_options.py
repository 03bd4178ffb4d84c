import jax
import numpy as np
import pytest
from scipy import ndimage
from skimage import data as sample_images

import pnpjax as pj
from pnpjax import priors

pytestmark = pytest.mark.usefixtures("unoptimized")

SOLVERS = [(pj.drs, {"rho": 3.0}), (pj.hqs, {"rho": 3.0}), (pj.ista, {}), (pj.fista, {})]


@pytest.mark.parametrize(("solver", "options"), SOLVERS)
def test_batched_solve_stops_like_single_solves(solver, options, rng):
    def solve(y):
        data = pj.LeastSquares(pj.operators.Mask(np.linspace(0.4, 1, 9)), y)
        sol = solver(data, priors.L1(), lam=0.1, steps=400, tol=1e-3, **options)
        return sol.x, sol.steps, priors.L1().value(sol.x)

    images = np.float32(rng.standard_normal((3, 9)) * [[0.1], [1], [30]])
    batch = jax.jit(jax.vmap(solve))(images)
    assert len(set(batch[1].tolist())) > 1
    for together, *alone in zip(batch, *map(jax.jit(solve), images), strict=True):
        np.testing.assert_allclose(together, alone, rtol=1e-4, atol=1e-6)


def test_unknown_keyword_is_rejected():
    data = pj.LeastSquares(pj.operators.Identity((2,)), np.ones(2))
    for solver, options in SOLVERS:
        with pytest.raises(TypeError, match="tolerance"):
            solver(data, priors.L1(), lam=0.1, steps=3, **options, tolerance=0.1)
    for job in (pj.denoise, pj.deblur, pj.denoise_cube, pj.detect_anomalies, pj.prox.tv):
        with pytest.raises(TypeError, match="tolerance"):
            job(np.ones((9, 9, 9)), tolerance=0.1)


def test_five_warm_tv_steps_match_twenty(rng):
    truth, psf = (
        sample_images.camera()[::8, ::8] / 255,
        np.asarray(pj.operators.gaussian_psf(9, 1.6)),
    )
    y = rng.normal(ndimage.convolve(truth, psf, mode="wrap"), 0.01)
    data = pj.LeastSquares(pj.operators.Blur(psf, y.shape), y)
    few, many = (
        pj.metrics.psnr(pj.admm(data, prior, lam=2e-3, rho=0.05, steps=30).x, truth)
        for prior in (priors.TV(inner_steps=5), priors.TV(inner_steps=20))
    )
    assert abs(few - many) < 0.02
