"""Deconvolution with an unknown boundary and a derivative penalty, with no inner loop."""

import itertools
import math
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from pnpjax._arrays import Scalar, Signal, norm
from pnpjax.operators import Convolution
from pnpjax.operators.differences import Field
from pnpjax.operators.fourier import make_frequency_grid
from pnpjax.solvers.driver import Record, Solver

_FIRST, _SECOND = [0.0, -1.0, 1.0], [1.0, -2.0, 1.0]
_RELAXATION = 1.8
# The penalties of the three splits, in units of rho. The data's has a minimum as well.
_DATA_PENALTY, _BOUND_PENALTY, _FIELD_PENALTY, _MIN_DATA_PENALTY = 10.0, 0.5, 0.2, 0.03


class MaskedState(NamedTuple):
    """`fit`, `bounded` and `field` are the inputs of the three proximal maps."""

    x: Signal
    fit: Signal
    bounded: Signal
    field: Field
    shrinkage: Signal  # the factor by which its prox multiplies `field`


class MaskedADMM(Solver):
    """Minimizes ½ Σ weights·(Hx − y)² + lam Σ_pixels ‖Dx‖ subject to x ≥ `lower`.

    H is periodic, and a weight of zero marks an unobserved pixel. D is the periodic gradient for
    `order` 1 and the Hessian for 2. With a variable each for Hx, x and Dx, the update of x is a
    division of spectra. Almeida and Figueiredo, "Deconvolving images with unknown boundaries using
    the alternating direction method of multipliers" (2013); Lefkimmiatis, Bourquard and Unser,
    "Hessian-based norm regularization for image restoration with biomedical applications" (2012).

    `clipping` is 1 where Hx ≥ y costs nothing, −1 where Hx ≤ y does, and 0 elsewhere.
    `spacing` is the distance between samples along each axis, which divides the differences.
    """

    convolution: Convolution
    y: Signal
    weights: Float[Array, "..."]
    clipping: Float[Array, "..."] | None
    lower: Scalar
    order: int = eqx.field(static=True)
    spacing: Float[Array, " axes"]

    def init(self, x: Signal) -> MaskedState:
        """The state at `x`."""
        return MaskedState(x, self.convolution(x), x, self._differentiate(x), jnp.ones_like(x))

    def step(self, state: MaskedState, lam: Scalar, rho: Scalar) -> tuple[MaskedState, Record]:
        blur = self.convolution
        data_rho = _MIN_DATA_PENALTY + _DATA_PENALTY * rho
        bound_rho, field_rho = _BOUND_PENALTY * rho, _FIELD_PENALTY * rho
        gradient_power = self._compute_gradient_power(state.x)
        power = data_rho * blur.power + bound_rho + field_rho * gradient_power**self.order

        pull = self.weights / (self.weights + data_rho) * (self.y - state.fit)
        if self.clipping is not None:
            pull = jnp.where(self.clipping * pull < 0, 0, pull)
        feasible = jnp.maximum(state.bounded, self.lower)
        reflected = lax.optimization_barrier(
            tuple((2 * state.shrinkage - 1) * p for p in state.field)
        )
        back = bound_rho * (2 * feasible - state.bounded) + field_rho * self._apply_adjoint(
            reflected
        )
        spectrum = data_rho * blur.transfer.conj() * blur.to_spectrum(state.fit + 2 * pull)
        spectrum = jnp.asarray(spectrum + blur.to_spectrum(jnp.asarray(back))) * (1 / power)
        x, blurred = blur.to_image(spectrum), blur.to_image(blur.transfer * spectrum)

        field = tuple(
            p + _RELAXATION * (d - state.shrinkage * p)
            for p, d in zip(state.field, self._differentiate(x), strict=True)
        )
        field = lax.optimization_barrier(field)
        threshold = lam / field_rho
        squares = sum(p * p for p in field) + jnp.finfo(x.dtype).eps ** 2
        shrinkage = jnp.maximum(1 - threshold * lax.rsqrt(squares), 0)
        fit = state.fit + _RELAXATION * (blurred - state.fit - pull)
        bounded = state.bounded + _RELAXATION * (x - feasible)
        updated = MaskedState(jnp.maximum(x, self.lower), fit, bounded, field, shrinkage)
        return updated, {"residual": norm(x - feasible)}

    def _compute_gradient_power(self, x: Signal) -> Array:
        """|∇|² on the half spectrum."""
        grid = make_frequency_grid(x.shape)
        gains = [2 * np.sin(np.pi * frequencies).astype(x.dtype) for frequencies in grid]
        return jnp.asarray(sum((gain / self.spacing[k]) ** 2 for k, gain in enumerate(gains)))

    def _build_stencils(self) -> list[tuple[Array, np.ndarray]]:
        """The components of D, each as a factor and a kernel with three entries per axis."""
        axes, inverse = range(self.convolution.spatial_dims), 1 / self.spacing

        def build_kernel(factors: dict[int, list[float]]) -> np.ndarray:
            return np.asarray(math.prod(np.ix_(*(factors.get(axis, [0, 1, 0]) for axis in axes))))

        if self.order == 1:
            return [(inverse[axis], build_kernel({axis: _FIRST})) for axis in axes]
        return [(inverse[axis] ** 2, build_kernel({axis: _SECOND})) for axis in axes] + [
            (math.sqrt(2) * inverse[a] * inverse[b], build_kernel({a: _FIRST, b: _FIRST}))
            for a, b in itertools.combinations(axes, 2)
        ]

    def _differentiate(self, x: Signal) -> Field:
        padded = _pad_periodic(x)
        return tuple(factor * _correlate_kernel(padded, k) for factor, k in self._build_stencils())

    def _apply_adjoint(self, field: Field) -> Signal:
        pairs = zip(field, self._build_stencils(), strict=True)
        terms = (
            factor * _correlate_kernel(_pad_periodic(p), np.flip(k)) for p, (factor, k) in pairs
        )
        return jnp.asarray(sum(terms))


def _pad_periodic(x: Signal) -> Signal:
    # Without the barrier XLA repeats the padding for each slice that reads it.
    return lax.optimization_barrier(jnp.pad(x, 1, "wrap"))


def _correlate_kernel(padded: Signal, stencil: np.ndarray) -> Signal:
    shape = [side - 2 for side in padded.shape]
    taps = [(corner, float(tap)) for corner, tap in np.ndenumerate(stencil) if tap]
    return jnp.asarray(
        sum(tap * lax.slice(padded, at, np.add(at, shape).tolist()) for at, tap in taps)
    )
