"""Flax NNX modules as denoisers and as parameters."""

import sys
from typing import Any

import equinox as eqx
import jax
from jax import lax
from jaxtyping import PyTree

from pnpjax.linalg.correlation import conv_general_dilated


def configure_for_solver[T](denoiser: T) -> T:
    """Return an NNX module as a copy in evaluation mode, and any other denoiser unchanged.

    A solver's loop cannot update batch statistics or random state. The copy shares the module's
    arrays, and its `nnx.Conv` layers use the convolution whose gradient is fast inside a loop.
    """
    nnx = _get_nnx()
    if nnx is None or not isinstance(denoiser, nnx.Module):
        return denoiser
    copy = jax.tree.map(lambda leaf: leaf, denoiser)
    copy.eval()
    for _, layer in nnx.iter_modules(copy):
        if isinstance(layer, nnx.Conv) and layer.conv_general_dilated is lax.conv_general_dilated:
            layer.conv_general_dilated = conv_general_dilated
    return copy


def partition_trainable(tree: PyTree) -> tuple[PyTree, PyTree]:
    """Split `tree` into its trainable arrays and the rest, which `eqx.combine` joins again.

    Floating-point arrays are trainable, except in NNX variables other than `nnx.Param`.
    """
    nnx = _get_nnx()

    def is_frozen(node: Any) -> bool:
        return bool(nnx) and isinstance(node, nnx.Variable) and not isinstance(node, nnx.Param)

    def select_leaves(node: Any) -> Any:
        return jax.tree.map(lambda leaf: eqx.is_inexact_array(leaf) and not is_frozen(node), node)

    return eqx.partition(tree, jax.tree.map(select_leaves, tree, is_leaf=is_frozen))


def _get_nnx() -> Any:
    # Flax is slow to import, and no NNX object exists until the caller has imported it.
    return sys.modules.get("flax.nnx")
