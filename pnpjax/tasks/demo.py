"""A deblurring problem that needs no file: a drawn harbour, shaken and with noise added."""

from typing import Any

import numpy as np
from jaxtyping import Float

from pnpjax import metrics
from pnpjax.tasks.deblurring import deblur_with_report
from pnpjax.tasks.demo_scene import draw_harbour

Image = Float[np.ndarray, "h w 3"]

NOISE = 0.01


def run_demo() -> tuple[Image, Image, Image, dict[str, Any]]:
    """The truth, the measurement, its restoration with default settings, and a report."""
    scene, psf = draw_harbour(), camera_shake()
    # Only pixels that saw the whole blur are kept, so the border is as hard as a photograph's.
    windows = np.lib.stride_tricks.sliding_window_view(scene, psf.shape, axis=(0, 1))
    y = np.einsum("hwcij,ij->hwc", windows, psf[::-1, ::-1])
    y = (y + NOISE * np.random.default_rng(0).standard_normal(y.shape)).astype(np.float32)
    margin = len(psf) // 2
    truth = scene[margin:-margin, margin:-margin]
    x, report = deblur_with_report(y, psf)
    scores = {"PSNR before": metrics.psnr(y, truth), "PSNR after": metrics.psnr(x, truth)}
    return truth, y, x, report | {name: round(float(score), 2) for name, score in scores.items()}


def camera_shake(side: int = 17) -> Float[np.ndarray, "side side"]:
    """The trace of a point of light along a curling path, with its centre of mass in the middle.

    >>> round(float(camera_shake().sum()), 5)
    1.0
    """
    time = np.linspace(0, 1, 200)
    path = side * (0.45 * time + 0.2 * np.exp(7j * time**1.4)) * np.exp(0.5j)
    path -= path.mean()
    grid = np.arange(side) - side // 2
    distances = np.abs(grid[:, None, None] * 1j + grid[:, None] - path)
    psf = np.exp(-0.5 * (distances / 0.5) ** 2).sum(axis=2)
    return (psf / psf.sum()).astype(np.float32)
