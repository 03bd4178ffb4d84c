"""Finite differences."""

import functools
import math
from collections.abc import Sequence

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import Shape, Signal, as_inexact, get_concrete_values
from pnpjax.errors import InputError, require_choice
from pnpjax.operators.base import LinearOperator, as_shape

Field = tuple[Array, ...]  # one array per spatial axis


class FiniteDifference(LinearOperator):
    """(Ax)[i, k] = x[i + eₖ] − x[i]: the gradient, with its components along a new last axis.

    Args:
        shape: The shape of `x`.
        boundary: `"neumann"` sets the last difference along each axis to zero, as `priors.TV`
            does; `"periodic"` wraps around.
        spatial_dims: The number of leading axes to differentiate along.

    Example:
        >>> FiniteDifference((1, 3))(jnp.array([[0.0, 1.0, 4.0]])).tolist()
        [[[0.0, 1.0], [0.0, 3.0], [0.0, 0.0]]]
    """

    input_shape: Shape = eqx.field(static=True)
    output_shape: Shape = eqx.field(static=True)
    is_periodic: bool = eqx.field(static=True)

    def __init__(self, shape: Shape, boundary: str = "neumann", *, spatial_dims: int = 2) -> None:
        require_choice("boundary", boundary, ("neumann", "periodic"))
        self.input_shape, self.is_periodic = as_shape(shape), boundary == "periodic"
        axis_count = count_spatial_axes(self.input_shape, spatial_dims)
        self.output_shape = (*self.input_shape, axis_count)

    def apply(self, x: Signal) -> Signal:
        axis_count = self.output_shape[-1]
        if self.is_periodic:
            return jnp.stack([jnp.roll(x, -1, axis) - x for axis in range(axis_count)], -1)
        return jnp.stack(compute_differences(x, axis_count), -1)

    def apply_adjoint(self, y: Signal) -> Signal:
        field = enumerate(jnp.unstack(y, axis=-1))
        if self.is_periodic:
            return functools.reduce(jnp.add, (jnp.roll(p, 1, axis) - p for axis, p in field))
        return -compute_divergence(
            tuple(_pad_axis(_pad_axis(p, k, 0, -1), k, 0, 1) for k, p in field)
        )

    def norm(self, steps: int = 50) -> Float[Array, ""]:
        sides = self.input_shape[: self.output_shape[-1]]
        cycles = [(n // 2) / n if self.is_periodic else (n - 1) / (2 * n) for n in sides]
        return jnp.asarray(2 * math.hypot(*(math.sin(math.pi * cycle) for cycle in cycles)))


def count_spatial_axes(shape: Shape, spatial_dims: int) -> int:
    """`spatial_dims`, checked against `shape`. The default of 2 also admits a 1-D signal."""
    if not 1 <= spatial_dims <= max(len(shape), 2):
        raise InputError(f"spatial_dims={spatial_dims} does not fit an array of shape {shape}")
    return min(len(shape), spatial_dims)


def validate_spacing(spacing: ArrayLike | Sequence[float], axis_count: int) -> Float[Array, " n"]:
    """`spacing` as an array, checked to hold one positive length for each spatial axis."""
    lengths = as_inexact(jnp.asarray(spacing))
    values = get_concrete_values(lengths)
    is_valid = values is None or np.all(np.isfinite(values) & (values > 0))
    if lengths.shape != (axis_count,) or not is_valid:
        raise InputError(f"spacing must be {axis_count} finite positive lengths, got {spacing}")
    return lengths


def compute_differences(x: Signal, axis_count: int) -> Field:
    """Forward differences along the first `axis_count` axes, each zero at its last index."""
    return tuple(_pad_axis(jnp.diff(x, axis=axis), axis, 0, 1) for axis in range(axis_count))


def compute_divergence(field: Field) -> Signal:
    """Minus the adjoint of `compute_differences`, for a field that is zero at the last indices."""
    return functools.reduce(
        jnp.add, (p - _pad_axis(p, axis, 1, -1) for axis, p in enumerate(field))
    )


def _pad_axis(x: Array, axis: int, before: int, after: int) -> Array:
    widths = [(before, after, 0) if index == axis else (0, 0, 0) for index in range(x.ndim)]
    return lax.pad(x, jnp.zeros((), x.dtype), widths)
