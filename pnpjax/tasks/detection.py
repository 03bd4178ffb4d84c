"""Anomaly detection in a cube, in one call."""

import inspect
import os
from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Bool

from pnpjax._threads import limit_blas_threads
from pnpjax.errors import InputError, require_choice
from pnpjax.hyperspectral.detection.registry import DETECTORS
from pnpjax.hyperspectral.scene import Map, prepare_scene
from pnpjax.io import LAYOUTS
from pnpjax.io.layouts import move_bands_last
from pnpjax.models import load_denoiser
from pnpjax.priors import Denoiser
from pnpjax.restoration.report import Report
from pnpjax.tasks.inputs import as_real_array, require_channels_last
from pnpjax.tasks.large_inputs import as_real_grid
from pnpjax.tiling.windowed import Windowed

_MAX_COMPONENTS = 64


def detect_anomalies(
    cube: ArrayLike | Windowed,
    *,
    method: str = "auto",
    components: int | None = None,
    denoiser: Denoiser | str | os.PathLike[str] | None = None,
    layout: str = "bands-last",
    rows: int | None = None,
    target_size: str | None = None,
) -> Map:
    """An (H, W) map of scores, higher where a pixel is more anomalous.

    Scores do not depend on the cube's units. NaN, infinite and masked values, and dead or
    constant bands, stay out of the statistics; a pixel without data scores NaN.

    Args:
        cube: Real values of any type and scale, (H, W, bands) unless `layout` says otherwise.
        method: A key of `pj.hyperspectral.DETECTORS`, such as "auto", "tlra" or "rx".
        components: How many principal components to work in; by default, those above the noise.
        denoiser: The prior of "pnp-tlra": a function, or a name or path for `pj.load_denoiser`.
            By default, a small prior that was fitted for this purpose.
        layout: "bands-last", "bands-first", "bands-by-pixels" or "pixels-by-bands".
        rows: The image's height, for the two matrix layouts, whose pixels run along the rows.
        target_size: For "auto": "small", the default, ranks a target above the road or roof that
            it lies on. "large" also scores wide regions of a rare material.

    Example:
        >>> cube = np.random.default_rng(0).normal(size=(40, 40, 5))
        >>> cube[12, 30] += 5
        >>> divmod(int(detect_anomalies(cube).argmax()), 40)
        (12, 30)
    """
    options = {"components": components, "denoiser": denoiser, "target_size": target_size}
    return detect_anomalies_with_report(cube, method=method, layout=layout, rows=rows, **options)[0]


def detect_anomalies_with_report(
    cube: ArrayLike | Windowed,
    *,
    method: str = "auto",
    components: int | None = None,
    denoiser: Denoiser | str | os.PathLike[str] | None = None,
    layout: str = "bands-last",
    rows: int | None = None,
    target_size: str | None = None,
) -> tuple[Map, Report]:
    """`detect_anomalies`, and a report of the settings and exclusions. Bands count from 1."""
    options, reported = _resolve_options(method, components, denoiser, target_size)
    require_choice("layout", layout, LAYOUTS)
    values: Any = as_real_grid(cube, "cube")
    values = move_bands_last(values, layout, rows, column_major=False)
    if values.ndim != 3:
        raise InputError(
            f"the cube must have shape (H, W, bands), not {values.shape}; for a matrix of "
            "spectra give its layout (bands-by-pixels or pixels-by-bands) and rows"
        )
    require_channels_last(values.shape, "cube")
    with limit_blas_threads():
        scene, padding = prepare_scene(values)
        scores, choices = DETECTORS[method](scene, **options)
    # Padding was never declared missing, so it gets the lowest score.
    scores = np.array(scores, values.dtype)
    scores[~scene.valid], scores[padding] = np.nan, 0
    size = dict(zip(("rows", "columns", "bands"), values.shape, strict=True))
    return scores, Report({"method": method, **reported, **size, **scene.facts, **choices})


def flag_anomalies(scores: ArrayLike, share: float) -> Bool[np.ndarray, "rows columns"]:
    """The highest-scoring `share` of the pixels that have a score, less any tied at the edge.

    Example:
        >>> flag_anomalies(np.array([[1.0, 9.0, np.nan, 2.0, 3.0]]), 0.25).tolist()
        [[False, True, False, False, False]]
    """
    validate_fraction(share)
    scores = as_real_array(scores, "score map")
    descending = np.sort(scores[~np.isnan(scores)])[::-1]
    count = max(1, round(share * len(descending)))
    return scores > (descending[count] if count < len(descending) else -np.inf)


def validate_fraction(share: float) -> None:
    """Raise `InputError` unless `share` lies strictly between 0 and 1."""
    if not 0 < share < 1:
        raise InputError(f"share must lie between 0 and 1, such as 0.01 for 1%, not {share}")


def _resolve_options(
    method: str, components: Any, denoiser: Any, target_size: Any
) -> tuple[dict[str, Any], dict[str, str]]:
    """The detector's keyword arguments, and those of them that the report names."""
    require_choice("method", method, DETECTORS)
    accepted = inspect.signature(DETECTORS[method]).parameters
    given = {"components": components, "denoiser": denoiser, "target_size": target_size}
    options = {name: value for name, value in given.items() if value is not None}
    for name in options.keys() - accepted.keys():
        raise InputError(f"the method {method} takes no {name}")
    if components is not None:
        if components not in range(1, _MAX_COMPONENTS + 1):
            raise InputError(f"components must be from 1 to {_MAX_COMPONENTS}, not {components}")
        options["components"] = int(components)
    if "denoiser" not in accepted:
        return options, {}
    if callable(denoiser):
        return options, {"denoiser": getattr(denoiser, "__name__", type(denoiser).__name__)}
    if denoiser is None:
        return options, {"denoiser": "fitted"}
    name = os.fspath(denoiser)
    return options | {"denoiser": load_denoiser(name)}, {"denoiser": name}
