"""Long certified solves on five problems, beside Anderson acceleration and an uncertified prior.

    python experiments/convergent/guarantees.py

Prints a table, and writes convergence_guarantees.png to experiments/output/.
"""

from pathlib import Path

import jax
import numpy as np
from problems import KINDS, load_image, make_operator, simulate

import pnpjax as pj
from pnpjax.plot.figures import create_figure, save

OUTPUT = Path(__file__).parents[1] / "output"
STEPS, UNCERTIFIED_STEPS, TOL, MEMORY_SIZE = 5000, 1000, 1e-5, 10
NOISE, RHO, SIGMA = 0.01, 0.05, 6 / 255
PLOTTED = ("Levin blur", "50% inpainting", "MRI")


def count_steps_to_tolerance(solution):
    is_small = solution.history["residual"] <= TOL * np.linalg.norm(solution.x)
    return int(np.argmax(is_small)) + 1 if is_small.any() else None


def plot_problem(axes, kind, histories, bounds):
    for label, history in histories.items():
        steps = np.arange(1, len(history["residual"]) + 1)
        axes[1].loglog(steps, np.maximum(history["residual"], 1e-10), label=label)
        axes[2].semilogx(steps, history["metric"])
        if "objective" in history:
            axes[0].loglog(steps, history["objective"])
    axes[1].loglog(np.arange(1, len(bounds) + 1), bounds, "k--", label="certified bound")
    axes[0].set(title=kind, ylabel="objective")
    axes[1].set(ylabel="residual")
    axes[2].set(xlabel="step", ylabel="PSNR (dB)")


def main():
    jax.config.update("jax_enable_x64", True)
    truth, denoiser = load_image("set12/01")[44:76, 108:140], pj.load_denoiser("constrained")
    options = {"lam": RHO * SIGMA**2, "rho": RHO}
    options["metric"] = jax.tree_util.Partial(lambda truth, x: pj.metrics.psnr(x, truth), truth)
    figure, axes = create_figure(3, len(PLOTTED), (4.0, 2.8))
    print("| Problem | Largest rise | Residual / bound | PSNR 100 | PSNR end | Plain | Anderson |")
    for kind in KINDS:
        rng = np.random.default_rng(0)
        data = simulate(make_operator(kind, truth.shape, rng), truth, NOISE, rng)
        plain = pj.hqs(data, denoiser, steps=STEPS, **options)
        fast = pj.hqs(data, denoiser, steps=STEPS, tol=TOL, anderson=MEMORY_SIZE, **options)
        bounds = pj.solvers.certify("hqs", data, denoiser, rho=RHO).bound_residuals(plain)
        objective, residual, psnr = (plain.history[k] for k in ("objective", "residual", "metric"))
        print(
            f"| {kind} | {np.max(np.diff(objective) / objective[1:]):.0e} "
            f"| {np.max(residual / bounds):.2f} | {psnr[99]:.2f} | {psnr[-1]:.2f} "
            f"| {count_steps_to_tolerance(plain)} | {count_steps_to_tolerance(fast)} |",
            flush=True,
        )
        if kind in PLOTTED:
            network = pj.hqs(data, pj.load_denoiser("default"), steps=UNCERTIFIED_STEPS, **options)
            histories = {"constrained": plain.history, "with Anderson": fast.history}
            histories["default, uncertified"] = network.history
            plot_problem(axes[:, PLOTTED.index(kind)], kind, histories, bounds)
    axes[1, 0].legend(fontsize="small")
    OUTPUT.mkdir(exist_ok=True)
    save(figure, OUTPUT / "convergence_guarantees.png")


if __name__ == "__main__":
    main()
