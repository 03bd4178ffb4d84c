"""Evaluation of a score map against a file of known anomalies."""

import numpy as np

from pnpjax.errors import InputError
from pnpjax.hyperspectral.scene import Map
from pnpjax.io import Raster
from pnpjax.metrics import auc, average_precision, detection_rate

_FALSE_ALARM_RATE = 1e-3


def extract_targets(labels: Raster, shape: tuple[int, ...]) -> Map:
    """1 at anomalies, 0 at the background and NaN at unlabeled pixels."""
    values = labels.with_nan()
    # Masks often declare the background as no-data, only so that a viewer shows the scene there.
    if labels.marks_gaps and not (values == 0).any():
        values = np.nan_to_num(values)
    if values.ndim == 3 and values.shape[2] in (1, 3):
        values = values.max(2)
    if values.shape != shape:
        raise InputError(f"the truth has shape {values.shape}, but the cube has {shape} pixels")
    targets = np.where(np.isnan(values), np.float32("nan"), values != 0)
    if not (targets == 0).any() or not (targets == 1).any():
        raise InputError("the truth needs both anomalous (non-zero) and background (zero) pixels")
    return targets


def evaluate_scores(scores: Map, targets: Map) -> tuple[Map, dict[str, float]]:
    """The scores of the labeled pixels, and their detection metrics."""
    labeled = np.where(np.isnan(targets), np.nan, scores)
    area = float(auc(labeled, targets))
    if np.isnan(area):
        raise InputError(
            "the scores were written, but there is no AUC: the truth's anomalies, or its "
            "background, lie wholly where the cube has no data"
        )
    return labeled, {
        "auc": area,
        "average_precision": float(average_precision(labeled, targets)),
        "detection_rate": float(detection_rate(labeled, targets, _FALSE_ALARM_RATE)),
        "false_alarm_rate": _FALSE_ALARM_RATE,
    }
