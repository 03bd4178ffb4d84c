"""A pytree's arrays as a safetensors file, with a versioned description beside them."""

import json
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from pnpjax.errors import InputError
from pnpjax.io.atomic import PathLike, write_atomically
from pnpjax.io.guards import require_file

FORMAT_VERSION = 1


def collect_arrays(tree: PyTree) -> dict[str, np.ndarray]:
    """The arrays of `tree`, each under its path, such as "params/head/kernel"."""
    return {
        _format_path(path): np.asarray(
            jax.random.key_data(leaf) if _is_key(leaf) else leaf, order="C"
        )
        for path, leaf in jax.tree.leaves_with_path(tree)
        if eqx.is_array(leaf)
    }


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def write_tensors(
    path: PathLike, kind: str, arrays: dict[str, np.ndarray], description: dict[str, Any]
) -> None:
    """Write atomically. The same content gives the same bytes."""
    from safetensors.numpy import save

    header = json.dumps({"kind": kind, "version": FORMAT_VERSION, **description})
    with write_atomically(Path(path).expanduser()) as temporary_path:
        temporary_path.write_bytes(save(arrays, {"pnpjax": header}))


def read_tensors(path: PathLike, kind: str) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays and the description, if the file is of this `kind` and of a known version.

    Call it, and whatever trusts its result, within `wrap_io_errors`, which names the file.
    """
    from safetensors import SafetensorError, safe_open

    require_file(path := Path(path).expanduser())
    try:
        with safe_open(path, "numpy") as file:
            description = json.loads((file.metadata() or {}).get("pnpjax", "{}"))
            _require_kind(description, kind)
            names = file.keys()
            return {name: file.get_tensor(name) for name in names}, description
    except (SafetensorError, json.JSONDecodeError) as error:
        raise InputError(f"it is damaged, or is not a safetensors file: {error}") from error


def _require_kind(description: Any, kind: str) -> None:
    if not isinstance(description, dict) or "kind" not in description:
        raise InputError("it was not written by pnpjax, so its architecture is unknown")
    if description["kind"] != kind:
        raise InputError(f"it holds {description['kind']}, not {kind}")
    if description.get("version") != FORMAT_VERSION:
        raise InputError(
            f"it has format version {description.get('version')}, and this pnpjax reads "
            f"version {FORMAT_VERSION}; upgrade pnpjax"
        )
    if not isinstance(description.get("settings"), dict):
        raise InputError("it is damaged: its settings are missing")


def fill_tree(skeleton: PyTree, arrays: dict[str, np.ndarray]) -> PyTree:
    """`skeleton` with each of its arrays, or array shapes, replaced by the stored one."""
    unused = dict(arrays)

    def replace_leaf(path: Any, leaf: Any) -> Any:
        if not (eqx.is_array(leaf) or isinstance(leaf, jax.ShapeDtypeStruct)):
            return leaf
        name = _format_path(path)
        if name not in unused:
            raise InputError(f"it lacks the array {name!r}")
        array = unused.pop(name)
        expected = jax.eval_shape(jax.random.key_data, leaf) if _is_key(leaf) else leaf
        if array.shape != expected.shape:
            raise InputError(f"{name!r} has shape {array.shape}, not {expected.shape}")
        if _is_key(leaf):
            return jax.random.wrap_key_data(jnp.asarray(array), dtype=leaf.dtype)
        return jax.device_put(array.astype(leaf.dtype))

    with jax.ensure_compile_time_eval():  # so that a model can be loaded and cached under jit
        tree = jax.tree.map_with_path(replace_leaf, skeleton)
    if unused:
        raise InputError(f"it has an unexpected array, {min(unused)!r}")
    return tree


def _format_path(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")
