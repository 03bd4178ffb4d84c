"""Regularizers: each has a `value` g(x), and a `prox` that `pnpjax.prox` documents."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pnpjax import prox
from pnpjax._arrays import Scalar, as_inexact, get_concrete_values
from pnpjax.errors import InputError
from pnpjax.linalg import wavelets
from pnpjax.operators import Convolution, fourier
from pnpjax.prox.maps import check_constant
from pnpjax.prox.sparsity import Axis, Weight, compute_group_lengths, compute_huber
from pnpjax.prox.term import Signal, Term
from pnpjax.prox.total_variation import Field, Spacing, Variation


class L1(Term):
    """g(x) = Σ wᵢ|xᵢ|, the lasso's penalty (Tibshirani, 1996). `weights` broadcast against `x`.

    Example:
        >>> float(L1(jnp.array([1.0, 2.0])).value(jnp.array([-3.0, 1.0])))
        5.0
    """

    weights: Weight = eqx.field(default=1.0, converter=as_inexact)

    def value(self, x: Signal) -> Float[Array, ""]:
        return jnp.sum(self.weights * jnp.abs(x))

    def compute_weighted_value(self, x: Signal, weights: Weight) -> Float[Array, ""]:
        return self.value(jnp.multiply(weights, x))

    def prox(self, v: Signal, t: Weight) -> Signal:
        return prox.weighted_l1(v, t, self.weights)


class L0(Term):
    """g(x) = the number of non-zero entries. It is not convex, and its derivative in `t` is zero.

    Example:
        >>> float(L0().value(jnp.array([-3.0, 0.0])))
        1.0
    """

    def value(self, x: Signal) -> Float[Array, ""]:
        return GroupL0(()).value(x)

    def prox(self, v: Signal, t: Weight) -> Signal:
        return prox.l0(v, t)


class GroupL1(Term):
    """g(x) = the sum of the lengths of the vectors along `axis`: l2,1 (Yuan and Lin, 2006).

    Example:
        >>> float(GroupL1().value(jnp.array([[3.0, 4.0], [0.0, 1.0]])))
        6.0
    """

    axis: Axis = eqx.field(default=-1, static=True)

    def value(self, x: Signal) -> Float[Array, ""]:
        return compute_group_lengths(x, self.axis).sum()

    def prox(self, v: Signal, t: Weight) -> Signal:
        return prox.group_l1(
            v, check_constant("GroupL1", t, jnp.shape(v), self.axis), axis=self.axis
        )


class GroupL0(Term):
    """g(x) = the number of non-zero vectors along `axis`: l2,0. It is not convex.

    Example:
        >>> float(GroupL0().value(jnp.array([[3.0, 4.0], [0.0, 0.0]])))
        1.0
    """

    axis: Axis = eqx.field(default=-1, static=True)

    def value(self, x: Signal) -> Float[Array, ""]:
        return jnp.sum(jnp.any(x != 0, self.axis), dtype=float)

    def prox(self, v: Signal, t: Weight) -> Signal:
        return prox.group_l0(
            v, check_constant("GroupL0", t, jnp.shape(v), self.axis), axis=self.axis
        )


class Huber(Term):
    """g(x) = Σ h(|xᵢ|), with h(r) = r²/(2δ) up to δ and r − δ/2 beyond (Huber, 1964).

    For the same function of the image's gradient, use `TV(delta=...)`.

    Example:
        >>> float(Huber(1.0).value(jnp.array([1.0, -3.0])))
        3.0
    """

    delta: Scalar = eqx.field(converter=as_inexact)

    def value(self, x: Signal) -> Float[Array, ""]:
        return compute_huber(compute_group_lengths(x, ()), self.delta).sum()

    def prox(self, v: Signal, t: Weight) -> Signal:
        return prox.huber(v, t, self.delta)


class Smoothness(Term):
    """g(x) = ½‖Cx‖², with C the periodic gradient, Laplacian or identity (Tikhonov, 1963).

    Example:
        >>> round(float(Smoothness("identity").value(jnp.ones((2, 3)))), 5)
        3.0
    """

    smoother: str = eqx.field(default="gradient", static=True)
    spatial_dims: int = eqx.field(default=2, static=True, kw_only=True)

    def value(self, x: Signal) -> Float[Array, ""]:
        spectrum = fourier.smoother_spectrum(self.smoother, x.shape, x.dtype, self.spatial_dims)
        return jnp.sum(x * Convolution(spectrum, x.shape, self.spatial_dims)(x)) / 2

    def prox(self, v: Signal, t: Weight) -> Signal:
        return prox.smoothness(v, t, self.smoother, spatial_dims=self.spatial_dims)


class TV(Term):
    """g(x) = Σ_pixels w·‖∇x‖, total variation (Rudin, Osher and Fatemi, 1992).

    `weights` is w: a map with one non-negative value for each pixel. `isotropic`, `joint`, `delta`,
    `spatial_dims` and `spacing` are as in `pnpjax.prox.tv`. Inside a solver each step improves the
    prox by `inner_steps` iterations from where the last one ended, so a few are enough and the
    fixed point is exact.

    Example:
        >>> float(TV().value(jnp.array([[0.0, 3.0], [0.0, 3.0]])))
        6.0
    """

    variation: Variation
    weights: Float[Array, "..."] | None
    inner_steps: int = eqx.field(static=True)

    def __init__(
        self,
        weights: Weight | None = None,
        *,
        isotropic: bool = True,
        joint: bool = False,
        delta: Scalar | None = None,
        inner_steps: int = 5,
        spatial_dims: int = 2,
        spacing: Spacing = None,
    ) -> None:
        self.variation = Variation(isotropic, joint, delta, spatial_dims, spacing)
        self.weights = None if weights is None else as_inexact(weights)
        values = None if weights is None else get_concrete_values(weights)
        if values is not None and not np.all(np.isfinite(values) & (values >= 0)):
            raise InputError(f"weights must be finite and non-negative, got {values.min():g}")
        self.inner_steps = inner_steps

    def value(self, x: Signal) -> Float[Array, ""]:
        return self.variation.value(x, self.apply_weights(1.0, x))

    def compute_weighted_value(self, x: Signal, weights: Weight) -> Float[Array, ""]:
        return self.variation.value(x, self.apply_weights(weights, x))

    def prox(self, v: Signal, t: Weight) -> Signal:
        return prox.tv(v, self.apply_weights(t, v), **vars(self.variation))

    def warm_start(self, x: Signal) -> Field:
        return self.variation.zero_dual(x)

    def warm_prox(self, v: Signal, t: Weight, warm: Field) -> tuple[Signal, Field]:
        return self.variation.improve(v, self.apply_weights(t, v), warm, self.inner_steps)

    def apply_weights(self, t: Weight, x: Signal) -> Array:
        """`t` times the weights, with axes that broadcast against `x`."""
        t = self.variation.align_weight(t, x)
        return t if self.weights is None else t * self.variation.align_weight(self.weights, x)


class Wavelet(Term):
    """g(x) = Σ_bands w_b ‖(Wx)_b‖₁ for an orthogonal wavelet transform W.

    The arguments are those of `pnpjax.prox.wavelet_l1`. Donoho and Johnstone (1994).

    Example:
        >>> round(float(Wavelet("haar", levels=1).value(jnp.eye(2))), 5)
        1.0
    """

    wavelet: str = eqx.field(default="db4", static=True)
    levels: int = eqx.field(default=3, static=True)
    weights: Weight = eqx.field(default=1.0, converter=as_inexact)
    approximation_weight: Scalar = eqx.field(default=0.0, converter=as_inexact)
    spatial_dims: int = eqx.field(default=2, static=True, kw_only=True)

    def value(self, x: Signal) -> Float[Array, ""]:
        weights = wavelets.band_weights(
            x.shape, self.levels, self.weights, self.approximation_weight, self.spatial_dims
        )
        coefficients = wavelets.analyse(x, self.wavelet, self.levels, self.spatial_dims)
        return jnp.sum(weights * jnp.abs(coefficients))

    def prox(self, v: Signal, t: Weight) -> Signal:
        return prox.wavelet_l1(
            v,
            t,
            wavelet=self.wavelet,
            levels=self.levels,
            weights=self.weights,
            approximation_weight=self.approximation_weight,
            spatial_dims=self.spatial_dims,
        )
