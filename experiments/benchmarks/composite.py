"""Primal-dual TV, 3-D TV deconvolution and 3-D deblurring beside their peers.

    python experiments/benchmarks/composite.py [primal-dual] [tv-3d] [deblur-3d]

In the first two, each library takes the fewest steps that bring the objective within 0.1% and 1%
of the minimum, at the best of the step sizes that we tried. `primal_dual` uses its default ones.
"""

import os
import sys
from pathlib import Path

import numpy as np
from harness import PEER_PYTHON, SCICO_PYTHON, Contender, compare, init_torch

IMAGE_LAM, VOLUME_LAM = 0.08, 5e-4


def setup_pnpjax_denoising(y, steps):
    import pnpjax as pj

    data, prior = pj.LeastSquares(pj.operators.Identity(y.shape), y), pj.priors.TV()
    return lambda: pj.primal_dual(data, prior, lam=IMAGE_LAM, steps=steps, objective=False).x


def setup_deepinv_denoising(y, steps, step):
    import deepinv

    y = init_torch()[0].tensor(y)[None, None]
    options = {"tau": step, "rho": 1.7, "n_it_max": steps, "crit": 0}
    return lambda: deepinv.models.TVDenoiser(**options)(y, IMAGE_LAM)[0, 0]


def setup_scico_denoising(y, steps, step):
    import jax.numpy as jnp
    from scico import functional, linop, loss, optimize

    y, gradient = jnp.asarray(y), linop.FiniteDifference(y.shape, append=0)
    terms = loss.SquaredL2Loss(y=y), IMAGE_LAM * functional.L21Norm()
    solver = optimize.PDHG(*terms, gradient, tau=step, sigma=1 / (8 * step), x0=y, maxiter=steps)
    zeros = solver.z

    def solve():  # a new solver would compile again
        solver.x, solver.z = y, zeros
        return solver.solve()

    return solve


def setup_pnpjax_deconvolution(y, psf, steps, rho, inner_steps):
    import pnpjax as pj

    data = pj.LeastSquares(pj.operators.Blur(psf, y.shape, spatial_dims=3), y)
    prior = pj.priors.TV(spatial_dims=3, inner_steps=inner_steps)
    return lambda: pj.admm(data, prior, lam=VOLUME_LAM, rho=rho, steps=steps, objective=False).x


def setup_scico_deconvolution(y, psf, steps, rho):
    import jax.numpy as jnp
    from scico import functional, linop, loss
    from scico.optimize import admm

    y, center = jnp.asarray(y), tuple(side // 2 for side in psf.shape)
    solver = admm.ADMM(
        f=loss.SquaredL2Loss(y, linop.CircularConvolve(jnp.asarray(psf), y.shape, h_center=center)),
        g_list=[VOLUME_LAM * functional.L21Norm()],
        C_list=[linop.FiniteDifference(y.shape, circular=True)],
        rho_list=[rho],
        alpha=1.8,
        x0=y,
        maxiter=steps,
        subproblem_solver=admm.CircularConvolveSolver(),
    )

    def solve():
        solver.x = y
        solver.z_list, solver.z_list_old = solver.z_init(y)
        solver.u_list = solver.u_init(y)
        return solver.solve()

    return solve


def setup_pnpjax_deblurring(y, psf):
    import pnpjax as pj

    return lambda: pj.deblur(y, psf, spatial_dims=3)


def setup_richardson_lucy(y, psf, steps):
    from skimage.restoration import richardson_lucy

    return lambda: richardson_lucy(y, psf, num_iter=steps, clip=False)


def simulate_image():
    from skimage.data import camera

    noise = np.random.default_rng(0).standard_normal((512, 512), "f4")
    return camera() / np.float32(255) + 0.1 * noise


def simulate_volume():
    """Spheres inside an empty margin, where periodic and Neumann differences agree."""
    from scipy import fft

    rng, shape = np.random.default_rng(0), (96, 96, 48)
    grid, x = np.moveaxis(np.indices(shape), 0, -1), np.zeros(shape)
    for center in rng.uniform(14, np.subtract(shape, 14), (40, 3)):
        x[np.linalg.norm(grid - center, axis=-1) < rng.uniform(2, 7)] = rng.uniform(0.3, 1)
    psf = np.exp(-np.sum(((grid[:13, :13, :13] - 6) / [1.3, 1.3, 2.4]) ** 2, -1) / 2)
    psf /= psf.sum()
    y = np.roll(fft.irfftn(fft.rfftn(x) * fft.rfftn(psf, shape)), -6, (0, 1, 2))
    return np.float32(y + 0.02 * rng.standard_normal(shape)), np.float32(psf)


def make_objective(y, psf=None):
    import pnpjax as pj

    if psf is None:
        data, prior = pj.LeastSquares(pj.operators.Identity(y.shape), y), IMAGE_LAM * pj.priors.TV()
    else:
        data = pj.LeastSquares(pj.operators.Blur(psf, y.shape, spatial_dims=3), y)
        prior = VOLUME_LAM * pj.priors.TV(spatial_dims=3)
    return lambda x: f"objective {data.value(x) + prior.value(x):.2f}"


def main(names):
    def make_contender(name, setup, **arguments):
        python = {"SCICO": SCICO_PYTHON, "DeepInverse": PEER_PYTHON}.get(name, sys.executable)
        steps = f", {arguments['steps']} steps" if "steps" in arguments else ""
        return Contender(name + steps, setup, arguments, python)

    if "primal-dual" in names:
        y = simulate_image()
        contenders = [
            make_contender("pnpjax", setup_pnpjax_denoising, y=y, steps=37),
            make_contender("DeepInverse", setup_deepinv_denoising, y=y, steps=40, step=0.06),
            make_contender("SCICO", setup_scico_denoising, y=y, steps=47, step=0.12),
        ]
        compare("Primal-dual TV denoising, 512²", contenders, make_objective(y))
    if "tv-3d" in names:
        y, psf = simulate_volume()
        contenders = [
            make_contender(
                "pnpjax", setup_pnpjax_deconvolution, y=y, psf=psf, steps=4, rho=0.04, inner_steps=3
            ),
            make_contender("SCICO", setup_scico_deconvolution, y=y, psf=psf, steps=5, rho=0.012),
        ]
        compare("TV deconvolution, 96×96×48", contenders, make_objective(y, psf))
    if "deblur-3d" in names:
        sys.path.append(str(Path(__file__).parents[1]))
        from volume_cases import compute_psnr, read_bars

        truth, y, psf = read_bars(Path(os.environ["PNPJAX_DATA"]))
        contenders = [
            make_contender("pnpjax", setup_pnpjax_deblurring, y=y, psf=psf),
            make_contender("Richardson-Lucy", setup_richardson_lucy, y=y, psf=psf, steps=20),
        ]
        compare(
            "Deblurring the hollow bars, 64×64×32",
            contenders,
            lambda x: f"{compute_psnr(x, truth, fit_gain=True):.2f} dB",
            rounds=3,
        )


if __name__ == "__main__":
    main(sys.argv[1:] or ["primal-dual", "tv-3d", "deblur-3d"])
