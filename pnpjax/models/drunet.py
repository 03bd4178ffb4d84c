"""The importer of DRUNet state dicts, in the layout of DPIR, KAIR and DeepInverse."""

import itertools

import jax
import numpy as np

from pnpjax.denoisers.drunet import DRUNet
from pnpjax.errors import InputError
from pnpjax.models.state_dicts import Tensors, pop_array

HEAD_KEY = "m_head.weight"


def build_drunet(tensors: Tensors) -> DRUNet:
    """The network of a state dict, with its widths and depths taken from the shapes and keys."""

    def pop_blocks(module: str, first: int, width: int) -> np.ndarray:
        names = (f"{module}.{index}.res" for index in itertools.count(first))
        # A sequence of one block is stored without an index.
        names = list(itertools.takewhile(lambda name: f"{name}.0.weight" in tensors, names))
        shape = (width, width, 3, 3)
        kernels = [
            [pop_array(tensors, f"{name}.{index}.weight", shape) for index in (0, 2)]
            for name in names or [f"{module}.res"]
        ]
        return np.transpose(kernels, (0, 1, 4, 5, 3, 2))

    head = pop_array(tensors, HEAD_KEY, (None, None, 3, 3))
    widths, encoder, decoder = [len(head)], [], []
    for level in (1, 2, 3):
        blocks = pop_blocks(f"m_down{level}", 0, widths[-1])
        kernel = pop_array(tensors, f"m_down{level}.{len(blocks)}.weight", (None, widths[-1], 2, 2))
        encoder.append((blocks, kernel.transpose(2, 3, 1, 0)))
        widths.append(len(kernel))
    body = pop_blocks("m_body", 0, widths[3])
    for level in (3, 2, 1):
        shape = (widths[level], widths[level - 1], 2, 2)
        kernel = pop_array(tensors, f"m_up{level}.0.weight", shape).transpose(2, 3, 0, 1)
        decoder.append((kernel, pop_blocks(f"m_up{level}", 1, widths[level - 1])))
    tail = pop_array(tensors, "m_tail.weight", (head.shape[1] - 1, widths[0], 3, 3))
    if unused := [key for key in tensors if key.startswith("m_")]:
        raise InputError(f"{unused[0]} is not part of a DRUNet")
    head, tail = head.transpose(2, 3, 1, 0), tail.transpose(2, 3, 1, 0)
    return DRUNet(*jax.device_put((head, tuple(encoder), body, tuple(decoder), tail)))
