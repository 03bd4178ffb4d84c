"""The importer of published denoisers: DnCNN, FFDNet and DRUNet."""

import math
import re
from pathlib import Path

import numpy as np

from pnpjax.denoisers import DnCNN, FFDNet
from pnpjax.denoisers.drunet import DRUNet
from pnpjax.errors import InputError
from pnpjax.io.formats import matlab
from pnpjax.io.guards import require_file, wrap_io_errors
from pnpjax.models import drunet
from pnpjax.models.state_dicts import Layer, check_chain, read_sequential, select_module
from pnpjax.models.torch_files import get_expansion_limit, read_torch


def load_network(path: Path, trained_sigma: float | None = None) -> DnCNN | FFDNet | DRUNet:
    """The network in a PyTorch or MatConvNet file. Its keys and shapes identify it."""
    from_matlab = path.suffix.lower() == ".mat"
    tensors = {} if from_matlab else read_torch(path)
    with wrap_io_errors("load", path), np.errstate(all="ignore"):
        if unet_tensors := select_module(tensors, drunet.HEAD_KEY):
            return drunet.build_drunet(unet_tensors)
        layers = _read_matconvnet_layers(path) if from_matlab else read_sequential(tensors)
        check_chain(layers)
        kernels, biases = (list(part) for part in zip(*layers.values(), strict=True))
        inputs, outputs = kernels[0].shape[2], kernels[-1].shape[3]
        if inputs == outputs:
            return DnCNN(kernels, biases, trained_sigma)
        if inputs != outputs + 1 or outputs % 4:
            raise InputError(f"no DnCNN or FFDNet maps {inputs} channels to {outputs}")
        order = np.arange(outputs)
        if from_matlab:  # MATLAB counts a 2×2 block's pixels down its columns
            order = order.reshape(-1, 2, 2).swapaxes(1, 2).ravel()
        # Tassano, Delon and Veit's version takes the noise level first, and predicts the noise.
        is_ipol = any("intermediate_dncnn" in key for key in tensors)
        kernels[0] = kernels[0][:, :, [*order + 1, 0] if is_ipol else [*order, outputs]]
        kernels[-1], biases[-1] = kernels[-1][..., order], biases[-1][order]
        return FFDNet.from_layers(kernels, biases, predicts_noise=is_ipol)


def _read_matconvnet_layers(path: Path) -> dict[str, Layer]:
    require_file(path)
    layers, limit, values = {}, get_expansion_limit(path), 0
    with matlab.open_arrays(path, limit) as arrays:

        def load_array(name: str) -> np.ndarray:
            nonlocal values
            if name not in arrays:
                return np.empty(0)
            values += math.prod(arrays[name].shape)
            if 4 * values > limit:
                raise InputError("its layers claim far more bytes than it has")
            return arrays[name].load()

        for name in arrays:
            if match := re.fullmatch(r"(net\.layers\{\d+\})\.weights\{1\}", name):
                layer, kernel = match[1], load_array(name)
                if layer + ".weights{3}" in arrays:
                    raise InputError(f"{layer} is a batch norm; merge it into its convolution")
                if np.any(load_array(layer + ".dilate") > 1):
                    raise InputError(f"{layer} is dilated, as no layer of DnCNN or FFDNet is")
                # MATLAB drops trailing axes of length one.
                kernel = kernel.reshape(kernel.shape + (1,) * (4 - kernel.ndim))
                layers[layer] = kernel, load_array(layer + ".weights{2}").ravel()
    return layers
