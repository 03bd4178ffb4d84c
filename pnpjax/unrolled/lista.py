"""Learned ISTA: sparse coding with learned matrices and thresholds."""

from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from pnpjax import prox
from pnpjax._arrays import Scalar, Shape, cast_to_precision_of, matmul, norm
from pnpjax._module import Module
from pnpjax.fidelity import LeastSquares
from pnpjax.solvers.driver import Estimate, Record, Schedule, Solver, validate_steps
from pnpjax.solvers.solution import Solution
from pnpjax.unrolled.learned import make_log_schedule
from pnpjax.unrolled.sparse_coding import (
    compute_lipschitz,
    fill_fields,
    run_layers,
    sample_matrices,
    validate_problem,
)


class LISTA(Module):
    """x ← soft(B y + S x, θₖ), from x = 0. Build one with `from_ista`.

    Gregor and LeCun, "Learning fast approximations of sparse coding" (2010).

    Args:
        shape: The shape of the problem's matrix, (m, n).
        steps: The number of layers. Each has its own threshold.
        shared: Whether all layers use the same B and S.
        key: Seeds the random matrices.

    Example:
        >>> import pnpjax as pj
        >>> data = pj.LeastSquares(pj.operators.Matrix(jnp.eye(2)), jnp.array([3.0, 0.5]))
        >>> LISTA.from_ista(jnp.eye(2), lam=1.0, steps=2)(data).x.tolist()
        [2.0, 0.0]
    """

    encoder: Float[Array, "*steps n m"]
    feedback: Float[Array, "*later_steps n n"]
    """S. The first layer has none, since its input is x = 0."""
    log_threshold: Float[Array, " steps"]

    def __init__(
        self, shape: Shape, *, steps: int, shared: bool = True, key: Array | None = None
    ) -> None:
        key = jax.random.key(0) if key is None else key
        (m, n), steps, keys = shape, validate_steps(steps), jax.random.split(key)
        self.encoder = sample_matrices(keys[0], (n, m) if shared else (steps, n, m))
        self.feedback = sample_matrices(keys[1], (n, n) if shared else (steps - 1, n, n))
        self.log_threshold = make_log_schedule("threshold", 0.1, steps)

    @classmethod
    def from_ista(
        cls, matrix: ArrayLike, *, lam: Schedule, steps: int, shared: bool = True
    ) -> Self:
        """The network that equals ISTA from x = 0: B = Aᵀ/L, S = I − AᵀA/L and θ = lam/L."""
        a, lipschitz = compute_lipschitz(matrix)
        return fill_fields(
            eqx.filter_eval_shape(cls, a.shape, steps=steps, shared=shared),
            encoder=a.T / lipschitz,
            feedback=jnp.eye(a.shape[1], dtype=a.dtype) - matmul(a.T, a) / lipschitz,
            log_threshold=make_log_schedule("lam", lam, steps) - jnp.log(lipschitz),
        )

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor arguments that rebuild a network of this shape."""
        *layers, n, m = self.encoder.shape
        return {"shape": [m, n], "steps": len(self.log_threshold), "shared": not layers}

    @eqx.filter_jit
    def __call__(self, data: LeastSquares, **options: Any) -> Solution[Estimate]:
        """Encode `data.y`, with B and S instead of the operator. `options` go to `iterate`."""
        validate_problem(data, self.settings["shape"])
        encoder, feedback = cast_to_precision_of(data.y, (self.encoder, self.feedback))
        weights = {"bias": matmul(encoder, data.y), "feedback": feedback}
        params = {"threshold": jnp.exp(self.log_threshold)}
        if feedback.ndim == 2:
            return run_layers(_AffineLayer(weights), data, params, options)
        weights["feedback"] = jnp.pad(feedback, ((1, 0), (0, 0), (0, 0)))
        return run_layers(_AffineLayer({}), data, params | weights, options)


class _AffineLayer(Solver):
    """LISTA's layer. A weight is either in `shared` or a parameter of the step."""

    shared: dict[str, Array]

    def step(self, state: Estimate, threshold: Scalar, **untied: Array) -> tuple[Estimate, Record]:
        weights = self.shared | untied
        x = prox.l1(weights["bias"] + matmul(weights["feedback"], state.x), threshold)
        return Estimate(x), {"residual": norm(x - state.x)}
