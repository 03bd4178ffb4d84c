"""Denoisers by name or by file."""

import functools
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pnpjax.errors import InputError
from pnpjax.io.atomic import PathLike
from pnpjax.models import downloads, tables


def load_denoiser(name: PathLike) -> Callable[..., Any]:
    """A denoiser `(x, sigma) -> x`, from one of the names in `DENOISERS` or from a file.

    A file is either weights that this package trained (`.safetensors`), a DnCNN or FFDNet saved by
    PyTorch or MatConvNet, or a DRUNet state dict. No code in it is run. The DnCNN and FFDNet names
    are downloaded on first use. `"blind"` ignores `sigma`, so it is not a plug-and-play prior.

    >>> import numpy as np
    >>> load_denoiser("nlm")(np.ones((12, 9)), 0.1).shape
    (12, 9)
    """
    if isinstance(name, str) and name in tables.DENOISERS:
        return _load_by_name(name)
    path = Path(name).expanduser()
    if not (path.suffix or path.is_file()):
        raise InputError(
            f"unknown denoiser {name!r}; give a file, or {', '.join(tables.DENOISERS)}"
        )
    return _load_file(path)


def load_prior(name: PathLike) -> Callable[..., Any]:
    """`load_denoiser` for a solver: it rejects the names that are not in `PRIORS`."""
    if name in tables.DENOISERS and name not in tables.PRIORS:
        raise InputError(f"{name!r} ignores sigma, so it cannot be a prior; use 'restoration'")
    return load_denoiser(name)


def _load_by_name(name: str) -> Any:
    if name in tables.PACKAGED_DENOISERS:
        from pnpjax.denoisers.blind_denoiser import BlindDenoiser
        from pnpjax.models.weights import load_packaged

        return BlindDenoiser(load_packaged(name)) if name == "blind" else load_packaged(name)
    if name in tables.CLASSICAL_DENOISERS:
        return pkgutil.resolve_name(tables.CLASSICAL_DENOISERS[name])()
    if name == "ffdnet":
        gray, color = _load_by_name("ffdnet-grey"), _load_by_name("ffdnet-colour")
        return type(gray)(gray.stacks | color.stacks)
    file, trained_sigma = tables.PUBLISHED_DENOISERS[name]
    return _load_published(downloads.fetch(file), trained_sigma)


@functools.cache
def _load_published(path: Path, trained_sigma: float | None) -> Any:
    import jax

    from pnpjax.models.published import load_network

    with jax.ensure_compile_time_eval():  # a cached value must hold no tracer
        return load_network(path, trained_sigma)


def _load_file(path: Path) -> Any:
    if path.suffix.lower() == ".safetensors":
        from pnpjax.models.weights import get_architecture, load_weights

        model = load_weights(path)
        if get_architecture(model) not in tables.DENOISER_ARCHITECTURES:
            kind = type(model).__name__
            raise InputError(f"{path} holds a {kind}, not a denoiser; use pj.io.load_weights")
        return model
    from pnpjax.models.published import load_network

    network = load_network(path)
    # A checkpoint does not record its noise level, but a published one is identified by its hash.
    sources = downloads.registry()
    levels = {sources[file].sha256: level for file, level in tables.PUBLISHED_DENOISERS.values()}
    level = levels.get(downloads.compute_sha256(path))
    return network if level is None else load_network(path, level)
