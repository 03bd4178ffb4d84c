"""Tables 3 and 4 of Yoo, "Self-Regularization Method for Image Restoration" (2016), reproduced.

    python experiments/self_regularization_tables.py

The restorations, the GCV curve and the L-curve are drawn in experiments/output/.
"""

from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

import pnpjax as pj
from pnpjax import deconvolution
from pnpjax.plot.figures import create_figure, save, show_image

# Relative error, SNR, PSNR, ISNR, and then lam or epochs, as printed.
PUBLISHED = {
    "laplacian": {
        "MDP": "0.3803 8.397 22.03 5.356 8.29e-2",
        "GCV": "0.3449 9.247 22.87 6.206 4.45e-3",
        "L-curve": "0.4509 6.917 20.55 3.876 1.00",
        "SR1": "0.3768 8.479 22.11 5.438 10",
        "SRH1": "0.3435 9.282 22.91 6.241 3.05e-3",
        "SR2": "0.3512 9.088 22.72 6.047 79",
        "SRH2": "0.3720 8.859 22.22 5.549 3.33e-4",
        "Wiener": "0.3243 9.781 23.41 6.740",
    },
    "identity": {
        "MDP": "0.3648 8.758 22.39 5.717 4.75e-4",
        "GCV": "0.3575 8.935 22.56 5.895 9.80e-5",
        "L-curve": "0.3623 8.818 22.45 5.777 4.38e-4",
        "SR1": "0.4603 6.740 20.37 3.699 169",
        "SRH1": "0.4235 7.463 21.09 4.423 1.59e-3",
        "SR2": "0.3486 9.154 22.78 6.113 1389",
        "SRH2": "0.3504 9.108 22.74 6.067 2.39e-4",
    },
}
COLUMNS = ("RE", "SNR", "PSNR", "ISNR", "lam or epochs")
TOLERANCES = {"laplacian": (1e-2, 1e-3), "identity": (1e-3, 1e-4)}
RATES = {"laplacian": 1.0, "identity": 1.5}  # the paper states 1.0, but Table 4 needs 1.5
BOUNDS = (1e-7, 1.0)  # the paper's L-curve value in Table 3 is this upper bound


class Row(NamedTuple):
    x: np.ndarray
    values: list[float]


def load_problem(path: Path) -> list[np.ndarray]:
    return [pj.read(f"{path}:{name}") for name in ("b", "PSF", "x_true")]


def compute_table(
    y: np.ndarray, psf: np.ndarray, truth: np.ndarray, smoother: str
) -> dict[str, Row]:
    def make_row(x: jax.Array, *parameter: jax.Array) -> Row:
        x = np.maximum(x, 0)  # the paper clips each result once, at the end
        values = [
            pj.metrics.relative_error(x, truth),
            pj.metrics.snr(x, truth),
            pj.metrics.psnr(x, truth, truth.max()),
            pj.metrics.isnr(x, truth, y),
        ]
        return Row(x, [value.item() for value in (*values, *parameter)])

    noise = np.asarray(y - pj.operators.Blur(psf, y.shape)(truth))
    rows = {}
    for name, rule in {"MDP": "discrepancy", "GCV": "gcv", "L-curve": "l-curve"}.items():
        sigma = np.sqrt(np.mean(noise**2)) if rule == "discrepancy" else None
        lam = deconvolution.choose_lam(y, psf, rule, smoother=smoother, sigma=sigma, bounds=BOUNDS)
        rows[name] = make_row(deconvolution.tikhonov_filter(y, psf, lam, smoother=smoother), lam)
    for number, tol in enumerate(TOLERANCES[smoother], 1):
        run = deconvolution.self_regularize(
            y, psf, smoother=smoother, rate=RATES[smoother], tol=tol
        )
        rows[f"SR{number}"] = make_row(run.iterate, run.solution.steps)
        rows[f"SRH{number}"] = make_row(run.x, run.lam)
    if "Wiener" in PUBLISHED[smoother]:  # an oracle: it knows the truth and the noise drawn
        ratio = np.abs(np.fft.rfft2(noise) / np.fft.rfft2(truth)) ** 2
        rows["Wiener"] = make_row(deconvolution.wiener_filter(y, psf, ratio))
    return rows


def find_mismatches(published: str, values: list[float]) -> list[str]:
    """List the columns that differ by over one unit in the last printed digit (epochs: at all)."""
    mismatches = []
    for column, printed, actual in zip(COLUMNS, published.split(), values, strict=False):
        unit = 0 if isinstance(actual, int) else 10.0 ** Decimal(printed).as_tuple().exponent
        if not abs(actual - float(printed)) <= unit:
            mismatches.append(column)
    return mismatches


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    y, psf, truth = load_problem(pj.io.fetch("deconv/satellite.mat"))
    images = {"truth": truth, "blurred": y}
    for number, (smoother, published) in enumerate(PUBLISHED.items(), 3):
        print(f"\nTable {number}: {smoother} smoother, learning rate {RATES[smoother]}\n")
        print(f"| | Published {', '.join(COLUMNS)} | Ours | Differs in |\n|---|---|---|---|")
        for name, (x, values) in compute_table(y, psf, truth, smoother).items():
            actual = " ".join(f"{value:.5g}" for value in values)
            mismatches = ", ".join(find_mismatches(published[name], values))
            print(f"| {name} | {published[name]} | {actual} | {mismatches} |")
            images[f"Table {number}, {name}: {values[0]:.4f}"] = x

    output = Path(__file__).parent / "output"
    output.mkdir(exist_ok=True)
    figure, axes = create_figure(3, 6, size=(2.4, 2.6))
    axes[-1, -1].set_axis_off()
    for panel, (title, x) in zip(axes.flat, images.items(), strict=False):
        show_image(panel, x, title, (0, truth.max()))
    save(figure, output / "satellite-restorations.png")
    save(pj.plot.gcv_curve(y, psf), output / "satellite-gcv.png")
    save(pj.plot.l_curve(y, psf, smoother="identity"), output / "satellite-l-curve.png")
    print(f"\nFigures are in {output}")


if __name__ == "__main__":
    main()
