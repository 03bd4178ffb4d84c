"""Validated access to the tensors of a PyTorch state dict."""

import re

import numpy as np

from pnpjax.errors import InputError

Tensors = dict[str, np.ndarray]
Layer = tuple[np.ndarray, np.ndarray]  # an HWIO kernel and its bias

MAX_LAYERS = 200
_BATCH_NORM_EPSILON = 1e-5


def select_module(tensors: Tensors, key: str) -> Tensors:
    """The tensors of the module that has the entry `key`, without wrappers such as "module."."""
    prefixes = [name.removesuffix(key) for name in tensors if f".{name}".endswith(f".{key}")]
    if not prefixes:
        return {}
    return {k.removeprefix(prefixes[0]): v for k, v in tensors.items() if k.startswith(prefixes[0])}


def pop_array(tensors: Tensors, key: str, shape: tuple[int | None, ...]) -> np.ndarray:
    """Remove and return a finite float32 array of `shape`, in which None matches any length."""
    if key not in tensors:
        raise InputError(f"it lacks {key}")
    actual = tensors[key].shape
    if len(actual) != len(shape) or any(
        n not in (None, m) for n, m in zip(shape, actual, strict=True)
    ):
        raise InputError(f"{key} has shape {actual}, not {shape}")
    array = tensors.pop(key).astype(np.float32)
    if not np.isfinite(array).all():
        raise InputError(f"{key} holds NaN or infinity")
    return array


def read_submodule(tensors: Tensors, name: str) -> dict[str, Layer]:
    """`read_sequential` of the direct children of the module `name`."""
    pattern = re.compile(rf"{re.escape(name)}\.\d+\.\w+")
    children = {key: tensor for key, tensor in tensors.items() if pattern.fullmatch(key)}
    if not children:
        raise InputError(f"it lacks {name}")
    return read_sequential(children)


def read_sequential(tensors: Tensors) -> dict[str, Layer]:
    """The convolutions of one `torch.nn.Sequential`, with its batch norms folded in."""
    modules: dict[str, dict[int, dict[str, np.ndarray]]] = {}
    for key, tensor in tensors.items():
        if match := re.fullmatch(r"(|.*\.)(\d{1,4})\.(weight|bias|running_mean|running_var)", key):
            modules.setdefault(match[1], {}).setdefault(int(match[2]), {})[match[3]] = tensor
        elif key.endswith(".weight"):
            raise InputError(f"{key} is not part of a plain stack of convolutions")
    if len(modules) != 1:
        raise InputError("it is not one plain stack of convolutions, as DnCNN and FFDNet are")
    ((prefix, sequence),) = modules.items()
    layers: dict[str, Layer] = {}
    for index, parts in sorted(sequence.items()):
        name, weight = f"{prefix}{index}", parts.get("weight", np.empty(0))
        if weight.ndim == 4:
            layers[name] = weight.transpose(2, 3, 1, 0), parts.get("bias", np.zeros(len(weight)))
        elif len(parts) == 4 and layers:
            previous, (kernel, bias) = layers.popitem()
            for part, values in parts.items():
                if values.shape != kernel.shape[3:]:
                    raise InputError(
                        f"{name}.{part} has shape {values.shape}, not {kernel.shape[3:]}"
                    )
            gain = weight / np.sqrt(parts["running_var"].astype(float) + _BATCH_NORM_EPSILON)
            layers[previous] = kernel * gain, (bias - parts["running_mean"]) * gain + parts["bias"]
        else:
            raise InputError(f"{name} is neither a convolution nor a batch norm")
    return layers


def check_layer(name: str, layer: Layer, input_count: int, output_count: int) -> None:
    """Raise `InputError` unless `layer` is a finite 3×3 convolution with these channel counts."""
    kernel, bias = layer
    expected = (3, 3, input_count, output_count)
    if kernel.shape != expected or bias.shape != (output_count,) or not kernel.size:
        raise InputError(f"the kernel of {name} has shape {kernel.shape}, not {expected}")
    if not all(np.isfinite(part.astype(np.float32)).all() for part in layer):
        raise InputError(f"{name} holds NaN or infinity")


def check_chain(layers: dict[str, Layer]) -> None:
    """`check_layer` for convolutions that each take the output of the previous one."""
    if not 0 < len(layers) <= MAX_LAYERS:
        raise InputError(f"it has {len(layers)} convolutions, not 1 to {MAX_LAYERS}")
    channel_count = None
    for name, (kernel, bias) in layers.items():
        check_layer(name, (kernel, bias), channel_count or kernel.shape[2], bias.size)
        channel_count = bias.size
