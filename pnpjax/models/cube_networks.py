"""Networks for hyperspectral cubes, by name or by file."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np

from pnpjax.errors import InputError
from pnpjax.io.atomic import PathLike
from pnpjax.io.guards import wrap_io_errors
from pnpjax.models.downloads import fetch
from pnpjax.models.state_dicts import Tensors, pop_array

_PACKAGED = ("star-net", "star-net-s")
_PUBLISHED = {
    "star-net-released": "weights-hsi/starnet_ckpt",
    "rcild": "weights-hsi/rcild_gaussian.pth",
    **{f"smds-net-{level}": f"weights-hsi/smdsnet_ICVL_{level}_ckpt" for level in (15, 55, 95)},
}
_SMDS_FIRST_THRESHOLD = 0.001


def load_cube_network(name: PathLike) -> Any:
    """A network `(cube, basis) -> cube`. No code in a file is run.

    Args:
        name: `"star-net"` or `"star-net-s"`, which ship with pnpjax, or a `.safetensors` file from
            `pnpjax train`: these give a `STARNet`. `"star-net-released"`, `"smds-net-15"`,
            `"smds-net-55"` and `"smds-net-95"`, which are downloaded on first use, or a checkpoint
            of their authors' programs: these give a `ReleasedSTARNet`. Likewise `"rcild"` or a
            checkpoint of its authors' gives an `RCILD`.

    >>> load_cube_network("star-net-s").robust
    True
    """
    from pnpjax.models.weights import load_packaged, load_weights
    from pnpjax.unrolled.star_net import STARNet

    if isinstance(name, str) and name in _PACKAGED:
        return load_packaged(name)
    if isinstance(name, str) and name in _PUBLISHED:
        return _load_checkpoint(fetch(_PUBLISHED[name]))
    path = Path(name).expanduser()
    if not (path.suffix or path.is_file()):
        choices = ", ".join([*_PACKAGED, *_PUBLISHED])
        raise InputError(f"unknown cube network {name!r}; give a file, or {choices}")
    if path.suffix.lower() != ".safetensors":
        return _load_checkpoint(path)
    network = load_weights(path)
    if not isinstance(network, STARNet):
        raise InputError(f"{path} holds a {type(network).__name__}, not a network for cubes")
    return network


def _load_checkpoint(path: Path) -> Any:
    import jax.numpy as jnp

    from pnpjax.models.torch_files import read_torch
    from pnpjax.unrolled.star_released import ReleasedSTARNet

    tensors = {
        name.removeprefix("state_dict.").removeprefix("module."): tensor
        for name, tensor in read_torch(path).items()
    }
    if "p.0.dncnn.0.weight" in tensors:
        with wrap_io_errors("load", path):
            return _build_rcild(tensors)
    stages = itertools.takewhile(lambda k: f"lmbda.{k}" in tensors, itertools.count())
    try:
        matrices = [[tensors[f"apply_{role}.{axis}"] for axis in range(3)] for role in "ADW"]
        first = tensors.get("l", np.full(729, _SMDS_FIRST_THRESHOLD))
        later = [tensors[f"lmbda.{k}"] * tensors.get(f"gamma_1.{k}", 1) for k in stages]
        thresholds = np.stack([t.reshape(9, 81) for t in (first, later[0], *later[1:])])
        arrays = np.reshape(matrices, (3, 3, 9, 9)), thresholds
    except (LookupError, ValueError) as error:
        raise InputError(
            f"{path} is not an RCILD, or a STAR-Net or SMDS-Net with blocks of 9×9×9"
        ) from error
    if not all(np.isfinite(array).all() for array in arrays):
        raise InputError(f"{path} holds NaN or infinity")
    return ReleasedSTARNet(*(jnp.asarray(array, jnp.float32) for array in arrays))


def _build_rcild(tensors: Tensors) -> Any:
    import jax

    from pnpjax.unrolled.rcild import RCILD

    stage_count = sum(key.endswith(".dncnn.0.weight") for key in tensors)
    layer_count = sum(key.startswith("p.0.") and key.endswith(".bias") for key in tensors)
    width = len(tensors["p.0.dncnn.0.weight"])

    def stack_stages(names: list[str], *shape: int) -> np.ndarray:
        rows = [[f"p.{stage}.dncnn.{name}" for name in names] for stage in range(stage_count)]
        array = np.array([[pop_array(tensors, key, shape) for key in row] for row in rows])
        return array.transpose(0, 1, 4, 5, 3, 2) if len(shape) == 4 else array

    inner = range(2, 2 + 3 * layer_count, 3)  # each is a convolution, a batch norm and a ReLU
    arrays = (
        stack_stages(["0.weight"], width, 1, 3, 3)[:, 0],
        stack_stages([f"{index}.weight" for index in inner], width, width, 3, 3),
        stack_stages([f"{index + 1}.weight" for index in inner], width),
        stack_stages([f"{index + 1}.bias" for index in inner], width),
        stack_stages([f"{inner.stop}.weight"], 1, width, 3, 3)[:, 0],
    )
    return RCILD(*jax.device_put(arrays))
