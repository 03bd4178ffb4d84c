"""Normalised least mean squares, in batch form, on a linear system with one extra unknown."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Inexact

from pnpjax._arrays import Scalar, norm, safe_divide
from pnpjax.operators import LinearOperator
from pnpjax.solvers.driver import Record, Solver


class LMSState(NamedTuple):
    """The estimate and the bias."""

    x: Inexact[Array, "..."]
    bias: Float[Array, ""]


class LMS(Solver):
    """Fit y ≈ Ax + b·column, for x and a real bias b. Each step is one epoch:

        e = (y − Ax − b·column) / energy
        x ← x + rate · Aᴴe
        b ← b + rate · Re⟨column, e⟩ / equations

    Yoo, "Self-Regularization Method for Image Restoration" (2016).

    Attributes:
        operator: A.
        y: The measurements.
        column: The bias's column in the augmented matrix [A, column].
        energy: The squared norm of each row of that matrix, or a bound on it.
        equations: The number of rows.

    Example:
        >>> import pnpjax as pj
        >>> one = jnp.ones(())
        >>> solver = LMS(pj.operators.Identity((2,)), jnp.array([1.0, 3.0]), one, 2 * one, 2 * one)
        >>> end = pj.solvers.iterate(solver, solver.init(), {"rate": 1.0}, steps=30).state
        >>> end.x.round(4).tolist(), end.bias.round(4).item()
        ([0.0, 2.0], 1.0)
    """

    operator: LinearOperator
    y: Inexact[Array, "..."]
    column: Inexact[Array, "..."]
    energy: Float[Array, "..."]
    equations: Float[Array, ""]

    def init(self) -> LMSState:
        """Zeros."""
        x = jnp.zeros_like(self.operator.apply_adjoint(self.y))
        return LMSState(x, jnp.zeros((), x.real.dtype))

    def step(self, state: LMSState, /, rate: Scalar = 1.0) -> tuple[LMSState, Record]:  # pyright: ignore[reportIncompatibleMethodOverride]
        """One epoch. It converges for 0 < rate < 2."""
        residual = self.y - self.operator.apply(state.x) - state.bias * self.column
        error = residual * safe_divide(rate, self.energy)
        change = self.operator.apply_adjoint(error)
        bias = state.bias + jnp.sum((self.column.conj() * error).real) / self.equations
        return LMSState(state.x + change, bias), {"residual": norm(change), "bias": bias}
