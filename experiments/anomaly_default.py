"""The default detector on harder scenes, against RX and TLRA.

python experiments/anomaly_default.py [VARIANT ...] [--seed N]
"""

import argparse

import numpy as np
from anomaly_scenes import NAMES, VARIANTS, Case, format_metrics, generate_cases, print_table

import pnpjax as pj
from pnpjax.hyperspectral import gather_evidence, prepare_scene

TOLERANCE = 0.005


def measure_case(case: Case) -> np.ndarray:
    """The metrics of `auto`, of `auto` with large targets, of RX and of TLRA."""
    evidence, _ = gather_evidence(prepare_scene(case.cube)[0])
    others = [pj.detect_anomalies(case.cube, method=method) for method in ("rx", "tlra")]
    maps = [evidence.score(), evidence.score((1, 1, 1, 1)), *others]
    return np.array([case.compute_metrics(scores) for scores in maps])


def main(variants: list[str], seed: int) -> None:
    results = {
        name: np.array([*map(measure_case, generate_cases(name, seed))]) for name in variants
    }
    rows = {name: [*map(format_metrics, figures.mean(0))] for name, figures in results.items()}
    print_table(["AUC / AP / PD", "`auto`", '`target_size="large"`', "`rx`", "`tlra`"], rows)
    print(f"\nScenes on which auto is over {TOLERANCE} of AUC below both RX and TLRA:")
    for name, figures in results.items():
        deficits = figures[:, 2:, 0].min(1) - figures[:, 0, 0]
        for index in np.flatnonzero(deficits > TOLERANCE):
            print(f"{name}, {NAMES[index]}: {deficits[index]:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("variants", nargs="*", choices=list(VARIANTS))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    main(options.variants or list(VARIANTS), options.seed)
