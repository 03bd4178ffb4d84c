"""Total variation and its proximal map, by an accelerated primal-dual iteration."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from equinox.internal import unvmap_all
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import (
    Scalar,
    Signal,
    as_inexact,
    cast_to_precision_of,
    safe_sqrt,
    squared_magnitude,
)
from pnpjax.operators.differences import (
    Field,
    compute_differences,
    compute_divergence,
    count_spatial_axes,
    validate_spacing,
)
from pnpjax.prox.maps import check_constant, compute_scale
from pnpjax.prox.sparsity import Weight, compute_huber

Spacing = Sequence[float] | ArrayLike | None

_STEPS_PER_CHECK = 10
_MAX_CHECKS = 200
_INITIAL_STEP = 1.0
_ACCELERATION = 0.6  # at most 1, the problem's strong convexity; less is faster in practice


class _State(NamedTuple):
    """The estimate is v + unit·shift. Iterating on the shift avoids cancellation at small t."""

    dual: Field
    shift: Signal
    extrapolated: Signal
    step: Float[Array, ""]


class _Rounds(NamedTuple):
    state: _State
    check_count: Array
    is_done: Array


class Variation(eqx.Module):
    """One kind of total variation: its value and its dual constraint. See `tv`."""

    isotropic: bool = eqx.field(static=True)
    joint: bool = eqx.field(static=True)
    delta: Float[Array, ""] | None
    spatial_dims: int = eqx.field(static=True)
    spacing: Float[Array, " axes"] | None

    def __init__(
        self,
        isotropic: bool,
        joint: bool,
        delta: Scalar | None,
        spatial_dims: int,
        spacing: Spacing,
    ) -> None:
        self.isotropic, self.joint, self.spatial_dims = isotropic, joint, spatial_dims
        self.delta = None if delta is None else as_inexact(delta)
        self.spacing = None if spacing is None else validate_spacing(spacing, spatial_dims)

    def value(self, x: Signal, weights: Weight = 1.0) -> Float[Array, ""]:
        return self.sum_lengths(self.compute_slopes(x), self.align_weight(weights, x))

    def compute_slopes(self, x: Signal) -> Field:
        """∇x."""
        axis_count = count_spatial_axes(x.shape, self.spatial_dims)
        return self._divide_by_spacing(compute_differences(x, axis_count))

    def compute_divergence(self, field: Field) -> Signal:
        """−∇ᴴ field."""
        return compute_divergence(self._divide_by_spacing(field))

    def compute_gain(self, axis_count: int) -> Scalar:
        """A bound on ‖∇‖²."""
        return 4 * (axis_count if self.spacing is None else jnp.sum(self.spacing**-2))

    def _divide_by_spacing(self, field: Field) -> Field:
        if (spacing := self.spacing) is None:
            return field
        return tuple(p * (1 / spacing[axis]).astype(p.dtype) for axis, p in enumerate(field))

    def align_weight(self, t: Weight, x: Signal) -> Array:
        """A scalar or a map that broadcasts against `x`."""
        channel_axes = tuple(range(self.spatial_dims, x.ndim)) if self.joint else ()
        return check_constant("joint TV", t, x.shape, channel_axes)

    def sum_lengths(self, slopes: Field, weights: Weight) -> Float[Array, ""]:
        """Σ weights·‖slopes‖, with Huber's function of each length if `delta` is set."""
        delta = 0.0 if self.delta is None else self.delta
        squares = _compute_dots(self.isotropic, self.joint, slopes, slopes)
        lengths = map(safe_sqrt, squares[:1] if self.isotropic else squares)
        return jnp.asarray(sum(jnp.sum(weights * compute_huber(r, delta)) for r in lengths))

    def ascend(self, dual: Field, slopes: Field, rate: Weight) -> Field:
        """A proximal ascent step on the dual, which lies in the unit ball."""
        moved = tuple(p + rate * slope for p, slope in zip(dual, slopes, strict=True))
        if self.delta is not None:
            moved = tuple(p / (1 + rate * self.delta) for p in moved)
        return _project_dual(self.isotropic, self.joint, moved)

    def zero_dual(self, x: Signal) -> Field:
        return (jnp.zeros_like(x),) * count_spatial_axes(x.shape, self.spatial_dims)

    def improve(self, v: Signal, t: Weight, dual: Field, steps: int) -> tuple[Signal, Field]:
        """`steps` iterations from `dual`: the estimate of the prox, and the new dual."""
        problem = _Problem(self, v, t)
        end = problem.iterate(problem.init_state(dual), steps)
        return v + problem.unit * end.shift, end.dual


class _Problem:
    """The prox's problem in units of the largest weight, so that no step depends on the scale."""

    def __init__(self, variation: Variation, v: Signal, weight: Weight) -> None:
        variation, t = cast_to_precision_of(v, (variation, variation.align_weight(weight, v)))
        scale, floor = compute_scale(v), jnp.finfo(v.dtype).eps ** 1.5
        # Raising the value of t to a floor, but not its tangent, gives the derivative at 0⁺.
        relative = t / scale
        relative += lax.stop_gradient(jnp.maximum(relative, floor) - relative)
        largest = lax.stop_gradient(relative.max()) if t.ndim else relative
        self.is_at_floor = largest <= floor
        self.unit, self.radius = (largest * scale, relative / largest) if t.ndim else (t, 1.0)
        per_scale, per_largest = 1 / scale, 1 / largest
        self.slopes = tuple(s * per_scale * per_largest for s in variation.compute_slopes(v))
        if variation.delta is not None:
            delta = variation.delta * per_scale * per_largest
            variation = eqx.tree_at(lambda variation: variation.delta, variation, delta)
        self.variation = variation

    def init_state(self, dual: Field) -> _State:
        shift = self._compute_dual_shift(dual)
        return _State(dual, shift, shift, jnp.asarray(_INITIAL_STEP, shift.real.dtype))

    def iterate(self, start: _State, steps: int, unroll: int = 1) -> _State:
        def run_step(_: int, state: _State) -> _State:
            rate = 1 / (self.variation.compute_gain(len(state.dual)) * state.step) / self.radius
            dual = self.variation.ascend(state.dual, self._compute_slopes(state.extrapolated), rate)
            change = state.step / (1 + state.step) * (self._compute_dual_shift(dual) - state.shift)
            shift, decay = state.shift + change, lax.rsqrt(1 + 2 * _ACCELERATION * state.step)
            return _State(dual, shift, shift + decay * (shift - state.shift), decay * state.step)

        return lax.fori_loop(0, steps, run_step, start, unroll=unroll)

    def is_converged(self, state: _State, tol: float) -> Array:
        """Whether the duality gap, which bounds the error, is under `tol` of the objective."""
        slopes, delta = self._compute_slopes(state.shift), self.variation.delta
        penalty = self.variation.sum_lengths(slopes, self.radius)
        mismatch = squared_magnitude(self._compute_dual_shift(state.dual) - state.shift) / 2
        gaps = mismatch
        for p, slope in zip(state.dual, slopes, strict=True):
            gaps -= self.radius * (p.conj() * slope).real
            if delta is not None:
                gaps += self.radius * delta / 2 * squared_magnitude(p)
        distance = jnp.sum(squared_magnitude(state.shift)) / 2
        # At t = 0 every shift closes the gap, but the derivative in t is the exact shift.
        is_inexact = self.is_at_floor & (mismatch.sum() > tol**2 * distance)
        return ~(is_inexact | (penalty + gaps.sum() > tol * (distance + penalty)))

    def _compute_slopes(self, shift: Signal) -> Field:
        return jax.tree.map(jnp.add, self.slopes, self.variation.compute_slopes(shift))

    def _compute_dual_shift(self, dual: Field) -> Signal:
        return self.variation.compute_divergence(tuple(self.radius * p for p in dual))


def tv(
    v: ArrayLike,
    t: Weight,
    *,
    isotropic: bool = True,
    joint: bool = False,
    delta: Scalar | None = None,
    tol: float = 1e-3,
    steps: int | None = None,
    spatial_dims: int = 2,
    spacing: Spacing = None,
) -> Signal:
    """argmin ½‖x − v‖² + Σ_pixels t·‖∇x‖, the prox of total variation.

    ∇ takes forward differences along the spatial axes and does not wrap around. Rudin, Osher and
    Fatemi (1992); the iteration is Algorithm 2 of Chambolle and Pock (2011).

    Args:
        v: A signal (N,), an image (H, W) or (H, W, C), or a volume.
        t: The weight: a number, or a map with one for each pixel.
        isotropic: Take the Euclidean length of each gradient; otherwise |∂₀x| + |∂₁x|.
        joint: Take that length over the channels too, so that they share their edges.
        delta: Treat lengths below this as quadratic (Huber's function), which avoids staircases.
        tol: Iterate until the objective is provably within this fraction of its minimum, for at
            most 2000 steps.
        steps: Take exactly this many steps instead.
        spatial_dims: 3 for a volume, (H, W, D) or (H, W, D, C).
        spacing: The distance between samples along each spatial axis; it divides the differences.

    Example:
        >>> tv(jnp.array([0.0, 0.0, 4.0, 4.0]), 1.0, tol=1e-6).round(2).tolist()
        [0.5, 0.5, 3.5, 3.5]
    """
    variation = Variation(isotropic, joint, delta, spatial_dims, spacing)
    return _apply_tv(variation, as_inexact(v), as_inexact(t), tol, steps)


@eqx.filter_jit
def _apply_tv(variation: Variation, v: Signal, t: Array, tol: float, steps: int | None) -> Signal:
    if steps is None:
        return _solve_to_tolerance(tol, variation, v, t)
    return variation.improve(v, t, variation.zero_dual(v), steps)[0]


def _solve_in_rounds(
    tol: float, variation: Variation, v: Signal, t: Array, *, differentiable: bool
) -> Signal:
    problem = _Problem(variation, v, t)

    def run_round(carry: _Rounds) -> _Rounds:
        # Steps in pairs avoid copying the state, but slow the backward pass.
        state = problem.iterate(carry.state, _STEPS_PER_CHECK, 1 if differentiable else 2)
        is_done = problem.is_converged(state, tol) | (carry.check_count + 1 >= _MAX_CHECKS)
        return _Rounds(state, carry.check_count + 1, is_done)

    @jax.checkpoint
    def run_round_unless_done(carry: _Rounds) -> _Rounds:
        # A condition that differs across a vmap has no transpose here, so the batch shares one.
        after = lax.cond(unvmap_all(carry.is_done), lambda carry: carry, run_round, carry)
        return jax.tree.map(functools.partial(jnp.where, carry.is_done), carry, after)

    @jax.checkpoint  # in two levels the backward pass keeps 30 states, not 200
    def run_ten_rounds(carry: _Rounds) -> _Rounds:
        return lax.fori_loop(0, 10, lambda _, carry: run_round_unless_done(carry), carry)

    start = _Rounds(problem.init_state(variation.zero_dual(v)), jnp.array(0), jnp.array(False))
    if differentiable:
        end = lax.fori_loop(0, _MAX_CHECKS // 10, lambda _, carry: run_ten_rounds(carry), start)
    else:
        end = lax.while_loop(lambda carry: ~carry.is_done, run_round, start)
    return v + problem.unit * end.state.shift


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _solve_to_tolerance(tol: float, variation: Variation, v: Signal, t: Array) -> Signal:
    return _solve_in_rounds(tol, variation, v, t, differentiable=False)


@_solve_to_tolerance.defjvp
def _solve_to_tolerance_jvp(tol: float, primals: tuple, tangents: tuple) -> tuple[Signal, Signal]:
    # A while loop stops soonest but has no reverse derivative; the bounded loop takes its steps.
    return jax.jvp(functools.partial(_solve_in_rounds, tol, differentiable=True), primals, tangents)


def _compute_dots(isotropic: bool, joint: bool, a: Field, b: Field) -> Field:
    """For each entry, the inner product of `a` and `b` over the vector that it belongs to."""
    products = tuple((p.conj() * q).real for p, q in zip(a, b, strict=True))
    if joint:
        products = tuple(p.sum(tuple(range(len(a), p.ndim)), keepdims=True) for p in products)
    return (functools.reduce(jnp.add, products),) * len(a) if isotropic else products


def _compute_shrinkage(isotropic: bool, joint: bool, field: Field) -> Field:
    squares = _compute_dots(isotropic, joint, field, field)
    return tuple(lax.rsqrt(jnp.maximum(square, 1)) for square in squares)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _project_dual(isotropic: bool, joint: bool, field: Field) -> Field:
    """The nearest field whose vectors are no longer than 1."""
    return jax.tree.map(jnp.multiply, field, _compute_shrinkage(isotropic, joint, field))


@_project_dual.defjvp
def _project_jvp(
    isotropic: bool, joint: bool, primals: tuple, tangents: tuple
) -> tuple[Field, Field]:
    # This form stores half as many arrays as the derived one, which halves a gradient's time.
    factors = _compute_shrinkage(isotropic, joint, primals[0])
    unit = jax.tree.map(jnp.multiply, primals[0], factors)
    along = _compute_dots(isotropic, joint, unit, tangents[0])
    return unit, jax.tree.map(
        lambda r, u, d, a: r * (d - u * jnp.where(r < 1, a, 0)), factors, unit, tangents[0], along
    )
