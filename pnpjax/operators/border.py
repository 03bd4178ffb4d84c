"""The data step of a convolution whose output is cropped.

If the blurred image were known on the border around the frame too, the step would be one division
of spectra. So the border's values are the unknowns, and they are right when the periodic step fits
them with no residual. Reeves, "Fast image restoration without boundary artifacts" (2005).

That system is as ill-conditioned as the blur. But the border is one periodic strip per axis, and
each alone is solved exactly by a transform along it and a small Toeplitz system across it. With
their sum as preconditioner, conjugate gradients only have to resolve the corners.

A frame with an `extent` can leave a wide border. Only the parts within the PSF's reach of the frame
are then unknowns, as two strips per axis. The values between them stay those of the guess.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Complex, Float, Int

from pnpjax._arrays import norm, safe_divide, squared_magnitude
from pnpjax.linalg.cg import Map, cg
from pnpjax.operators import fourier
from pnpjax.operators.base import Composition, DataStep, Signal
from pnpjax.operators.convolution import Convolution
from pnpjax.operators.sampling import Crop, align_axis, make_corner_mask

_RIDGE = 30  # units of rounding added to a strip's diagonal, which keep it positive definite
_MIN_STRIP_DISTANCE = 12  # closer strips are too coupled to solve separately, and are merged


class FramedConvolution(Composition):
    """Ax = crop(convolution(x)). In its data step `rho` may be a spectrum, as in `Convolution`."""

    outer: Crop  # pyright: ignore[reportIncompatibleVariableOverride]
    inner: Convolution  # pyright: ignore[reportIncompatibleVariableOverride]

    def __init__(self, frame: Crop, convolution: Convolution) -> None:
        super().__init__(frame, convolution)

    def data_step(self, y: Signal, cg_steps: int | None = None) -> DataStep:
        dims, extent = self.inner.spatial_dims, self.outer.extent
        # Shifted so that the frame starts at index 0, the border follows it along each axis.
        shift = fourier.make_shift_spectrum(self.outer.corner, self.input_shape, y.dtype)
        transfer = self.inner.transfer * shift.conj()

        def solve_data_step(v: Signal, rho: Any, guess: Signal) -> Signal:
            shape = jnp.broadcast_shapes(jnp.shape(rho), transfer.shape)
            spectrum = jnp.broadcast_to(jnp.asarray(rho, v.dtype), shape)  # as in all other calls
            return _solve_data_step(transfer, y, v, spectrum, guess, extent, cg_steps, dims)

        return solve_data_step


class _Strips(NamedTuple):
    """The unknown indices of an axis: `width` ≤ `max_width` of them from each of `starts`."""

    starts: Int[Any, " count"]
    width: Any
    max_width: int

    @classmethod
    def from_frame(cls, length: int, side: int, extent: Array | None) -> _Strips:
        reach = length - side
        if extent is None:
            return cls(np.array([side]), reach, reach)
        max_width = min(2 * reach + _MIN_STRIP_DISTANCE, length)
        width = jnp.where(length - extent <= max_width, length - extent, reach)
        return cls(jnp.stack([extent, length - width]), width, max_width)

    def locate_indices(self, length: int) -> tuple[Int[Any, " length"], Bool[Any, " length"]]:
        """Each index's position in the stacked strips, and whether it lies in one."""
        index = np.arange(length)
        is_last = index >= self.starts[-1]
        offset = index - self.starts[0] - is_last * (self.starts[-1] - self.starts[0])
        position = offset * len(self.starts) + is_last * (len(self.starts) - 1)
        return position, (offset >= 0) & (offset < self.width)


@jax.jit(static_argnames=("cg_steps", "dims"), inline=jax.Inline.XLA_LATE)  # compiled only once
def _solve_data_step(
    transfer: Array,
    y: Signal,
    v: Signal,
    rho: Array,
    guess: Signal,
    extent: Array | None,
    cg_steps: int | None,
    dims: int,
) -> Signal:
    """The data step where `y`, or its `extent`, is the leading corner of the blurred image."""
    to_spectrum = functools.partial(fourier.forward, spatial_dims=dims)
    to_image = functools.partial(fourier.inverse, shape=v.shape, spatial_dims=dims)
    inverse = safe_divide(1, squared_magnitude(transfer) + rho)
    unfitted = inverse * rho  # the fraction of a misfit that the periodic step leaves

    response, solvers, is_unknown = to_image(unfitted), [], jnp.zeros((), bool)
    for axis, (length, side) in enumerate(zip(v.shape[:dims], y.shape, strict=False)):
        strips = _Strips.from_frame(length, side, None if extent is None else extent[axis])
        if strips.max_width:
            solvers.append(_make_strip_solver(response, axis, strips, dims))
            is_unknown |= align_axis(strips.locate_indices(length)[1], v.ndim - axis)

    padded = jnp.pad(y, [(0, full - side) for full, side in zip(v.shape, y.shape, strict=True)])
    is_observed = make_corner_mask(v.shape, y.shape[:dims] if extent is None else extent)
    completed = jnp.where(is_observed, padded, to_image(transfer * to_spectrum(guess)))
    spectrum = to_spectrum(v)
    misfit = to_spectrum(completed) - transfer * spectrum
    correction = cg(
        lambda border: is_unknown * to_image(unfitted * to_spectrum(is_unknown * border)),
        is_unknown * -to_image(unfitted * misfit),
        precondition=lambda r: functools.reduce(jnp.add, (solve(r) for solve in solvers)),
        steps=cg_steps,
        floor=10 * jnp.finfo(v.dtype).eps * jnp.min(rho) * norm(v),
    )
    misfit += to_spectrum(is_unknown * correction)
    return to_image(spectrum + transfer.conj() * inverse * misfit)


def _make_strip_solver(response: Float[Array, "..."], axis: int, strips: _Strips, dims: int) -> Map:
    """The inverse of the convolution with `response`, restricted to each strip of `axis`."""
    response, along = response.swapaxes(0, axis), range(2, dims + 1)
    lags = jnp.fft.rfftn(response[: strips.max_width, None], axes=along)
    ridge = (
        _RIDGE * jnp.finfo(response.dtype).eps * align_axis(np.arange(len(lags)) == 0, lags.ndim)
    )
    solve = _make_toeplitz_solver(lags + ridge, strips.width)
    position, is_inside = strips.locate_indices(len(response))

    def solve_strips(image: Signal) -> Signal:
        rows = np.arange(strips.max_width)[:, None] + strips.starts
        stacked = image.swapaxes(0, axis).take(rows, 0, mode="clip")
        spectrum = solve(jnp.fft.rfftn(stacked, axes=along))
        stacked = jnp.fft.irfftn(spectrum, response.shape[1:dims], along)
        solved = stacked.reshape(-1, *stacked.shape[2:]).take(position, 0, mode="clip")
        return (align_axis(is_inside, image.ndim) * solved).swapaxes(0, axis)

    return solve_strips


def _make_toeplitz_solver(column: Complex[Array, "n *batch"], order: Any) -> Map:
    """The inverses of positive definite Toeplitz matrices, given by `column[:order]`.

    Levinson's recursion (1947) finds the first and last column of each inverse, and the formula
    of Gohberg and Semencul (1972) applies it through triangular convolutions with those two.
    """

    def shift_down(x: Array) -> Array:
        return jnp.concatenate([jnp.zeros_like(x[:1]), x[:-1]])

    def extend_order(first: Array, last: Array, error: Array) -> tuple[Array, Array, Array]:
        reflection = jnp.sum(column.conj() * last, axis=0) / error
        reflection = jnp.where(squared_magnitude(reflection) < 1, reflection, 0)  # by rounding
        error *= 1 - squared_magnitude(reflection)
        return first - reflection.conj() * last, shift_down(last - reflection * first), error

    def extend_if_due(index: Array, state: Any) -> Any:
        # A loop with a traced bound would have no reverse derivative.
        return lax.cond(index < order, extend_order, lambda *state: state, *state)

    n, length = len(column), fourier.fast_length(2 * len(column))
    index = align_axis(np.arange(n), column.ndim)
    unit, is_used = jnp.broadcast_to(index == 0, column.shape).astype(column.dtype), index < order
    first, last, error = lax.fori_loop(
        1, n, extend_if_due, (unit, shift_down(unit), column[0].real)
    )
    factors = jnp.fft.fft(is_used * jnp.stack([first, last]), length, axis=1)

    def solve_system(b: Array) -> Array:
        spectrum = jnp.fft.fft(is_used * b, length, axis=0)
        inner = is_used * jnp.fft.ifft(factors.conj() * spectrum, axis=1)[:, :n]
        plus, minus = factors * jnp.fft.fft(inner, length, axis=1)
        return jnp.fft.ifft(plus - minus, axis=0)[:n] / error

    return solve_system
