"""A network's convolution whose gradient stays fast inside a loop.

Inside a loop, XLA's CPU backend has a fast kernel only for the layout (NHWC, HWIO, NHWC). The
transposes that `grad` derives have other layouts, and run 30 times slower. So the tangents are
written here in the layouts whose transposes are the fast one.
"""

import functools
from typing import Any

import jax
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float

from pnpjax._arrays import get_network_precision

_FAST_LAYOUT = ("NHWC", "HWIO", "NHWC")


def correlate(
    x: Float[Array, "n h w i"],
    kernel: Float[Array, "kh kw i o"],
    padding: str = "SAME",
    precision: lax.Precision | None = None,
) -> Float[Array, "n rows columns o"]:
    """The cross-correlation of a convolutional layer, by default zero-padded.

    Example:
        >>> import jax.numpy as jnp
        >>> correlate(jnp.ones((1, 1, 3, 1)), jnp.ones((3, 3, 1, 1))).ravel().tolist()
        [2.0, 3.0, 2.0]
    """
    precision = get_network_precision() if precision is None else precision
    return conv_general_dilated(
        x, kernel, (1, 1), padding, dimension_numbers=_FAST_LAYOUT, precision=precision
    )


def conv_general_dilated(
    x: Array, kernel: Array, *args: Any, dimension_numbers: Any = None, **options: Any
) -> Array:
    """A drop-in replacement for `lax.conv_general_dilated`, as `flax.linen.Conv` calls it."""

    def apply_convolution(x: Array, kernel: Array, layout: Any) -> Array:
        return lax.conv_general_dilated(x, kernel, *args, dimension_numbers=layout, **options)

    layout = lax.conv_dimension_numbers(x.shape, kernel.shape, dimension_numbers)
    is_ungrouped_2d = x.ndim == 4 and options.get("feature_group_count", 1) == 1
    if is_ungrouped_2d and layout == lax.conv_dimension_numbers(
        x.shape, kernel.shape, _FAST_LAYOUT
    ):
        return _convolve_fast(apply_convolution, x, kernel)
    return apply_convolution(x, kernel, layout)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _convolve_fast(convolve: Any, x: Array, kernel: Array) -> Array:
    return convolve(x, kernel, _FAST_LAYOUT)


@functools.partial(_convolve_fast.defjvp, symbolic_zeros=True)
def _compute_jvp(convolve: Any, primals: Any, tangents: Any) -> tuple[Array, Array]:
    (x, kernel), (dx, dkernel) = primals, tangents
    parts = []
    if not isinstance(dx, SymbolicZero):
        parts.append(convolve(dx, kernel.swapaxes(2, 3), ("NHWC", "HWOI", "NHWC")))
    if not isinstance(dkernel, SymbolicZero):
        part = convolve(x.swapaxes(0, 3), dkernel.transpose(2, 0, 1, 3), ("CHWN", "IHWO", "HWNC"))
        parts.append(part.transpose(2, 0, 1, 3))
    return _convolve_fast(convolve, x, kernel), sum(parts[1:], parts[0])
