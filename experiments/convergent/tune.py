"""The grid search behind the constants of `method="convergent"`, on Train400 crops.

    python experiments/convergent/tune.py [--weights FILE] [--count 24] [--size 128]

Each row has the mean PSNR over the initializer's after some steps, and the median number of steps
to each tolerance.
"""

import argparse
import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import equinox as eqx
import jax
import numpy as np
from problems import load_image, make_operator, simulate

import pnpjax as pj
from pnpjax.restoration.defaults import DEFAULTS
from pnpjax.solvers.annealed import solve_gradient_tikhonov

# The row of DEFAULTS that gives the initial point, its prior, and the noise levels.
CASES = {
    "Levin blur": ("deblur", "restoration", (0.01, 0.03)),
    "Gaussian blur": ("deblur", "restoration", (0.003, 0.01)),
    "50% inpainting": ("inpaint", "default", (0.001, 0.02)),
    "MRI": ("mri", "default", (0.001, 0.02)),
}
WEIGHTS, SIGMA_RATIOS, MIN_SIGMAS = (0.25, 0.45, 0.7), (1.1, 1.5, 2.2), (0.01,)
REPORTED_STEPS, TOLERANCES = (4, 8, 12), (3e-3, 1e-3)


@eqx.filter_jit
def initialize(solve, data, noise, is_blur):
    return solve(data, solve_gradient_tikhonov(data, noise) if is_blur else data.initial_guess())


@eqx.filter_jit
def record_history(denoiser, data, x0, truth, lam, rho):
    gain = lambda x: pj.metrics.psnr(x, truth) - pj.metrics.psnr(x0, truth)  # noqa: E731
    options = {"steps": REPORTED_STEPS[-1], "tol": 1e-9, "anderson": 3, "metric": gain}
    return pj.gradient_step(data, denoiser, lam=lam, rho=rho, x0=x0, **options).history


def search_grid(kind, args):
    row, prior, noise_levels = CASES[kind]
    denoiser, rng, lines = pj.load_denoiser(args.weights), np.random.default_rng(0), []
    for noise in noise_levels:
        solve, problems = DEFAULTS[row].build_solve(pj.load_denoiser(prior), noise), []
        for index in range(args.count):
            truth = np.float32(load_image(f"train400/test_{16 * index + 1:03d}"))
            truth = truth[-args.size :, -args.size :]
            data = simulate(make_operator(kind, truth.shape, rng, index % 8), truth, noise, rng)
            problems.append(
                (data, initialize(solve, data, np.float32(noise), "blur" in kind), truth)
            )
        data, x0, truth = jax.tree.map(lambda *leaves: np.stack(leaves), *problems)
        for weight, ratio, min_sigma in itertools.product(WEIGHTS, SIGMA_RATIOS, MIN_SIGMAS):
            lam = np.float32(weight * noise**2)
            rho = np.float32(lam / math.hypot(ratio * noise, min_sigma) ** 2)
            history = jax.vmap(record_history, (None, 0, 0, 0, None, None))(
                denoiser, data, x0, truth, lam, rho
            )
            gains = np.nanmean(history["metric"], 0)[np.subtract(REPORTED_STEPS, 1)]
            errors = np.minimum.accumulate(np.asarray(history["error"]), 1)
            counts = [np.median((errors > tol).sum(1)) + 1 for tol in TOLERANCES]
            cells = [kind, noise, weight, ratio, min_sigma, *(f"{g:+.2f}" for g in gains), *counts]
            lines.append(" | ".join(map(str, cells)))
    print("\n".join(lines), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", default="gradient-step")
    parser.add_argument("--count", type=int, default=24)
    parser.add_argument("--size", type=int, default=128)
    parser.add_argument("--kinds", nargs="+", choices=CASES, default=list(CASES))
    args = parser.parse_args()
    print(f"kind | noise | weight | ratio | min sigma | steps {REPORTED_STEPS} | {TOLERANCES}")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda kind: search_grid(kind, args), args.kinds))


if __name__ == "__main__":
    main()
