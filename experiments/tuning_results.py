"""How well tuning by gradient works, on the cameraman under a Gaussian blur and on Set12.

python experiments/tuning_results.py [tv] [denoiser] [schedule] [implicit]
"""

import sys

import jax
import numpy as np
import skimage.data

import pnpjax as pj
from pnpjax.tuning import SURE, Truth, Withheld, fit, sweep

NOISE = 0.01
CAMERA = (skimage.data.camera() / 255).reshape(256, 2, 256, 2).mean((1, 3)).astype(np.float32)


def make_problem(truth, seed=0):
    blur = pj.operators.Blur(pj.operators.gaussian_psf(9, 1.6), truth.shape)
    noise = np.random.default_rng(seed).standard_normal(truth.shape, np.float32)
    return pj.LeastSquares(blur, blur(truth) + NOISE * noise, cg_steps=5)


def to_psnr(error):
    return -10 * np.log10(error)


def compare_objectives(name, solve, lams):
    data = make_problem(CAMERA)
    grid = sweep(solve, data, {"lam": lams}, Truth(CAMERA))
    print(f"{name}: the grid's best is {to_psnr(grid.loss):.3f} dB, at lam {grid.best['lam']:.2e}")
    for objective in (Truth(CAMERA), Withheld(), SURE(NOISE)):
        for factor in (0.01, 100):
            tuned = fit(solve, data, {"lam": factor * grid.best["lam"]}, objective)
            loss = to_psnr(grid.loss) - pj.metrics.psnr(solve(data, **tuned.best).x, CAMERA)
            print(
                f"  {type(objective).__name__:8} from {factor:4}x: lam {tuned.best['lam']:.2e} "
                f"after {len(tuned.losses)} steps, {loss:.3f} dB below",
                flush=True,
            )


def tune_tv():
    def solve(data, lam):
        return pj.admm(data, pj.priors.TV(), lam=lam, rho=25 * lam, steps=30)

    compare_objectives("TV", solve, np.geomspace(1e-4, 1e-2, 41))


def tune_denoiser():
    prior = pj.load_denoiser("default")

    def solve(data, lam):
        return pj.hqs(data, prior, lam=lam, rho=lam / np.geomspace(0.2, 0.02, 8) ** 2, steps=8)

    compare_objectives("The default denoiser", solve, np.geomspace(2e-6, 2e-4, 41))


def fit_schedules():
    def load_images(names):
        return [pj.read(pj.io.fetch(f"images/{name}.png")) / np.float32(255) for name in names]

    training_images = load_images(f"train400/test_{n:03}" for n in range(1, 401, 16))
    test_images = load_images(f"set12/{n:02}" for n in range(1, 8))
    problems = [make_problem(x, seed) for seed, x in enumerate(training_images)]
    truths = [Truth(x) for x in training_images]
    for name, prior, lam, rho in [
        ("TV", pj.priors.TV(), 1e-3, 0.02),
        ("The default denoiser", pj.load_denoiser("default"), 2e-5, 0.01),
    ]:

        def solve(data, lam, rho, prior=prior):
            return pj.admm(data, prior, lam=lam, rho=rho, steps=8)

        # The constants are fitted to the test images themselves, so none could do better there.
        tests = [make_problem(x, 100 + seed) for seed, x in enumerate(test_images)]
        scores = [Truth(x, lambda x, truth: -pj.metrics.psnr(x, truth)) for x in test_images[:1]]
        scores = [Truth(x, scores[0].loss) for x in test_images]
        constant = fit(solve, problems, {"lam": lam, "rho": rho}, truths, tol=0.03).best
        oracle = fit(solve, tests, constant, scores, steps=12)
        start = {key: np.full(8, value) for key, value in constant.items()}
        learned = fit(solve, problems, start, truths, steps=40).best
        results = [solve(data, **learned).x for data in tests]
        mean = np.mean(list(map(pj.metrics.psnr, results, test_images, strict=True)))
        print(
            f"{name}, 8 steps on Set12: constants {-oracle.losses[0]:.2f} dB, or "
            f"{-oracle.loss:.2f} if fitted to Set12 itself; schedule {mean:.2f} dB",
            flush=True,
        )


def compare_gradients():
    data = make_problem(CAMERA)

    def compute_psnr(lam, steps, gradient):
        sol = pj.admm(data, pj.priors.TV(), lam=lam, rho=0.05, steps=steps, gradient=gradient)
        return pj.metrics.psnr(sol.x, CAMERA)

    differentiate = jax.jit(jax.grad(compute_psnr), static_argnums=(1, 2))
    for gradient, lengths in [("unrolled", (300, 1000)), ("implicit", (50, 300, 5000))]:
        for steps in lengths:
            compiled = differentiate.lower(2e-3, steps, gradient).compile()
            megabytes = compiled.memory_analysis().temp_size_in_bytes / 1e6
            value = f", gradient {compiled(2e-3):.2f}" if 300 <= steps <= 1000 else ""
            print(f"{gradient}, {steps} steps: {megabytes:.2f} MB{value}", flush=True)


if __name__ == "__main__":
    parts = {
        "tv": tune_tv,
        "denoiser": tune_denoiser,
        "schedule": fit_schedules,
        "implicit": compare_gradients,
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
