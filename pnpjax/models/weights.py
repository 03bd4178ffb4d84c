"""Trained models as safetensors files."""

import functools
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import DTypeLike

from pnpjax.errors import InputError
from pnpjax.io.atomic import PathLike
from pnpjax.io.guards import wrap_io_errors
from pnpjax.models.tables import ARCHITECTURES
from pnpjax.models.tensors import collect_arrays, fill_tree, read_tensors, write_tensors

PACKAGED = Path(__file__).parents[1] / "weights"
_KIND = "model weights"
_CUSTOM_ARCHITECTURE = "custom"


def save_weights(
    path: PathLike,
    model: Any,
    *,
    notes: Mapping[str, Any] | None = None,
    dtype: DTypeLike | None = None,
) -> None:
    """Write the arrays of `model` atomically, with its architecture and the format version.

    Args:
        path: The file, conventionally ending in `.safetensors`.
        model: One of this package's trainable models, or any pytree of arrays: a Flax NNX module,
            the variables of a Linen module, a `LinenDenoiser` or an Equinox module. To load the
            latter, pass a model of the same structure to `load_weights`.
        notes: JSON values to store in the file, such as the training settings.
        dtype: The storage type of floating-point arrays. float16 halves the size.

    >>> import tempfile, pnpjax as pj
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     save_weights(f"{directory}/a.safetensors", pj.unrolled.ALISTA(steps=3))
    ...     load_weights(f"{directory}/a.safetensors").settings
    {'steps': 3, 'support': 0.0}
    """
    arrays = collect_arrays(model)
    if not arrays:
        raise InputError(
            f"cannot save a {type(model).__name__}: it holds no arrays; "
            "for a Linen module, pass its variables"
        )
    if dtype is not None:
        with np.errstate(over="ignore"):
            arrays = {
                name: array.astype(dtype) if jnp.issubdtype(array.dtype, jnp.floating) else array
                for name, array in arrays.items()
            }
    with wrap_io_errors("write", path):
        _require_finite(arrays)
    architecture = get_architecture(model)
    is_custom = architecture == _CUSTOM_ARCHITECTURE
    settings = {"class": type(model).__name__} if is_custom else model.settings
    description = {"architecture": architecture, "settings": settings, "notes": dict(notes or {})}
    write_tensors(path, _KIND, arrays, description)


def load_weights(path: PathLike, like: Any = None) -> Any:
    """The model that `save_weights` wrote. No code from the file is run.

    Args:
        path: The file.
        like: A model with the same array names and shapes as the saved one; it is required for a
            class that is not in `ARCHITECTURES`. The result is a copy of it with the file's
            arrays, in its dtypes. It may be abstract, as from `nnx.eval_shape`.

    >>> type(load_weights(PACKAGED / "default.safetensors")).__name__
    'UNet'
    """
    with wrap_io_errors("load", path):
        arrays, description = read_tensors(path, _KIND)
        _require_finite(arrays)
        return fill_tree(_build_skeleton(description) if like is None else like, arrays)


def read_notes(path: PathLike) -> dict[str, Any]:
    """The `notes` that `save_weights` stored in the file."""
    with wrap_io_errors("load", path):
        return dict(read_tensors(path, _KIND)[1].get("notes") or {})


@functools.cache
def load_packaged(name: str) -> Any:
    """A model that ships with pnpjax, read once."""
    path = PACKAGED / f"{name}.safetensors"
    arrays, description = read_tensors(path, _KIND)
    if description["architecture"] != "unet":
        return load_weights(path)
    from flax.traverse_util import unflatten_dict

    # Tracing the initializers to check the shapes would add a tenth to a job's first call.
    with jax.ensure_compile_time_eval():  # a cached value must hold no tracer
        arrays = jax.device_put({key: array.astype(np.float32) for key, array in arrays.items()})
    unet = pkgutil.resolve_name(ARCHITECTURES["unet"])
    return unet(**description["settings"], **unflatten_dict(arrays, sep="/"))


def get_architecture(model: Any) -> str:
    """The key of the model's class in `ARCHITECTURES`, or `"custom"`."""
    location = f"{type(model).__module__}:{type(model).__qualname__}"
    names = (name for name in ARCHITECTURES if ARCHITECTURES[name] == location)
    return next(names, _CUSTOM_ARCHITECTURE)


def _build_skeleton(description: dict[str, Any]) -> Any:
    name, settings = str(description.get("architecture")), description["settings"]
    if name == _CUSTOM_ARCHITECTURE:
        raise InputError(
            f"it holds the arrays of a user-defined {settings.get('class')}; construct that model "
            "and call pj.io.load_weights(path, like=model)"
        )
    if name not in ARCHITECTURES:
        raise InputError(f"it has the unknown architecture {name!r}; upgrade pnpjax")
    try:
        return eqx.filter_eval_shape(pkgutil.resolve_name(ARCHITECTURES[name]), **settings)
    except (TypeError, ValueError) as error:
        raise InputError(f"it has invalid settings for {name}: {error}") from error


def _require_finite(arrays: dict[str, np.ndarray]) -> None:
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise InputError(f"the {array.dtype} array {name!r} is not finite")
