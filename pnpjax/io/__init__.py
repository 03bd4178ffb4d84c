"""Image and cube files with their metadata, and the functions that load and save models."""

from typing import TYPE_CHECKING, Any

from pnpjax import models
from pnpjax.io.layouts import LAYOUTS
from pnpjax.io.raster import Raster
from pnpjax.io.reading import open_raster, read, read_raster
from pnpjax.io.writing import check_values, check_writable, write

if TYPE_CHECKING:
    from pnpjax.models import (
        DENOISERS,
        Checkpoint,
        fetch,
        fetch_all,
        load_cube_network,
        load_denoiser,
        load_fastdvdnet,
        load_ista_net,
        load_weights,
        read_ista_net,
        read_torch,
        save_weights,
    )

__all__ = [
    "DENOISERS",
    "LAYOUTS",
    "Checkpoint",
    "Raster",
    "check_values",
    "check_writable",
    "fetch",
    "fetch_all",
    "load_cube_network",
    "load_denoiser",
    "load_fastdvdnet",
    "load_ista_net",
    "load_weights",
    "open_raster",
    "read",
    "read_ista_net",
    "read_raster",
    "read_torch",
    "save_weights",
    "write",
]


def __getattr__(name: str) -> Any:
    # `pj.io` is the public path of `pnpjax.models`, whose modules import JAX on first use.
    if name not in __all__:
        raise AttributeError(f"module 'pnpjax.io' has no attribute {name!r}")
    return getattr(models, name)
