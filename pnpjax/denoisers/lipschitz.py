"""Bounds on the Lipschitz constant eps of a denoiser's residual, R(x) = x − D(x, σ).

Only an upper bound can prove that a method converges, and only a lower bound can prove that eps is
large. They have different types with different fields, and neither converts to a number.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import Scalar, as_inexact, norm, safe_divide
from pnpjax._callables import as_pytree
from pnpjax.denoisers.dncnn import DnCNN
from pnpjax.denoisers.spectral_norm import Kernel, conv_norm_bound
from pnpjax.errors import InputError


@dataclass(frozen=True)
class UpperBound:
    """A proof that ‖R(x) − R(y)‖ ≤ at_most·‖x − y‖ for all images, sizes and noise levels."""

    at_most: float

    def __post_init__(self) -> None:
        if isinstance(self.at_most, LowerBound) or not self.at_most >= 0:
            raise InputError(f"an upper bound is a number, zero or more, not {self.at_most}")


@dataclass(frozen=True)
class LowerBound:
    """The slope of R at one image. Elsewhere it may be far steeper."""

    at_least: float


@dataclass(frozen=True)
class Averaged:
    """Your own claim that D = (1 − alpha)·I + alpha·N for a non-expansive N, at every noise level.

    `alpha = 0.5` means firmly non-expansive, as the prox of any convex function is, and
    `alpha = 1` non-expansive. A certificate lists the claim as assumed.
    """

    alpha: float = 0.5

    def __post_init__(self) -> None:
        if not 0 <= self.alpha <= 1:
            raise InputError(f"alpha must be between 0 and 1, not {self.alpha}")


@dataclass(frozen=True)
class PotentialBounds:
    """Proven facts about a potential g_σ, for all images, sizes and noise levels.

    Attributes:
        min_curvature: A lower bound on the Hessian's eigenvalues. Zero means that g_σ is convex.
        max_curvature: An upper bound on them.
        is_nonnegative: Whether g_σ ≥ 0 is proven.
    """

    min_curvature: float
    max_curvature: float
    is_nonnegative: bool


class BatchNorm(NamedTuple):
    """Batch norm at inference: it multiplies each channel by scale / √(variance + epsilon)."""

    scale: Float[ArrayLike, " channels"]
    variance: Float[ArrayLike, " channels"]
    epsilon: float = 1e-5


def lipschitz_upper_bound(denoiser: Any) -> UpperBound:
    """A guaranteed bound on eps, computed from the denoiser's weights.

    It is known for a `DnCNN`, and for any denoiser with a method `residual_bound()`.

    Example:
        >>> half = DnCNN([np.pad([[0.5]], 1).reshape(3, 3, 1, 1)])
        >>> round(lipschitz_upper_bound(half).at_most, 2)
        0.5
    """
    if not has_upper_bound(denoiser):
        raise InputError(
            f"no Lipschitz bound is known for {type(denoiser).__name__}; use the 'constrained' "
            "denoiser, or stack_bound for a network of your own"
        )
    if isinstance(denoiser, DnCNN):
        return stack_bound(denoiser.kernels)
    return denoiser.residual_bound()


def has_upper_bound(denoiser: Any) -> bool:
    """Whether `lipschitz_upper_bound` knows this kind of denoiser."""
    return isinstance(denoiser, DnCNN) or hasattr(denoiser, "residual_bound")


def stack_bound(layers: Sequence[Kernel | BatchNorm], tol: float = 1e-3) -> UpperBound:
    """A guaranteed Lipschitz bound for a chain of convolutions: the product of their norms.

    Convolutions have zero or periodic padding and any bias. Activations must have slopes within
    ±1, as ReLU has. There are no skip connections.

    Args:
        layers: HWIO kernels in order, each followed by its `BatchNorm` if it has one. Batch norm
            comes straight after its convolution, before the activation.
        tol: The relative slack allowed in each layer's norm.

    Example:
        >>> layers = [np.full((3, 3, 1, 1), 1 / 9), BatchNorm(scale=[10.0], variance=[4.0])]
        >>> round(stack_bound(layers).at_most, 1)
        5.0
    """
    kernels: list[np.ndarray] = []
    for layer in layers:
        if not isinstance(layer, BatchNorm):
            kernels.append(np.asarray(layer))
            continue
        gain = np.divide(layer.scale, np.sqrt(np.asarray(layer.variance, float) + layer.epsilon))
        if not kernels or gain.shape != kernels[-1].shape[3:]:
            raise InputError(f"a batch norm of shape {gain.shape} follows no kernel of that width")
        kernels[-1] = kernels[-1] * gain
    return UpperBound(math.prod(conv_norm_bound(kernel, tol) for kernel in kernels))


def lipschitz_lower_bound(
    denoiser: Callable[[Array, Array], Array], x: ArrayLike, sigma: Scalar, *, steps: int = 50
) -> LowerBound:
    """The norm of R's Jacobian at `x`, by power iteration. Any differentiable denoiser will do.

    Example:
        >>> bound = lipschitz_lower_bound(lambda x, sigma: -x, np.ones((4, 4)), 0.1)
        >>> round(bound.at_least, 3)
        2.0
    """
    denoiser, x, sigma = as_pytree(denoiser), as_inexact(x), as_inexact(sigma)
    v, slope = jax.random.normal(jax.random.key(0), x.shape, x.dtype), 0.0
    # Not a compiled loop: inside one, the CPU is slow at a convolution's forward derivative.
    for _ in range(steps):
        v, slope = _apply_power_step(denoiser, x, sigma, v)
    return LowerBound(float(slope))


@eqx.filter_jit
def _apply_power_step(
    denoiser: Callable[[Array, Array], Array], x: Array, sigma: Array, v: Array
) -> tuple[Array, Array]:
    _, transpose = jax.vjp(lambda x: x - denoiser(x, sigma), x)
    (back,) = transpose(safe_divide(v, norm(v)))
    (v,) = jax.linear_transpose(lambda v: transpose(v)[0], x)(back)
    return v, norm(back)
