"""The detectors that `pj.detect_anomalies` offers, each with the settings that need no labels.

A detector takes a `Scene` and keyword options, and returns a score map and its settings. To
add one, write such a function and list it in `DETECTORS`. `in_components` and `in_bands` make one
from a JAX function that scores a single tile.
"""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Array

from pnpjax.errors import InputError, require_choice
from pnpjax.hyperspectral import baselines
from pnpjax.hyperspectral.components import MAX_COMPONENTS
from pnpjax.hyperspectral.detection import pnp_tlra
from pnpjax.hyperspectral.detection.ensemble import gather_evidence
from pnpjax.hyperspectral.detection.rx import global_rx, local_rx
from pnpjax.hyperspectral.detection.tiles import Tile, over_tiles
from pnpjax.hyperspectral.detection.tlra import tlra
from pnpjax.hyperspectral.detection.tubes import Mask, tube_norms
from pnpjax.hyperspectral.scene import Map, Scene
from pnpjax.linalg.tensor import Tensor
from pnpjax.priors import Denoiser
from pnpjax.tiling.gaps import fill_by_reflection

Detection = tuple[Map, dict[str, Any]]
Detector = Callable[..., Detection]
Scorer = Callable[..., Array]
Arguments = dict[str, np.ndarray]

_MIN_SIDE = 10  # of a scene in which neighborhoods and low rank mean anything
_MAX_BANDS = 1024  # for a method that keeps several copies of a tile in all its bands


def in_components(scorer: Scorer) -> Detector:
    """A detector from `scorer(cube, valid=valid)`, which gets component images in [0, 1]."""

    def build_arguments(tile: Tile) -> Arguments:
        return {"cube": _normalize_min_max(tile.images), "valid": tile.valid}

    def detect_scene(scene: Scene, *, components: int | None = None) -> Detection:
        return _score_tiles(scene, build_arguments, scorer, components)

    return detect_scene


def in_bands(scorer: Scorer, **extras: Callable[[np.ndarray], np.ndarray]) -> Detector:
    """A detector from `scorer(cube, valid=valid)`, which gets every band stretched to [0, 1].

    Each of `extras` makes a further argument from the valid spectra of a tile, in NumPy.
    """

    def build_arguments(tile: Tile) -> Arguments:
        cube = _normalize_min_max(fill_by_reflection(tile.part.values(), tile.valid))
        extra_arguments = {name: make(cube[tile.valid]) for name, make in extras.items()}
        return {"cube": cube, "valid": tile.valid, **extra_arguments}

    def detect_scene(scene: Scene) -> Detection:
        if scene.bands.sum() > _MAX_BANDS:
            raise InputError(
                f"this method takes at most {_MAX_BANDS} bands, not {scene.bands.sum()}; average "
                "neighboring bands, or use the method auto"
            )
        scores, choices = _score_tiles(scene, build_arguments, scorer, 0)
        return scores, {"tiles": choices["tiles"]}

    return detect_scene


def _score_tiles(
    scene: Scene, arguments: Callable[[Tile], Arguments], scorer: Scorer, components: int | None
) -> Detection:
    if min(scene.valid.shape) < _MIN_SIDE:
        raise InputError(
            f"this method needs at least {_MIN_SIDE} rows and columns, not "
            f"{scene.valid.shape}; use the method rx"
        )
    return over_tiles(scene, arguments, components, eqx.Partial(_call_scorer, scorer))


@eqx.filter_jit
def _call_scorer(scorer: Scorer, arguments: Arguments) -> Array:
    return scorer(**arguments)


def _normalize_min_max(images: np.ndarray) -> np.ndarray:
    """`unit_range` before the cast to single precision, which the input's scale may exceed."""
    images = np.subtract(images, images.min((0, 1)), dtype=float)
    spans = images.max((0, 1))
    return (images / np.where(spans > 0, spans, 1)).astype(np.float32)


def _run_ensemble(
    scene: Scene, *, components: int | None = None, target_size: str = "small"
) -> Detection:
    require_choice("target_size", target_size, ("small", "large"))
    if min(scene.valid.shape) < _MIN_SIDE:
        return global_rx(scene), {"method": "rx"}
    is_large = target_size == "large"
    evidence, choices = gather_evidence(scene, components, large_objects=is_large)
    return evidence.score((1.0,) * 4), choices | {"target_size": target_size}


def _run_rx(scene: Scene) -> Detection:
    return global_rx(scene), {}


def _run_local_rx(scene: Scene, *, components: int | None = None) -> Detection:
    return over_tiles(
        scene, lambda tile: np.asarray(local_rx(tile.images, valid=tile.valid)), components
    )


def _score_tlra(cube: Tensor, valid: Mask) -> Array:
    return tube_norms(cube - tlra(cube, pivot=_choose_pivot(valid), valid=valid).x)


def _run_pnp_tlra(
    scene: Scene, *, denoiser: Denoiser | None = None, components: int | None = None
) -> Detection:
    def build_arguments(tile: Tile) -> Arguments:
        variances = np.float32(tile.variances / (tile.variances[0] or 1))
        # One shape for any number of components, so that all scenes share a compiled program.
        padding = (0, max(MAX_COMPONENTS - len(variances), 0))
        images = np.pad(tile.images, [(0, 0), (0, 0), padding])
        return {"images": images, "variances": np.pad(variances, padding), "valid": tile.valid}

    scorer = eqx.Partial(_score_pnp_tlra, pnp_tlra.load_parameters(), denoiser)
    return _score_tiles(scene, build_arguments, scorer, components)


def _score_pnp_tlra(
    parameters: Any, denoiser: Denoiser | None, images: Tensor, variances: Array, valid: Mask
) -> Array:
    features = pnp_tlra.extract_features(images, variances)
    return pnp_tlra.score_features(parameters, features, valid, _choose_pivot(valid), denoiser)


def _score_pca_tlrsr(cube: Tensor, valid: Mask) -> Array:
    return baselines.pca_tlrsr(cube, pivot=_choose_pivot(valid), valid=valid)


def _score_pta(cube: Tensor, valid: Mask) -> Array:
    return baselines.pta(cube)  # gaps are mirrored, which disturbs smoothness least


def _choose_pivot(valid: Mask) -> int:
    """Singular values before the pivot are barely penalized, so a narrow tile gets fewer."""
    return min(5, min(valid.shape) // _MIN_SIDE)


DETECTORS: dict[str, Detector] = {
    "auto": _run_ensemble,
    "tlra": in_components(_score_tlra),
    "pnp-tlra": _run_pnp_tlra,
    "rx": _run_rx,
    "local-rx": _run_local_rx,
    "rpca-rx": in_bands(baselines.rpca_rx),
    "lsmad": in_bands(baselines.lsmad),
    "gtvlrr": in_bands(baselines.gtvlrr, atoms=baselines.typical_spectra),
    "tpca": in_bands(baselines.tpca),
    "pta": in_bands(_score_pta),
    "pca-tlrsr": in_components(_score_pca_tlrsr),
    "gnltr": in_components(baselines.gnltr),
    "crd": in_bands(baselines.crd),
}
