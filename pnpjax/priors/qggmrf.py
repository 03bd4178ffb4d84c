"""The q-generalized Gaussian Markov random field."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from pnpjax._arrays import Scalar, as_inexact, cast_to_precision_of, get_concrete_values
from pnpjax.errors import InputError
from pnpjax.linalg.cg import cg
from pnpjax.prox.maps import check_constant
from pnpjax.prox.sparsity import Weight
from pnpjax.prox.term import Signal, Term

_WEIGHTS = 1 / 6, 1 / 6, 1 / 12, 1 / 12  # of the pairs in `_compute_differences`
_COLD_ROUNDS, _COLD_STEPS = 40, 15


class QGGMRF(Term):
    """g(x) = Σ wᵢⱼ ρ(xᵢ − xⱼ), with ρ(d) = ½ d² / (1 + |d / threshold|^(2 − q)).

    The sum is over pairs of neighboring pixels, with w = 1/6 along rows and columns and 1/12
    along diagonals. ρ is convex: quadratic for small differences, and like |d|^q for edges. This
    is the case p = 2 of Thibault, Sauer, Bouman and Hsieh, "A three-dimensional statistical
    approach to improved image quality for multislice helical CT" (2007).

    The prox repeatedly bounds ρ by a parabola and descends by conjugate gradients. Inside a solver
    each step does that once, from where the last one ended, so the fixed point is exact.

    Args:
        threshold: The difference at which an edge begins, in the image's units.
        q: The power for edges, from 1, which keeps them sharpest, to 2.
        inner_steps: The steps of conjugate gradients in each step of a solver.

    Example:
        >>> round(float(QGGMRF(1.0, q=1.0).value(jnp.array([[0.0, 3.0]]))), 4)
        0.1875
    """

    threshold: Float[Array, ""]
    q: Float[Array, ""]
    inner_steps: int = eqx.field(static=True)

    def __init__(self, threshold: Scalar, *, q: Scalar = 1.2, inner_steps: int = 8) -> None:
        self.threshold, self.q, self.inner_steps = as_inexact(threshold), as_inexact(q), inner_steps
        edge, power = get_concrete_values(threshold), get_concrete_values(q)
        if edge is not None and not np.all(edge > 0):
            raise InputError(f"the threshold must be positive, not {edge}")
        if power is not None and not np.all((power >= 1) & (power <= 2)):
            raise InputError(f"q must lie between 1 and 2, not {power}")

    def value(self, x: Signal) -> Float[Array, ""]:
        pairs = zip(_WEIGHTS, _compute_differences(x), strict=True)
        return _sum_quadratic([w / (1 + self._compute_edge_ratio(d)) for w, d in pairs], x)

    def prox(self, v: Signal, t: Weight) -> Signal:
        descend = jax.checkpoint(lambda _, x: self._descend(v, t, x, _COLD_STEPS))
        return lax.fori_loop(0, _COLD_ROUNDS, descend, v)

    def warm_start(self, x: Signal) -> Signal:
        return x

    def warm_prox(self, v: Signal, t: Weight, warm: Signal) -> tuple[Signal, Signal]:
        x = self._descend(v, t, warm, self.inner_steps)
        return x, x

    def _compute_edge_ratio(self, d: Signal) -> Signal:
        """|d / threshold|^(2 − q), with a finite derivative at zero."""
        threshold, q = cast_to_precision_of(d, (self.threshold, self.q))
        return (abs(d / threshold) + jnp.finfo(d.dtype).eps ** 2) ** (2 - q)

    def _descend(self, v: Signal, t: Weight, x: Signal, steps: int) -> Signal:
        t, q = cast_to_precision_of(
            v, (check_constant("QGGMRF", t, v.shape, tuple(range(v.ndim))).reshape(()), self.q)
        )
        edges = [self._compute_edge_ratio(d) for d in _compute_differences(x)]
        # ρ′(d) / d is the curvature of the parabola that touches ρ at ±d.
        curvatures = [
            t * w * (1 + q / 2 * e) / (1 + e) ** 2 for w, e in zip(_WEIGHTS, edges, strict=True)
        ]

        def apply_system(z: Signal) -> Signal:
            return z + jax.grad(_sum_quadratic, 1)(curvatures, z)

        x += cg(apply_system, v - apply_system(x), steps=steps)
        # At t = 0 conjugate gradients stop before their tangent converges; this form is exact.
        return jnp.where(t == 0, v - t * jax.grad(self.value)(v), x)


def _compute_differences(x: Signal) -> list[Signal]:
    if x.ndim not in (2, 3) or jnp.iscomplexobj(x):
        raise InputError(f"QGGMRF takes a real (H, W) or (H, W, C) image, not {x.dtype}{x.shape}")
    return [x[1:] - x[:-1], x[:, 1:] - x[:, :-1], x[1:, 1:] - x[:-1, :-1], x[1:, :-1] - x[:-1, 1:]]


def _sum_quadratic(curvatures: list[Signal], x: Signal) -> Float[Array, ""]:
    pairs = zip(curvatures, _compute_differences(x), strict=True)
    return jnp.asarray(sum(jnp.sum(c * d * d) for c, d in pairs)) / 2
