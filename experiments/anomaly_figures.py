"""Detection maps, ROC curves and convergence curves, written to experiments/output/.

python experiments/anomaly_figures.py [SCENE ...]
"""

import sys

import numpy as np
from anomaly_scenes import OUTPUT, load_scene

import pnpjax as pj
from pnpjax.hyperspectral import prepare_scene, robust_pca, tlra, unit_range
from pnpjax.plot.anomalies import draw_roc, show_scene, show_scores
from pnpjax.plot.figures import create_figure

METHODS = ["auto", "tlra", "pnp-tlra", "rx", "local-rx", "lsmad", "crd"]


def plot_detections(names: list[str]) -> None:
    maps, map_axes = create_figure(len(names), 1 + len(METHODS), (2.4, 2.5))
    curves, curve_axes = create_figure(1, len(names))
    for name, row, axes in zip(names, map_axes, curve_axes[0], strict=True):
        case = load_scene(name)
        scores = {method: pj.detect_anomalies(case.cube, method=method) for method in METHODS}
        show_scene(row[0], case.cube, name, case.truth)
        for panel, (method, values) in zip(row[1:], scores.items(), strict=True):
            show_scores(panel, values, f"{method} {case.compute_auc(values):.4f}")
        draw_roc(axes, scores, case.truth)
        axes.set_title(name)
    pj.plot.save(maps, OUTPUT / "anomaly_maps.png")
    pj.plot.save(curves, OUTPUT / "anomaly_roc.png")


def plot_convergence(name: str) -> None:
    scene, _ = prepare_scene(load_scene(name).cube)
    cube = unit_range(scene.images(scene.components, 16))
    first = robust_pca(cube)
    solutions = {
        "Tensor robust PCA": first,
        "TLRA": tlra(cube, background=first),
        "PnP-TLRA": tlra(cube, pj.load_denoiser("default"), background=first),
    }
    figure, axes = create_figure(2, len(solutions), (4, 3))
    for (title, solution), (top, bottom) in zip(solutions.items(), axes.T, strict=True):
        steps = np.arange(solution.steps) + 1
        for key, values in solution.history.items():
            (top if key == "lagrangian" else bottom).plot(
                steps, values, label=key.replace("_", " ")
            )
        top.set(title=f"{title}, {name}", ylabel="Lagrangian")
        bottom.set(xlabel="Step", yscale="log")
        bottom.legend()
    pj.plot.save(figure, OUTPUT / "anomaly_convergence.png")


if __name__ == "__main__":
    OUTPUT.mkdir(exist_ok=True)
    scenes = sys.argv[1:] or ["san-diego", "airport-1", "beach-2"]
    plot_detections(scenes)
    plot_convergence(scenes[0])
