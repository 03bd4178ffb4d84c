"""The published ISTA-Net checkpoints, with the sampling matrices that they were trained for."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from pnpjax.errors import InputError, require_choice
from pnpjax.io.atomic import PathLike
from pnpjax.io.guards import wrap_io_errors
from pnpjax.io.reading import read
from pnpjax.models.downloads import fetch
from pnpjax.models.state_dicts import pop_array
from pnpjax.models.torch_files import read_torch
from pnpjax.unrolled.block_sensing import BlockSensing
from pnpjax.unrolled.ista_net import ISTANet, get_kernel_shapes

ISTA_NETS = ("istanet-25", "istanet-plus-10", "istanet-plus-25")
"""The published networks. Each name ends in its measurements per 100 pixels."""

_STORED_NAMES = {
    "lift": "conv_D",
    "forward_1": "conv1_forward",
    "forward_2": "conv2_forward",
    "backward_1": "conv1_backward",
    "backward_2": "conv2_backward",
    "project": "conv_G",
}


def load_ista_net(name: str) -> tuple[ISTANet, BlockSensing]:
    """One of `ISTA_NETS`, and the only sensing that it works with. Images must be in [0, 1].

    The weights are Zhang and Ghanem's (2018), and are downloaded on first use.
    """
    require_choice("ISTA-Net", name, ISTA_NETS)
    percent = name.rpartition("-")[2]
    matrix = read(f"{fetch(f'cs/phi_0_{percent}_1089.mat')}:phi")
    inverse = read(f"{fetch(f'cs/Initialization_Matrix_{percent}.mat')}:Qinit")
    network = read_ista_net(fetch(f"weights/{name.replace('-', '_')}.pkl"))
    return network, BlockSensing(matrix, inverse)


def read_ista_net(path: PathLike) -> ISTANet:
    """The network in any checkpoint of the authors' PyTorch code. No code in the file is run."""
    stored = {key.removeprefix("module."): value for key, value in read_torch(path).items()}
    with wrap_io_errors("load", path):
        if "fcs.0.conv1_forward" not in stored:
            raise InputError("it is not an ISTA-Net checkpoint: it lacks fcs.0.conv1_forward")
        steps = sum(key.endswith(".conv1_forward") for key in stored)
        plus, width = "fcs.0.conv_D" in stored, len(stored["fcs.0.conv1_forward"])

        def stack_stages(name: str, shape: tuple[int, ...]) -> np.ndarray:
            return np.stack([pop_array(stored, f"fcs.{k}.{name}", shape) for k in range(steps)])

        kernels = {
            name: stack_stages(_STORED_NAMES[name], shape[::-1]).transpose(0, 3, 4, 2, 1)
            for name, shape in get_kernel_shapes(plus, width).items()
        }
        weights = (
            kernels,
            stack_stages("lambda_step", (1,))[:, 0],
            stack_stages("soft_thr", (1,))[:, 0],
        )
        if stored:
            raise InputError(f"{min(stored)} is not part of an ISTA-Net")
    skeleton = eqx.filter_eval_shape(ISTANet, plus=plus, steps=steps, width=width)
    weights = jax.tree.map(jnp.asarray, weights)
    return eqx.tree_at(lambda net: (net.kernels, net.step, net.threshold), skeleton, weights)
