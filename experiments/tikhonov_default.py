"""How much PSNR the default of "tikhonov" loses to the best `lam`, where blur does not wrap.

    python experiments/tikhonov_default.py

Every rule uses the same unknown-boundary solver. The best `lam` is found against the truth.
"""

import numpy as np
from deblurring_cases import NOISES, Case, generate_cases
from scipy.optimize import minimize_scalar

import pnpjax as pj

RULES = ("default", "larger of GCV and likelihood", "GCV")


def compute_scores(case: Case) -> list[float]:
    """PSNR of the input, at the best `lam`, and by each of `RULES`."""

    def compute_psnr(lam: float | None) -> float:
        return float(
            pj.metrics.psnr(pj.deblur(case.y, case.psf, method="tikhonov", lam=lam), case.truth)
        )

    gcv, likelihood = (
        float(pj.deconvolution.choose_lam(case.y, case.psf, rule, window=True))
        for rule in ("gcv", "likelihood")
    )
    by_rule = [compute_psnr(lam) for lam in (None, max(gcv, likelihood), gcv)]
    search = minimize_scalar(
        lambda t: -compute_psnr(10**t), bounds=(-6, 2), options={"xatol": 0.03}
    )
    return [float(pj.metrics.psnr(case.y, case.truth)), max(-search.fun, *by_rule), *by_rule]


def main() -> None:
    print("Mean PSNR, then dB lost: mean / worst (cases that end worse than their input).\n")
    print(f"| Noise | Input | Best `lam` | {' | '.join(RULES)} |\n{'|---' * 6}|")
    for noise in NOISES:
        before, best, *by_rule = np.transpose(
            [compute_scores(case) for case in generate_cases(noise)]
        )
        losses = (
            f"{np.mean(best - psnr):.2f} / {np.max(best - psnr):.2f} ({np.sum(psnr < before)})"
            for psnr in by_rule
        )
        print(f"| {noise} | {before.mean():.2f} | {best.mean():.2f} | {' | '.join(losses)} |")


if __name__ == "__main__":
    main()
