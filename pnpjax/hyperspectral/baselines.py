"""The detectors that papers on anomaly detection compare with.

Each maps one tile to its scores, and takes `jit` and `vmap`. `pj.detect_anomalies` adds the
scaling of the bands, the tiling and the care for missing data.
"""

from pnpjax.hyperspectral.detection.baselines.crd import crd
from pnpjax.hyperspectral.detection.baselines.gtvlrr import gtvlrr
from pnpjax.hyperspectral.detection.baselines.lsmad import lsmad
from pnpjax.hyperspectral.detection.baselines.pta import pta
from pnpjax.hyperspectral.detection.baselines.rpca_rx import rpca_rx
from pnpjax.hyperspectral.detection.baselines.spectral_graph import typical_spectra
from pnpjax.hyperspectral.detection.baselines.tensor_representation import gnltr, pca_tlrsr
from pnpjax.hyperspectral.detection.baselines.tpca import tpca

__all__ = [
    "crd",
    "gnltr",
    "gtvlrr",
    "lsmad",
    "pca_tlrsr",
    "pta",
    "rpca_rx",
    "tpca",
    "typical_spectra",
]
