"""PnP-TLRA with each denoiser as its prior: mean AUC and time.

    python experiments/anomaly_denoisers.py [--all] [--noise] [PRIOR ...]

`fitted` is the default prior, `identity` no prior, and `tlra` the method without a denoiser. The
scenes are the five of the paper's own table of denoisers, or with `--all` the 15. `--noise` adds
Gaussian noise of 0.03.
"""

import argparse
import time

import numpy as np
from anomaly_scenes import NAMES, generate_cases

import pnpjax as pj

PAPER_SCENES = ["san-diego", "hydice", "airport-2", "beach-2", "urban-2"]


def return_input(x, sigma):
    return x


def measure_detector(cases: list, **options) -> tuple[float, float]:
    """The mean AUC, and the least time in seconds."""
    figures = []
    for case in cases:
        start = time.perf_counter()
        scores = pj.detect_anomalies(case.cube, **options)
        figures.append((time.perf_counter() - start, case.compute_auc(scores)))
    return np.mean(figures, 0)[1], np.min(figures, 0)[0]


def main(priors: list[str], scenes: list[str], variant: str) -> None:
    cases = [c for name, c in zip(NAMES, generate_cases(variant), strict=True) if name in scenes]
    print("| Prior | Mean AUC | Least time |\n|---|---|---|")
    for name in priors:
        denoiser = {"fitted": None, "identity": return_input}.get(name, name)
        options = {"method": "pnp-tlra", "denoiser": denoiser}
        area, seconds = measure_detector(cases, **({"method": name} if name == "tlra" else options))
        print(f"| `{name}` | {area:.4f} | {seconds:.2f} s |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    defaults = ["tlra", "fitted", "identity", "ffdnet", "bm3d", "dncnn"]
    parser.add_argument("priors", nargs="*", default=defaults)
    parser.add_argument("--all", action="store_true")
    parser.add_argument("--noise", action="store_true")
    flags = parser.parse_args()
    scenes = NAMES if flags.all else PAPER_SCENES
    main(flags.priors, scenes, "noise 0.03" if flags.noise else "as published")
