"""Validation of a solver's parameters: constants, maps and schedules."""

import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PyTree

from pnpjax._arrays import Shape, as_inexact
from pnpjax.errors import InputError

Schedule = Float[ArrayLike, "..."] | list[float] | Callable[[Array], Any]


class Parameters(NamedTuple):
    """The keyword arguments of `Solver.step`, split by whether they depend on the step index."""

    constants: dict[str, PyTree]
    schedules: dict[str, PyTree]

    def select_step(self, index: ArrayLike) -> dict[str, PyTree]:
        """The keyword arguments of step `index`."""
        values = jax.tree.map(lambda leaf: leaf[index] if leaf.ndim else leaf, self.schedules)
        return self.constants | values


def parse_parameters(params: Mapping[str, Any], steps: int, x_shape: Shape) -> Parameters:
    """Split `params`. An array with the shape of `x`, or of its first two axes, is a constant."""
    parsed = Parameters({}, {})
    for name, value in params.items():
        if eqx.is_array(value) and value.ndim > 1 and value.shape in (x_shape, x_shape[:2]):
            parsed.constants[name] = as_inexact(value)
            continue
        arrays = expand_schedule(name, value, steps)
        is_schedule = any(leaf.ndim for leaf in jax.tree.leaves(arrays))
        (parsed.schedules if is_schedule else parsed.constants)[name] = arrays
    return parsed


def validate_steps(steps: int, name: str = "steps") -> int:
    """The number of steps as a Python integer, since it fixes the length of the history."""
    if not isinstance(steps, numbers.Integral) or steps < 1:
        raise InputError(f"{name} must be a positive integer, known before tracing, not {steps!r}")
    return int(steps)


def expand_schedule(name: str, schedule: Schedule | PyTree, steps: int) -> PyTree:
    """A schedule as arrays, each a scalar or with one entry per step."""
    if callable(schedule) and not isinstance(schedule, eqx.Module):
        schedule = jax.vmap(schedule)(jnp.arange(steps))
    elif type(schedule) in (list, tuple):
        schedule = jnp.asarray(schedule)
    schedule = jax.tree.map(as_inexact, schedule)
    for leaf in jax.tree.leaves(schedule):
        if leaf.ndim and len(leaf) != steps:
            raise InputError(
                f"{name} has {len(leaf)} entries but there are {steps} steps; give a number or "
                "one value per step, and use jax.vmap to try several values"
            )
    return schedule


def expand_scalar_schedule(name: str, schedule: Schedule, steps: int) -> Float[Array, "..."]:
    """`expand_schedule` for a parameter that is one number at each step."""
    array = expand_schedule(name, schedule, steps)
    if array.ndim > 1:
        raise InputError(f"{name} must be a number or one per step, not of shape {array.shape}")
    return array
