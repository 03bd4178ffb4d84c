"""LISTA-CP and ALISTA: learned sparse coding whose layers keep the true solution fixed."""

from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from pnpjax import prox
from pnpjax._arrays import Scalar, Shape, cast_to_precision_of, matmul, norm, safe_divide
from pnpjax._module import Module
from pnpjax.errors import InputError
from pnpjax.fidelity import LeastSquares
from pnpjax.operators import Matrix
from pnpjax.solvers.driver import Estimate, Record, Schedule, Solver, validate_steps
from pnpjax.solvers.solution import Solution
from pnpjax.unrolled.learned import make_log_schedule
from pnpjax.unrolled.sparse_coding import (
    as_real_matrix,
    compute_lipschitz,
    fill_fields,
    run_layers,
    sample_matrices,
    validate_problem,
)


class LISTACP(Module):
    """x ← soft(x + γₖ Wᵀ(y − Ax), θₖ), from x = 0. Build one with `from_ista`.

    This couples LISTA's two matrices, so that the true x stays a fixed point as θ falls. Chen,
    Liu, Wang and Yin, "Theoretical linear convergence of unfolded ISTA and its practical weights
    and thresholds" (2018).

    Args:
        shape: The shape of the problem's matrix, (m, n).
        steps: The number of layers. Each has a separate γ and θ.
        shared: Whether all layers use the same W.
        support: As for `ALISTA`. With it, this is LISTA-CPSS.
        key: Seeds the random matrices.

    Example:
        >>> import pnpjax as pj
        >>> data = pj.LeastSquares(pj.operators.Matrix(jnp.eye(2)), jnp.array([3.0, 0.5]))
        >>> LISTACP.from_ista(jnp.eye(2), lam=1.0, steps=2)(data).x.tolist()
        [2.0, 0.0]
    """

    dual: Float[Array, "*steps m n"]
    log_step: Float[Array, " steps"]
    log_threshold: Float[Array, " steps"]
    support: float = eqx.field(static=True)

    def __init__(
        self,
        shape: Shape,
        *,
        steps: int,
        shared: bool = True,
        support: float = 0.0,
        key: Array | None = None,
    ) -> None:
        key = jax.random.key(0) if key is None else key
        steps, self.support = validate_steps(steps), _validate_support(support)
        self.dual = sample_matrices(key, tuple(shape) if shared else (steps, *shape))
        self.log_step = make_log_schedule("step", 1.0, steps)
        self.log_threshold = make_log_schedule("threshold", 0.1, steps)

    @classmethod
    def from_ista(cls, matrix: ArrayLike, *, lam: Schedule, steps: int, **settings: Any) -> Self:
        """W = A, γ = 1/L and θ = lam/L. Without `support`, that equals ISTA from x = 0."""
        a, lipschitz = compute_lipschitz(matrix)
        return fill_fields(
            eqx.filter_eval_shape(cls, a.shape, steps=steps, **settings),
            dual=a,
            log_step=-jnp.log(lipschitz),
            log_threshold=make_log_schedule("lam", lam, steps) - jnp.log(lipschitz),
        )

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor arguments that rebuild a network of this shape."""
        *layers, m, n = self.dual.shape
        steps = len(self.log_step)
        return {"shape": [m, n], "steps": steps, "shared": not layers, "support": self.support}

    @eqx.filter_jit
    def __call__(self, data: LeastSquares, **options: Any) -> Solution[Estimate]:
        """Encode `data.y`. `options` go to `iterate`."""
        return _run_coupled_layers(self, data, self.dual, options)


class ALISTA(Module):
    """`LISTACP` with W given by `analytic_dual`, so that only γₖ and θₖ are learned.

    Liu, Chen, Wang and Yin, "ALISTA: Analytic weights are as good as learned weights in LISTA"
    (2019).

    Args:
        steps: The number of layers.
        threshold: The initial θ, in the units of x: a number, or one per layer.
        support: Support selection. The largest entries of x, up to this fraction of them, are
            not shrunk if they exceed θ. The fraction rises linearly over the first two thirds of
            the layers. Set it above the largest expected fraction of non-zero entries.

    Example:
        >>> import pnpjax as pj
        >>> data = pj.LeastSquares(pj.operators.Matrix(jnp.eye(3)), jnp.array([3.0, 2.0, 0.5]))
        >>> ALISTA(steps=2, threshold=1.0, support=1 / 3)(data).x.tolist()
        [3.0, 1.0, 0.0]
    """

    log_step: Float[Array, " steps"]
    log_threshold: Float[Array, " steps"]
    support: float = eqx.field(static=True)

    def __init__(self, *, steps: int, threshold: Schedule = 0.1, support: float = 0.0) -> None:
        steps, self.support = validate_steps(steps), _validate_support(support)
        self.log_step = make_log_schedule("step", 1.0, steps)
        self.log_threshold = make_log_schedule("threshold", threshold, steps)

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor arguments that rebuild a network of this shape."""
        return {"steps": len(self.log_step), "support": self.support}

    @eqx.filter_jit
    def __call__(
        self, data: LeastSquares, dual: Float[Array, "m n"] | None = None, **options: Any
    ) -> Solution[Estimate]:
        """Encode `data.y`. Pass `dual=analytic_dual(A)` to save an SVD in every call."""
        if dual is None:
            operator = getattr(data, "operator", None)
            if not isinstance(operator, Matrix):
                raise InputError("ALISTA needs pj.LeastSquares of a pj.operators.Matrix, or `dual`")
            dual = analytic_dual(operator.matrix)
        return _run_coupled_layers(self, data, dual, options)


def analytic_dual(matrix: ArrayLike) -> Float[Array, "m n"]:
    """The W that minimizes ‖WᵀA‖_F subject to wᵢᵀaᵢ = 1: (AAᵀ)⁺A with its columns rescaled.

    Liu, Chen, Wang and Yin (2019); see `ALISTA`.

    Example:
        >>> analytic_dual(jnp.array([[2.0, 4.0]])).round(4).tolist()
        [[0.5, 0.25]]
    """
    a = as_real_matrix(matrix).matrix
    with jax.default_matmul_precision("highest"):
        dual = jnp.linalg.pinv(a).T
    return safe_divide(dual, jnp.sum(dual * a, axis=0))


class _CoupledLayer(Solver):
    """The layer of LISTA-CP and ALISTA, which skips shrinkage for `support_size` entries."""

    data: LeastSquares
    shared: dict[str, Array]
    max_support_size: int = eqx.field(static=True)

    def step(
        self, state: Estimate, step: Scalar, threshold: Scalar, support_size: Array, **untied: Array
    ) -> tuple[Estimate, Record]:
        misfit = self.data.y - self.data.operator(state.x)
        v = state.x + step * matmul(misfit, (self.shared | untied)["dual"])
        x = prox.l1(v, threshold)
        if self.max_support_size:
            magnitude = lax.stop_gradient(jnp.abs(v))
            # Select by rank: XLA may round two evaluations of the k-th magnitude differently.
            largest, rank = (
                lax.top_k(magnitude, self.max_support_size)[1],
                jnp.arange(self.max_support_size),
            )
            is_support = (
                jnp.zeros(len(v), bool).at[largest].set(rank < support_size, unique_indices=True)
            )
            x = jnp.where(is_support & (magnitude > threshold), v, x)
        return Estimate(x), {"residual": norm(x - state.x)}


def _run_coupled_layers(
    network: LISTACP | ALISTA, data: LeastSquares, dual: Array, options: dict[str, Any]
) -> Solution[Estimate]:
    validate_problem(data, dual.shape[-2:])
    steps, n = len(network.log_step), dual.shape[-1]
    max_size = round(network.support * n)
    params = {
        "step": jnp.exp(network.log_step),
        "threshold": jnp.exp(network.log_threshold),
        "support_size": jnp.round(
            max_size * jnp.minimum(1.5 * jnp.arange(1, steps + 1) / steps, 1)
        ),
    }
    weights = {"dual": cast_to_precision_of(data.y, dual)}
    if dual.ndim == 2:
        return run_layers(_CoupledLayer(data, weights, max_size), data, params, options)
    return run_layers(_CoupledLayer(data, {}, max_size), data, params | weights, options)


def _validate_support(support: float) -> float:
    if not 0 <= support < 1:
        raise InputError(f"support must be a fraction in [0, 1), got {support}")
    return float(support)
