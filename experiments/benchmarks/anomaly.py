"""The detectors against a literal NumPy TLRA, the whole command, and a scene of a million pixels.

python experiments/benchmarks/anomaly.py [small] [baselines] [command] [large] [large-tlra]
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from harness import Contender, compare

ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT / "experiments"), str(ROOT / "tests")]


def make_detector(file: str, method: str) -> Callable:
    import pnpjax as pj

    cube = np.load(file)
    return lambda: pj.detect_anomalies(cube, method=method)


def make_reference_tlra(file: str) -> Callable:
    """Full SVDs in float64, with the 100 + 100 steps of the authors' code."""
    import literal_tlra as literal

    cube, rhos = np.load(file), 1e-4 * 1.1 ** np.arange(100)

    def run_reference() -> np.ndarray:
        x = literal.extract_features(cube, 16)
        background = literal.solve_representation(x, literal.robust_pca(x, 0.06, rhos), 0.05, rhos)
        return literal.compute_tube_norms(x - background)[..., 0]

    return run_reference


def build_contenders(file: str, methods: list[str]) -> list[Contender]:
    return [
        Contender(method, make_detector, {"file": file, "method": method}) for method in methods
    ]


def time_small_scene(file: str) -> None:
    from anomaly_scenes import load_scene

    case = load_scene("airport-1")
    np.save(file, case.cube)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the literal version is slower with more
    entries = build_contenders(file, ["tlra", "auto", "pnp-tlra", "rx", "local-rx"])
    entries.append(Contender("literal TLRA", make_reference_tlra, {"file": file}))
    compare(
        "100 × 100 × 205", entries, lambda scores: f"AUC {case.compute_auc(scores):.4f}", rounds=3
    )
    del os.environ["OPENBLAS_NUM_THREADS"]


def time_baselines(file: str) -> None:
    from anomaly_scenes import load_scene

    case = load_scene("airport-1")
    np.save(file, case.cube)
    methods = ["tpca", "pca-tlrsr", "gnltr", "lsmad", "pta", "crd", "rpca-rx", "gtvlrr"]
    entries = build_contenders(file, methods)
    compare(
        "100 × 100 × 205", entries, lambda scores: f"AUC {case.compute_auc(scores):.4f}", rounds=1
    )


def time_command(file: str) -> None:
    import pnpjax as pj

    scene = str(pj.io.fetch("anomaly/abu-airport-1.mat"))
    print("\n| Command | Empty compilation cache | Again |\n|---|---|---|")
    for method in ("auto", "tlra", "pnp-tlra"):
        line = ["detect", scene, "-o", file, "--truth", scene, "--method", method]
        environment = os.environ | {"XDG_CACHE_HOME": f"{file}-{method}"}
        times = []
        for _ in range(2):
            start = time.perf_counter()
            arguments = [sys.executable, "-m", "pnpjax.cli", *line]
            subprocess.run(arguments, env=environment, check=True, capture_output=True)
            times.append(f"{time.perf_counter() - start:.1f} s")
        print(f"| {method} | {' | '.join(times)} |", flush=True)


def time_large_scene(file: str, method: str = "auto") -> None:
    """A mosaic of five AVIRIS scenes with implanted targets, whole and piece by piece."""
    from anomaly_scenes import Case, implant_rectangles, load_scene

    import pnpjax as pj

    names = ["airport-1", "airport-2", "airport-3", "urban-4", "urban-5"]
    rng = np.random.default_rng(0)
    whole = Case(np.empty((1000, 1000, 200), np.float32), *np.empty((2, 1000, 1000), bool))
    alone = []
    for index, (row, column) in enumerate(np.ndindex(10, 10)):
        cube, truth, counted = (np.rot90(x, index // 5) for x in load_scene(names[rng.integers(5)]))
        piece = Case(cube[..., :200], np.zeros_like(truth), ~truth)
        if rng.random() < 0.2:
            piece = implant_rectangles(
                Case(piece.cube, truth, counted), rng, [(1, 1), (2, 2), (3, 3)], 0.5
            )
            alone.append(piece.compute_auc(pj.detect_anomalies(piece.cube, method=method)))
        for target, part in zip(whole, piece, strict=True):
            target[100 * row : 100 * row + 100, 100 * column : 100 * column + 100] = part
    np.save(file, whole.cube)
    compare(
        "1000 × 1000 × 200",
        build_contenders(file, [method]),
        lambda scores: (
            f"AUC {whole.compute_auc(scores):.4f}; {np.mean(alone):.4f} in the pieces alone"
        ),
        rounds=1,
    )


if __name__ == "__main__":
    parts = {
        "small": time_small_scene,
        "baselines": time_baselines,
        "command": time_command,
        "large": time_large_scene,
    }
    parts["large-tlra"] = lambda file: time_large_scene(file, "tlra")
    with tempfile.TemporaryDirectory() as directory:
        for part in sys.argv[1:] or parts:
            parts[part](f"{directory}/cube.npy")
