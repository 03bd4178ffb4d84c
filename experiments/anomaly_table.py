"""Quality and run time of the detectors on 15 scenes, beside the published AUCs.

python experiments/anomaly_table.py [METHOD ...]
"""

import sys
import time

import numpy as np
from anomaly_published import PUBLISHED
from anomaly_scenes import METRICS, NAMES, Case, load_scene, print_table

import pnpjax as pj
from pnpjax.hyperspectral import DETECTORS

TIMED_SCENE = "airport-1"


def measure_detector(case: Case, method: str) -> list[float]:
    """The values of `METRICS`, and the seconds taken."""
    start = time.perf_counter()
    scores = pj.detect_anomalies(case.cube, method=method)
    seconds = time.perf_counter() - start
    return [*case.compute_metrics(scores), seconds]


def main(methods: list[str]) -> None:
    rows, summary = {}, {}
    for method in methods:
        if method in DETECTORS or method not in PUBLISHED:
            first = measure_detector(load_scene(TIMED_SCENE), method)[-1]
            figures = np.array([measure_detector(load_scene(name), method) for name in NAMES])
            rows[method] = [*figures[:, 0], figures[:, 0].mean()]
            warm = figures[NAMES.index(TIMED_SCENE), -1]
            summary[method] = [*figures[:, :-1].mean(0), f"{first:.2f}", f"{warm:.2f}"]
            print(
                method, *np.round(rows[method], 4), *figures.mean(0)[1:3].round(3), file=sys.stderr
            )
        if method in PUBLISHED:
            published = np.array(PUBLISHED[method]) / 1e4
            rows[f"{method}, published"] = [*published, published.mean()]
    print_table(["AUC", *NAMES, "Mean"], rows)
    print_table(["Mean", *METRICS, f"{TIMED_SCENE}, first call, s", "Warm, s"], summary)


if __name__ == "__main__":
    main(sys.argv[1:] or list({**DETECTORS, **PUBLISHED}))
