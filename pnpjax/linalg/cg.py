"""Conjugate gradients."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Inexact

from pnpjax._arrays import Scalar, norm, safe_divide, squared_magnitude

Vector = Inexact[Array, "*shape"]
Map = Callable[[Array], Array]

MAX_STEPS = 500


class _State(NamedTuple):
    x: Array
    residual: Array
    direction: Array
    alignment: Float[Array, ""]


def cg(
    matvec: Map,
    b: Vector,
    *,
    precondition: Map = lambda r: r,
    steps: int | None = None,
    floor: Scalar = 0.0,
) -> Vector:
    """Solve `matvec(x) = b` from zero, for a self-adjoint, positive definite `matvec`.

    To start from a guess, solve for the correction to it. Hestenes and Stiefel (1952).

    Args:
        matvec: The linear map.
        b: The right-hand side.
        precondition: An approximate inverse of `matvec`.
        steps: Take this many steps and differentiate through them. By default, iterate until the
            residual falls to about 1e-5 of `b` (1e-11 in double precision), for at most
            `MAX_STEPS`, and differentiate the exact solution.
        floor: A residual norm that is small enough whatever the size of `b`.

    Example:
        >>> cg(lambda x: jnp.array([2.0, 4.0]) * x, jnp.ones(2)).round(5).tolist()
        [0.5, 0.25]
    """
    if steps is not None:
        return _run_iterations(matvec, b, precondition, steps, 0.0)

    return lax.custom_root(
        lambda x: matvec(x) - b,
        jnp.zeros_like(b),
        lambda *_: _run_iterations(matvec, b, precondition, None, floor),
        lambda linear, tangent: solve_tangent(linear, tangent, precondition),
    )


def solve_tangent(matvec: Map, b: Vector, precondition: Map = lambda r: r) -> Vector:
    """`cg` as a linear function of `b` that JAX can transpose, for use in a derivative rule."""

    def solve_system(matvec: Map, b: Array) -> Array:
        return _run_iterations(matvec, b, precondition, None, 0.0)

    return lax.custom_linear_solve(
        matvec, b, solve_system, lambda _, b: solve_system(matvec, b.conj()).conj()
    )


def _run_iterations(
    matvec: Map, b: Vector, precondition: Map, steps: int | None, floor: Scalar
) -> Vector:
    # At unit scale the inner products can neither overflow nor underflow.
    size = lax.stop_gradient(norm(b))
    scale = jnp.where(size == 0, 1, size)
    eps = jnp.finfo(b.dtype).eps
    threshold = jnp.maximum(eps**0.7, floor / scale) if steps is None else eps

    def is_unfinished(state: _State) -> Array:
        return jnp.sum(squared_magnitude(state.residual)) > threshold**2

    def run_step(state: _State) -> _State:
        search = precondition(state.residual)
        alignment = compute_inner_product(state.residual, search)
        if steps is not None:  # past convergence the quotients below would be 0/0
            alignment = jnp.where(is_unfinished(state), alignment, 0)
        direction = search + safe_divide(alignment, state.alignment) * state.direction
        image = matvec(direction)
        length = safe_divide(
            alignment, jnp.where(alignment == 0, 0, compute_inner_product(direction, image))
        )
        return _State(
            state.x + length * direction, state.residual - length * image, direction, alignment
        )

    start = _State(jnp.zeros_like(b), b / scale, jnp.zeros_like(b), jnp.zeros_like(size))
    if steps is None:
        _, end = lax.while_loop(
            lambda carry: (carry[0] < MAX_STEPS) & is_unfinished(carry[1]),
            lambda carry: (carry[0] + 1, run_step(carry[1])),
            (0, start),
        )
    else:
        end = lax.fori_loop(0, steps, lambda _, state: run_step(state), start)
    return scale * end.x


def compute_inner_product(a: Vector, b: Vector) -> Float[Array, ""]:
    """Re⟨a, b⟩."""
    return jnp.sum((a.conj() * b).real)
