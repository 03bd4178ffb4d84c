"""Measured against certified contraction for FBS, DRS and ADMM, and a denoiser that has no proof.

    python experiments/convergent/contraction.py

Writes convergence_factors.png and convergence_failure.png to experiments/output/.
"""

from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import pnpjax as pj
from pnpjax.plot.figures import create_figure, save
from pnpjax.solvers import Solution, certify

OUTPUT = Path(__file__).parents[1] / "output"
SIGMA = 15 / 255
BOUNDS = (0.25, 0.5, 0.75, 0.99)
ALPHAS = {"ista": np.linspace(0.2, 2.0, 10), "drs": np.geomspace(0.1, 100, 10)}
ALPHAS["admm"] = ALPHAS["drs"]


def make_deblurring_problem() -> pj.LeastSquares:
    """A sharp core with a halo: unlike most blurs, it has no zero in its spectrum."""
    truth = pj.read(pj.io.fetch("images/set12/01.png"))[32:96, 88:152] / 255
    psf = (0.25 * pj.operators.gaussian_psf(9, 1.6).astype(float)).at[4, 4].add(0.75)
    blur = pj.operators.Blur(psf, truth.shape)
    noise = SIGMA * np.random.default_rng(0).standard_normal(truth.shape)
    return pj.LeastSquares(blur, blur(truth) + noise)


def get_parameter(method: str, alpha: float) -> dict[str, float]:
    return {"step": alpha} if method == "ista" else {"rho": 1 / alpha}


def solve(
    method: str, data: pj.LeastSquares, denoiser: Callable, alpha: float, **options
) -> Solution:
    solver = {"ista": pj.ista, "drs": pj.drs, "admm": pj.admm}[method]
    return solver(data, denoiser, lam=SIGMA**2 / alpha, **get_parameter(method, alpha), **options)


def measure_contraction(solution: Solution) -> float:
    """The largest ratio of successive residuals, before rounding takes over."""
    residuals = np.asarray(solution.history["residual"])
    usable = residuals[:-1] > 1e-9 * residuals[0]
    return float(np.max(residuals[1:][usable] / residuals[:-1][usable]))


def apply_matrix(matrix: jax.Array, x: jax.Array, sigma: jax.Array) -> jax.Array:
    return matrix @ x


def measure_worst_case(method: str, alpha: float, mu: float, lipschitz: float, eps: float) -> float:
    """The contraction measured on two pixels, with the denoiser I + eps·Q for the worst rotation Q.

    One step is then z ← (M + eps·Q·N) z. The worst direction is found by search.
    """
    curvatures = np.array([mu, lipschitz])
    m = 1 - alpha * curvatures if method == "ista" else 1 / (1 + alpha * curvatures)
    n = m if method == "ista" else 2 * m - 1
    angles = np.linspace(0, np.pi / 2, 20001)
    z = np.stack([np.cos(angles), np.sin(angles)], 1)
    z = z[np.argmax(np.linalg.norm(m * z, axis=1) + eps * np.linalg.norm(n * z, axis=1))]
    angle = np.arctan2(*(m * z)[::-1]) - np.arctan2(*(n * z)[::-1])
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    start = np.linalg.solve(np.diag(m) + eps * rotation * n - np.eye(2), z)  # first step: z
    data = pj.LeastSquares(pj.operators.Matrix(np.diag(np.sqrt(curvatures))), np.zeros(2))
    denoiser = jax.tree_util.Partial(apply_matrix, jnp.eye(2) + eps * rotation)
    return measure_contraction(solve(method, data, denoiser, alpha, steps=2, x0=start))


def report_factors(data: pj.LeastSquares) -> None:
    denoisers = {eps: pj.load_denoiser("constrained").with_bound(eps) for eps in BOUNDS}
    bounds = {eps: pj.denoisers.lipschitz_upper_bound(d) for eps, d in denoisers.items()}
    figure, axes = create_figure(1, 3, (4.2, 4.0))
    print("| Method | Runs | Certified | Largest measured / certified | Worst case: largest gap |")
    print("|---|---|---|---|---|")
    for (method, alphas), panel in zip(ALPHAS.items(), axes[0], strict=True):
        rows = []
        for color_index, (eps, bound) in enumerate(bounds.items()):

            def certify_step(
                alpha: float, method: str = method, bound=bound
            ) -> pj.solvers.Certificate:
                return certify(method, data, bound, **get_parameter(method, alpha))

            mu, lipschitz = certify_step(1.0).mu, certify_step(1.0).lipschitz
            measured = [
                measure_contraction(solve(method, data, denoisers[eps], a, steps=20))
                for a in alphas
            ]
            worst = [measure_worst_case(method, a, mu, lipschitz, bound.at_most) for a in alphas]
            rows += zip([certify_step(a).factor for a in alphas], measured, worst, strict=True)
            fine = np.geomspace(alphas[0], alphas[-1], 200)
            style = {"color": f"C{color_index}"}
            panel.plot(
                fine, [certify_step(a).factor for a in fine], label=f"certified, ε = {eps}", **style
            )
            panel.plot(alphas, worst, "o", fillstyle="none", **style)
            panel.plot(alphas, measured, "x", **style)
        certified, measured, worst = np.transpose(rows)
        print(
            f"| {method.upper()} | {len(rows)} | {np.sum(certified < 1)} "
            f"| {np.max(measured / certified):.4f} | {np.max(np.abs(worst - certified)):.0e} |"
        )
        panel.axhline(1, color="grey", linewidth=0.7)
        panel.set(title=method.upper(), ylim=(0, 1.8), ylabel="contraction factor")
        panel.set(
            **{"xlabel": "step"} if method == "ista" else {"xlabel": "1 / rho", "xscale": "log"}
        )
    axes[0, 2].plot([], [], "ko", fillstyle="none", label="linear worst case")
    axes[0, 2].plot([], [], "kx", label="deblurring, constrained denoiser")
    axes[0, 2].legend(fontsize="small")
    save(figure, OUTPUT / "convergence_factors.png")


def report_divergence(data: pj.LeastSquares, alpha: float = 10.0, steps: int = 150) -> None:
    figure, axes = create_figure(1, 2, (5.0, 3.8))
    print("\n| Denoiser | Lower bound | Upper bound | Last residual / first |\n|---|---|---|---|")
    for name in ("constrained", "simplecnn-15"):
        denoiser = pj.load_denoiser(name)
        solution = solve("admm", data, denoiser, alpha, steps=steps)
        residuals = np.asarray(solution.history["residual"])
        lower = pj.denoisers.lipschitz_lower_bound(denoiser, data.y, SIGMA)
        upper = pj.denoisers.lipschitz_upper_bound(denoiser)
        change = residuals[-1] / residuals[0]
        print(f"| {name} | {lower.at_least:.3f} | {upper.at_most:.4g} | {change:.1e} |")
        axes[0, 0].semilogy(residuals, label=name)
        if proof := certify("admm", data, upper, rho=1 / alpha):
            envelope = residuals[0] * proof.factor ** np.arange(steps)
            axes[0, 0].semilogy(envelope, "k--", label=f"certified for {name}")
            partial, bounded, true = None, [], []
            for _ in range(40):
                partial = solve("admm", data, denoiser, alpha, steps=1, x0=partial)
                bounded.append(proof.distance(partial))
                true.append(np.linalg.norm(partial.x - solution.x))
            axes[0, 1].semilogy(true, label=f"{name}: distance")
            axes[0, 1].semilogy(bounded, "k--", label="certified from the last residual")
    axes[0, 0].set(xlabel="step", ylabel="residual", title=f"ADMM, rho = {1 / alpha:g}")
    axes[0, 1].set(xlabel="step", ylabel="‖x − x*‖", title="Distance to the fixed point")
    for panel in axes[0]:
        panel.legend(fontsize="small")
    save(figure, OUTPUT / "convergence_failure.png")


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    OUTPUT.mkdir(exist_ok=True)
    problem = make_deblurring_problem()
    print(f"mu = {problem.strong_convexity:.4f}, L = {problem.lipschitz:.4f}\n")
    report_factors(problem)
    report_divergence(problem)
