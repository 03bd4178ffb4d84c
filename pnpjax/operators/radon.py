"""Parallel-beam tomography."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from pnpjax._arrays import (
    Scalar,
    Shape,
    as_inexact,
    cast_to_precision_of,
    get_concrete_values,
    safe_divide,
)
from pnpjax.errors import InputError, require_choice
from pnpjax.linalg.cg import Map
from pnpjax.operators import fourier
from pnpjax.operators.base import DataStep, LinearOperator, Signal, as_shape, refine
from pnpjax.operators.radon_strips import project_steep

# What multiplies the ramp at each frequency, in cycles per bin.
WINDOWS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "ramp": np.ones_like,
    "shepp-logan": np.sinc,
    "cosine": lambda f: np.cos(np.pi * f),
    "hamming": lambda f: 0.54 + 0.46 * np.cos(2 * np.pi * f),
    "hann": lambda f: np.cos(np.pi * f) ** 2,
}

_MIN_POWER = 0.05  # per view
_LINE_VARIANCE = 0.33  # of a ray's profile, projected and projected back, in pixels²


class Radon(LinearOperator):
    """(Ax)[bin, view] = the integral of x along a line, with the side of a pixel as unit length.

    The lines are column·cos θ − row·sin θ = bin − axis, with rows and columns counted from pixel
    `(H // 2, W // 2)`. That is the layout of scikit-image's `radon`. Pixels and bins are equally
    wide boxes, as in De Man and Basu, "Distance-driven projection and backprojection in three
    dimensions" (2004). No entry of A is negative, and the adjoint is exact. Derivatives reach the
    angles and the axis.

    Args:
        angles: The angle θ of each view, in degrees, in any order. Traced angles double the cost.
        shape: The image's shape, (H, W), or (H, W, slices) for a sinogram of as many slices.
        detectors: The number of bins. By default they span the diagonal of the enclosing square.
        axis: Where the axis of rotation meets the detector, in bins. By default `detectors // 2`.

    Example:
        >>> image = jnp.array([[0.0, 1.0, 0.0], [0.0, 2.0, 4.0], [0.0, 0.0, 0.0]])
        >>> Radon([0, 90], (3, 3), detectors=3)(image).T.round(4).tolist()
        [[0.0, 3.0, 4.0], [0.0, 6.0, 1.0]]
    """

    # The cosines and sines of the views whose rays run closer to columns than to rows, and of
    # the others. They are found once, since XLA is slow to compile a sine or a sort.
    steep: Float[Array, "2 steep"]
    shallow: Float[Array, "2 shallow"]
    order: Int[Array, " views"]  # where each view is among `steep` and then `shallow`
    view_weights: Float[Array, " views"]  # of the half turn, in radians
    axis: Float[Array, ""]
    input_shape: Shape = eqx.field(static=True)
    output_shape: Shape = eqx.field(static=True)

    def __init__(
        self,
        angles: Float[ArrayLike, " views"] | list[float],
        shape: Shape,
        *,
        detectors: int | None = None,
        axis: Scalar | None = None,
    ) -> None:
        self.input_shape = as_shape(shape)
        if len(self.input_shape) not in (2, 3):
            raise InputError(f"the image must have shape (H, W) or (H, W, slices), not {shape}")
        degrees = as_inexact(angles)  # pyright: ignore[reportArgumentType]
        if degrees.ndim != 1 or not degrees.size or jnp.iscomplexobj(degrees):
            raise InputError(f"the angles must be a list of degrees, not of shape {degrees.shape}")
        if detectors is None:
            detectors = math.ceil(math.sqrt(2) * max(self.input_shape[:2]))
        self.output_shape = as_shape((detectors, len(degrees), *self.input_shape[2:]))
        self.axis = as_inexact(detectors // 2 if axis is None else axis)
        values = get_concrete_values(degrees)
        for known in (values, get_concrete_values(self.axis)):
            if known is not None and not np.isfinite(known).all():
                raise InputError("the angles and the axis must be finite")
        views = _partition_views(degrees, jnp) if values is None else _partition_views(values, np)
        self.steep, self.shallow, self.order, self.view_weights = jax.device_put(views)

    @eqx.filter_jit
    def apply(self, x: Signal) -> Signal:
        if x.ndim == 3:
            return jnp.moveaxis(lax.map(self._project, jnp.moveaxis(x, 2, 0)), 0, 2)
        return self._project(x)

    @eqx.filter_jit
    def apply_adjoint(self, y: Signal) -> Signal:
        return super().apply_adjoint(y)

    def filtered_back_projection(self, y: ArrayLike, window: str = "ramp") -> Signal:
        """The classical inverse: filter each view by |frequency| times `window`, and apply Aᵀ.

        Each view is weighted by its angular spacing, and must contain the whole object;
        `pj.reconstruct` with `method="fbp"` also takes truncated views. Kak and Slaney,
        "Principles of computerized tomographic imaging" (1988), chapter 3.

        Args:
            y: The sinogram.
            window: From sharpest to smoothest: `"ramp"`, `"shepp-logan"`, `"cosine"`,
                `"hamming"` or `"hann"`.

        Example:
            >>> A = Radon([0, 90], (3, 3), detectors=3)
            >>> x = A.filtered_back_projection(A(jnp.zeros((3, 3)).at[0, 1].set(1)))
            >>> divmod(int(x.argmax()), 3)
            (0, 1)
        """
        require_choice("window", window, WINDOWS)
        y = as_inexact(y)
        if y.shape != self.output_shape:
            raise InputError(f"the sinogram has shape {y.shape}, not {self.output_shape}")
        return self.apply_adjoint(self._filter_views(y, window))

    def initial_guess(self, y: Signal) -> Signal:
        """The filtered back-projection with a Hamming window."""
        return self.filtered_back_projection(y, "hamming")

    def data_step(self, y: Signal, cg_steps: int | None = None) -> DataStep:
        return self.weighted_data_step(jnp.ones((), y.dtype), y, cg_steps)

    def weighted_data_step(
        self, weights: Float[Array, "..."], back: Signal, cg_steps: int | None
    ) -> DataStep:
        """Conjugate gradients, preconditioned by a periodic filter that is close to AᵀA."""
        return self._build_cg_step(lambda y: weights * y, weights.mean(), back, cg_steps)

    def _build_cg_step(
        self, weigh: Map, mean_weight: Scalar, back: Signal, cg_steps: int | None
    ) -> DataStep:
        """The data step of S·A, given the map `weigh` = SᵀS and `back` = Sᵀy."""
        power, back = mean_weight * self._compute_mean_power(back.dtype), self.apply_adjoint(back)

        def apply_normal(x: Signal) -> Signal:
            return self.apply_adjoint(weigh(self.apply(x)))

        def solve_data_step(v: Signal, rho: Float[ArrayLike, "..."], guess: Signal) -> Signal:
            def apply_preconditioner(residual: Signal) -> Signal:
                spectrum = safe_divide(fourier.forward(residual), power + rho)
                return fourier.inverse(spectrum, residual.shape)

            return refine(apply_normal, back, v, rho, guess, cg_steps, apply_preconditioner)

        return solve_data_step

    @eqx.filter_jit
    def _filter_views(self, y: Signal, window: str) -> Signal:
        length, response = make_view_filter(len(y), window)
        gains = (response[:, None] * self.view_weights).astype(y.dtype)
        spectrum = jnp.fft.rfft(y, length, axis=0) * gains.reshape(
            gains.shape + (1,) * (y.ndim - 2)
        )
        return jnp.fft.irfft(spectrum, length, axis=0)[: len(y)]

    def _project(self, image: Float[Array, "h w"]) -> Float[Array, "bins views"]:
        steep, shallow, axis = cast_to_precision_of(image, (self.steep, self.shallow, self.axis))
        bins = jnp.arange(self.output_shape[0], dtype=image.dtype) - axis
        views = [
            project_steep(image, steep[0], steep[1], bins),
            project_steep(image.T, -shallow[1], -shallow[0], bins),
        ]
        return jnp.concatenate(views)[self.order].T

    def _compute_mean_power(self, dtype: np.dtype) -> Float[Array, "h half *c"]:
        """The spectrum of AᵀA's response to a point, smoothed so that it is positive."""
        rows, columns = (np.arange(n, dtype=dtype) - n // 2 for n in self.input_shape[:2])
        directions = jnp.hstack([self.steep, self.shallow]).T[self.order].astype(dtype)

        def add_line(total: Array, direction: Array) -> tuple[Array, None]:
            distances = columns * direction[0] - rows[:, None] * direction[1]
            return total + jnp.exp(-(distances**2) / (2 * _LINE_VARIANCE)), None

        lines = jnp.zeros(self.input_shape[:2], dtype)
        lines = lax.scan(add_line, lines, lax.stop_gradient(directions))[0]
        taper = np.outer(1 - 2 * abs(rows) / len(rows), 1 - 2 * abs(columns) / len(columns))
        response = lines * taper / math.sqrt(2 * math.pi * _LINE_VARIANCE)
        power = fourier.transfer_function(response, self.input_shape).real
        return jnp.maximum(power, _MIN_POWER * len(directions))


class WhitenedRadon(LinearOperator):
    """W·A for a `Radon` A, where W whitens a sinogram's noise and its stripes.

    The errors of `gains` ⊙ y are white noise of unit variance, plus `gains` times a bias of each
    bin that is the same in all views, with standard deviation `stripe_level`. Least squares under
    W marginalizes those biases, which would otherwise reconstruct as rings.
    """

    radon: Radon
    gains: Float[Array, "bins views"]
    stripe_level: Scalar

    @property
    def input_shape(self) -> Shape:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.radon.input_shape

    @property
    def output_shape(self) -> Shape:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.radon.output_shape

    def whiten(self, y: Signal) -> Signal:
        """Wy."""
        return self._attenuate_stripes(self.gains * y)

    def apply(self, x: Signal) -> Signal:
        return self.whiten(self.radon.apply(x))

    def apply_adjoint(self, y: Signal) -> Signal:
        return self.radon.apply_adjoint(self._whiten_adjoint(y))

    def data_step(self, y: Signal, cg_steps: int | None = None) -> DataStep:
        def apply_weights(views: Signal) -> Signal:
            return self._whiten_adjoint(self.whiten(views))

        mean_weight = jnp.mean(self.gains**2)
        return self.radon._build_cg_step(
            apply_weights, mean_weight, self._whiten_adjoint(y), cg_steps
        )

    def _whiten_adjoint(self, y: Signal) -> Signal:
        return self.gains * self._attenuate_stripes(y)

    def _attenuate_stripes(self, y: Signal) -> Signal:
        """(I + stripe_level² ggᵀ)^(−1/2) for each row g of `gains`."""
        power = jnp.sum(self.gains**2, axis=1, keepdims=True)
        attenuation = safe_divide(1 - lax.rsqrt(1 + self.stripe_level**2 * power), power)
        return y - attenuation * self.gains * jnp.sum(self.gains * y, axis=1, keepdims=True)


def _partition_views(degrees: Any, xp: ModuleType) -> tuple[Any, ...]:
    """`steep`, `shallow`, `order` and `view_weights`, by NumPy, or by JAX while traced."""
    radians, is_steep = xp.deg2rad(degrees), abs((degrees + 90) % 180 - 90) <= 45
    directions, view_weights = (
        xp.stack([xp.cos(radians), xp.sin(radians)]),
        _compute_angular_weights(degrees, xp),
    )
    if xp is np:
        order = np.argsort(~is_steep, kind="stable").argsort()
        return directions[:, is_steep], directions[:, ~is_steep], order, view_weights
    # The counts cannot be known, so each view is projected both ways, and the right one is kept.
    order = jnp.arange(len(degrees)) + len(degrees) * ~is_steep
    return (
        jnp.where(is_steep, directions, 1),
        jnp.where(is_steep, 1, directions),
        order,
        view_weights,
    )


def make_view_filter(bin_count: int, window: str) -> tuple[int, Float[np.ndarray, " half"]]:
    """The padded length of a view, and |frequency| times `window` on its half spectrum."""
    length = 2 ** math.ceil(math.log2(2 * bin_count))
    # The ramp comes from its impulse response, since sampling it directly would shift the mean.
    lag = np.minimum(np.arange(length), length - np.arange(length))
    response = np.where(lag == 0, 0.25, -(lag % 2) / (np.pi * np.maximum(lag, 1)) ** 2)
    return length, np.fft.rfft(response).real * WINDOWS[window](np.fft.rfftfreq(length))


def _compute_angular_weights(degrees: Any, xp: ModuleType) -> Any:
    """Weights that add up to π. The widest gap may be a missing wedge, and counts as the next."""
    order = xp.argsort(degrees % 180)
    ordered = (degrees % 180)[order]
    gaps = xp.diff(ordered, append=ordered[:1] + 180)
    gaps = xp.minimum(gaps, xp.sort(gaps)[-2:][0]) + 1e-6
    view_weights = (gaps + xp.roll(gaps, 1))[xp.argsort(order)]
    return xp.pi * view_weights / view_weights.sum()
