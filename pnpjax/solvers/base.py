"""The interface between an iterative method and the driver."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array

from pnpjax._arrays import Signal
from pnpjax._module import Module
from pnpjax.solvers.stopping import Scales

Record = dict[str, Any]
Metric = Callable[[Array], Any]


class Estimate(NamedTuple):
    """The state of a solver that has no variable other than its estimate."""

    x: Signal


class Solver(Module):
    """An iterative method: a pytree that holds the problem, and a `step` that advances a state.

    A state is any pytree whose attribute `x` is the current estimate. By convention a solver
    also has an `init` that builds the first state.
    """

    @abc.abstractmethod
    def step(self, *args: Any, **params: Any) -> tuple[Any, Record]:
        """Given a state and this step's parameters, return the next state and a record.

        The record must hold `"residual"`: a norm, in the units of `x`, that is zero at a fixed
        point. It may hold any other floating-point arrays. If the residual is proportional to a
        step size, also record an `Optimality` as `"optimality"`, for the stopping test.
        """

    def prepare(self) -> Self:
        """The same solver with loop-invariant work done. `iterate` calls it before the loop."""
        return self

    def estimate_scales(self, x0: Signal) -> Scales:
        """The reference magnitudes of the stopping test and the drift test."""
        return Scales(jnp.max(jnp.abs(x0)))

    @property
    def is_descent_method(self) -> bool:
        """Whether the recorded `"objective"` is non-increasing for admissible parameters."""
        return False
