"""Models of hyperspectral cubes, and the anomaly detectors built on them."""

from pnpjax.hyperspectral import baselines
from pnpjax.hyperspectral.band_noise import band_noise, hysime
from pnpjax.hyperspectral.denoising.fasthyde import fasthyde
from pnpjax.hyperspectral.denoising.llrt import llrt
from pnpjax.hyperspectral.denoising.lrtdtv import lrtdtv
from pnpjax.hyperspectral.denoising.ngmeet import ngmeet
from pnpjax.hyperspectral.detection.ensemble import Evidence, gather_evidence
from pnpjax.hyperspectral.detection.registry import DETECTORS, in_bands, in_components
from pnpjax.hyperspectral.detection.rx import global_rx, local_rx
from pnpjax.hyperspectral.detection.tensor_pca import RobustPCA, robust_pca
from pnpjax.hyperspectral.detection.tlra import TLRA, tlra, unit_range
from pnpjax.hyperspectral.detection.tubes import tube_norms
from pnpjax.hyperspectral.scene import Scene, prepare_scene
from pnpjax.hyperspectral.simulation import add_noise
from pnpjax.hyperspectral.subspace import Subspace, find_subspace

__all__ = [
    "DETECTORS",
    "TLRA",
    "Evidence",
    "RobustPCA",
    "Scene",
    "Subspace",
    "add_noise",
    "band_noise",
    "baselines",
    "fasthyde",
    "find_subspace",
    "gather_evidence",
    "global_rx",
    "hysime",
    "in_bands",
    "in_components",
    "llrt",
    "local_rx",
    "lrtdtv",
    "ngmeet",
    "prepare_scene",
    "robust_pca",
    "tlra",
    "tube_norms",
    "unit_range",
]
