"""The importer of FastDVDnet state dicts."""

import functools

import jax
import numpy as np

from pnpjax.denoisers.fastdvdnet import FastDVDnet
from pnpjax.errors import InputError
from pnpjax.io.atomic import PathLike
from pnpjax.io.guards import wrap_io_errors
from pnpjax.models.downloads import fetch
from pnpjax.models.state_dicts import Layer, Tensors, check_layer, read_submodule, select_module
from pnpjax.models.torch_files import read_torch

# The sequences of a stage, in forward order, with each convolution's input and output channels.
_SEQUENCES = {
    "inc.convblock": [(4, 90), (90, 32)],
    "downc0.convblock": [(32, 64)],
    "downc0.convblock.3.convblock": [(64, 64)] * 2,
    "downc1.convblock": [(64, 128)],
    "downc1.convblock.3.convblock": [(128, 128)] * 2,
    "upc2.convblock.0.convblock": [(128, 128)] * 2,
    "upc2.convblock": [(128, 256)],
    "upc1.convblock.0.convblock": [(64, 64)] * 2,
    "upc1.convblock": [(64, 128)],
    "outc.convblock": [(32, 32), (32, 3)],
}


def load_fastdvdnet(path: PathLike | None = None) -> FastDVDnet:
    """The video denoiser in a checkpoint of its authors' code. No code in the file is run.

    By default it is Tassano, Delon and Veit's published model, downloaded on first use.
    """
    return _load_published() if path is None else _load_checkpoint(path)


@functools.cache
def _load_published() -> FastDVDnet:
    with jax.ensure_compile_time_eval():  # a cached value must hold no tracer
        return _load_checkpoint(fetch("weights/fastdvdnet.pth"))


def _load_checkpoint(path: PathLike) -> FastDVDnet:
    tensors = select_module(read_torch(path), "temp1.inc.convblock.0.weight")
    with wrap_io_errors("load", path):
        stages = tuple(_read_stage(tensors, name) for name in ("temp1", "temp2"))
    return FastDVDnet(jax.device_put(jax.tree.map(np.float32, stages)))


def _read_stage(tensors: Tensors, stage: str) -> tuple[Layer, ...]:
    layers = []
    for sequence, channels in _SEQUENCES.items():
        convolutions = read_submodule(tensors, f"{stage}.{sequence}")
        if len(convolutions) != len(channels):
            raise InputError(f"{stage}.{sequence} does not have {len(channels)} convolutions")
        for (name, layer), counts in zip(convolutions.items(), channels, strict=True):
            check_layer(name, layer, *counts)
            layers.append(layer)
    # The first convolution has one group per frame. As a block-diagonal kernel it runs faster.
    kernel, bias = layers[0]
    dense = np.tile(kernel, (1, 1, 3, 1)) * np.kron(np.eye(3), np.ones((4, 30)))
    return ((dense, bias), *layers[1:])
