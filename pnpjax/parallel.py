"""Data parallelism over the devices of a JAX mesh, with the same code as on one device."""

import contextlib
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import AxisType, PartitionSpec
from jaxtyping import Array, PyTree

from pnpjax._callables import as_pytree
from pnpjax.errors import InputError


def all_devices() -> contextlib.AbstractContextManager[Any]:
    """A context in which tiles, batches, sweeps and training use every device of every process.

    It is `jax.set_mesh` with one axis. Any other active mesh also works.

    Example:
        >>> with all_devices():
        ...     device_count() == jax.device_count()
        True
    """
    return jax.set_mesh(jax.make_mesh((jax.device_count(),), ("devices",), (AxisType.Auto,)))


def device_count() -> int:
    """The number of devices that `map` uses: the size of the active mesh, or one."""
    mesh = jax.sharding.get_abstract_mesh()
    return 1 if mesh.empty or mesh.manual_axes else mesh.size


def map(function: Callable[[Any], PyTree], batch: PyTree) -> PyTree:
    """`function` of each item along the first axis of `batch`, stacked, in one compiled call.

    Each device of the mesh maps an equal shard, one item at a time, and every device receives all
    results. So unlike under `jax.vmap`, memory is that of one item and each solve can stop early.
    It takes `jit` and `grad`. Every process must pass the same batch.

    Example:
        >>> map(lambda pair: pair[0] * pair[1], (jnp.arange(3), jnp.arange(3))).tolist()
        [0, 1, 4]
    """
    lengths = {jnp.shape(leaf)[:1] for leaf in jax.tree.leaves(batch)}
    if len(lengths) != 1 or lengths & {(), (0,)}:
        raise InputError(
            "the arrays in batch must have first axes of equal, positive length, "
            f"got shapes {[jnp.shape(leaf) for leaf in jax.tree.leaves(batch)]}"
        )
    return _map_sharded(as_pytree(function), batch)


def on_shares(
    function: Callable[[PyTree, PyTree], PyTree], shared: PyTree, batch: PyTree
) -> PyTree:
    """`function(shared, batch)` inside `jit`, with the first axis of `batch` sharded on the mesh.

    The compiler adds the communication, so a mean over the batch is the global mean.
    """
    if device_count() == 1:
        return function(shared, batch)
    mesh = jax.sharding.get_abstract_mesh()
    arrays, static = eqx.partition((shared, batch), eqx.is_array)

    def shard_leaf(leaf: Any) -> Any:
        has_batch_axis = eqx.is_array(leaf) and leaf.ndim
        return (
            lax.with_sharding_constraint(leaf, PartitionSpec(mesh.axis_names))
            if has_batch_axis
            else leaf
        )

    def run_sharded(arrays: PyTree) -> PyTree:
        shared, batch = eqx.combine(arrays, static)
        return function(shared, jax.tree.map(shard_leaf, batch))

    if mesh.explicit_axes:
        return jax.sharding.auto_axes(run_sharded, out_sharding=PartitionSpec())(arrays)
    return lax.with_sharding_constraint(run_sharded(arrays), PartitionSpec())


@eqx.filter_jit
def _map_sharded(function: Callable[[Any], PyTree], batch: PyTree) -> PyTree:
    if device_count() == 1:
        return lax.map(function, batch)
    length, axes = len(jax.tree.leaves(batch)[0]), jax.sharding.get_abstract_mesh().axis_names
    shard_size = -(-length // device_count())
    arrays, static = eqx.partition((function, batch), eqx.is_array)

    def gather_leaf(leaf: Array) -> Array:
        return lax.all_gather(leaf, axes, tiled=True)[:length]

    @jax.shard_map(in_specs=PartitionSpec(), out_specs=PartitionSpec(), check_vma=False)
    def map_shard(arrays: PyTree) -> PyTree:
        function, batch = eqx.combine(arrays, static)
        indices = jnp.minimum(
            shard_size * lax.axis_index(axes) + jnp.arange(shard_size), length - 1
        )
        results = lax.map(function, jax.tree.map(lambda leaf: leaf[indices], batch))
        return jax.tree.map(gather_leaf, results)

    return map_shard(arrays)
