"""A user's own function as an operator, and the check of an adjoint."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike

from pnpjax._arrays import Shape
from pnpjax._callables import as_pytree
from pnpjax.errors import InputError
from pnpjax.operators.base import LinearOperator, Signal, as_shape

_LINEARITY_TOL = 1e-3


class Function(LinearOperator):
    """Ax = function(x), for any linear function written with JAX.

    Args:
        function: The map. To change arrays that it uses without recompiling, bind them with
            `jax.tree_util.Partial` instead of a closure.
        input_shape: The shape of `x`.
        adjoint: A faster adjoint of your own; try it with `check_adjoint`. By default the exact
            one is derived.
        complex_input: Whether `x` is complex. Required if `function` returns complex values.
        check_linear: Evaluate `function` on a few random arrays, and raise `InputError` if it is
            not linear. For a non-linear model use `pj.NonlinearLeastSquares`.

    Example:
        >>> running_sum = Function(jnp.cumsum, (3,))
        >>> running_sum.adjoint(jnp.ones(3)).tolist()
        [3.0, 2.0, 1.0]
    """

    function: Callable[[Signal], Signal]
    own_adjoint: Callable[[Signal], Signal] | None
    input_shape: Shape = eqx.field(static=True)
    output_shape: Shape = eqx.field(static=True)
    is_complex: bool = eqx.field(static=True)

    def __init__(
        self,
        function: Callable[[Signal], Signal],
        input_shape: Shape,
        *,
        adjoint: Callable[[Signal], Signal] | None = None,
        complex_input: bool | None = None,
        check_linear: bool = True,
    ) -> None:
        self.function = as_pytree(function)
        self.own_adjoint = None if adjoint is None else as_pytree(adjoint)
        self.input_shape, self.is_complex = as_shape(input_shape), bool(complex_input)
        dtype = jnp.result_type(complex if complex_input else float)
        like = jax.ShapeDtypeStruct(self.input_shape, dtype)
        output = jax.eval_shape(lambda x: function(x), like)
        self.output_shape = output.shape
        if check_linear:
            _check_linearity(function, like)
        if complex_input is None and output.dtype.kind == "c":
            raise InputError(
                f"function returns {output.dtype}; pass complex_input=True if x is complex, or "
                "complex_input=False to restrict x to real values"
            )

    @property
    def complex_input(self) -> bool:
        return self.is_complex

    def apply(self, x: Signal) -> Signal:
        return self.function(x)

    def apply_adjoint(self, y: Signal) -> Signal:
        if self.own_adjoint is None:
            return super().apply_adjoint(y)
        x = self.own_adjoint(y)
        return x if self.is_complex else x.real


def _check_linearity(function: Callable[[Signal], Signal], like: jax.ShapeDtypeStruct) -> None:
    """Test additivity, and homogeneity at scales that expose small offsets and saturation."""
    rng = np.random.default_rng(0)
    with jax.default_matmul_precision("highest"):
        traced = jax.make_jaxpr(lambda x: function(x))(like)
    # A linear map is linear at any value of its parameters, so random values replace traced ones.
    is_traced = [isinstance(constant, jax.core.Tracer) for constant in traced.consts]
    constants = [
        rng.uniform(0.25, 0.75, constant.shape).astype(constant.dtype) if replace else constant
        for constant, replace in zip(traced.consts, is_traced, strict=True)
    ]

    def evaluate_function(x: np.ndarray) -> np.ndarray:
        with jax.core.eval_context():
            return np.asarray(jax.core.eval_jaxpr(traced.jaxpr, constants, jnp.asarray(x))[0])

    x, z = _sample_normal(rng, like), _sample_normal(rng, like)
    at_x, at_z = evaluate_function(x), evaluate_function(z)
    if any(is_traced) and np.isnan(evaluate_function(0 * x)).any():
        return  # the replacements are outside the parameters' domain
    with np.errstate(all="ignore"):
        limit = _LINEARITY_TOL * (np.abs(at_x).max() + np.abs(at_z).max())
        for a, b in ((-0.75, 1.25), (2.0**20, 0.0), (2.0**-20, 0.0)):
            error = np.abs(evaluate_function(a * x + b * z) - a * at_x - b * at_z).max()
            if not error <= abs(a) * limit:
                raise InputError(
                    f"function is not linear: f(a·x + b·z) differs from a·f(x) + b·f(z) by "
                    f"{error:.2g} at a={a:g}, b={b:g}; use pj.NonlinearLeastSquares for a "
                    "non-linear or affine model, or pass check_linear=False"
                )


def _sample_normal(rng: np.random.Generator, like: Signal | jax.ShapeDtypeStruct) -> np.ndarray:
    real, imaginary = rng.standard_normal((2, *like.shape))
    return np.asarray(real + 1j * imaginary if like.dtype.kind == "c" else real, like.dtype)


def check_adjoint(operator: LinearOperator, *, tol: float | None = None, seed: int = 0) -> float:
    """Test Re⟨Ax, y⟩ = Re⟨x, Aᴴy⟩ on random arrays, and return the relative mismatch.

    Raises:
        InputError: If it exceeds `tol`: by default 1e-4, or 1e-10 in double precision.

    Example:
        >>> check_adjoint(Function(jnp.cumsum, (5,))) < 1e-5
        True
    """
    rng = np.random.default_rng(seed)

    def compute_inner_product(a: ArrayLike, b: ArrayLike) -> float:
        return float(np.vdot(np.asarray(a, complex), np.asarray(b, complex)).real)

    gaps, sizes = [], []
    for _ in range(4):
        x = _sample_normal(rng, operator.zeros())
        image = operator(x)
        y = _sample_normal(rng, image)
        gaps.append(compute_inner_product(image, y) - compute_inner_product(x, operator.adjoint(y)))
        sizes.append(compute_inner_product(image, image))  # the variance of ⟨Ax, y⟩ over draws of y
    mismatch = float(np.linalg.norm(gaps) / (np.sqrt(np.sum(sizes)) or 1.0))
    if tol is None:
        tol = 1e-10 if jnp.finfo(operator.zeros().dtype).bits == 64 else 1e-4
    if not mismatch <= tol:
        raise InputError(
            f"⟨Ax, y⟩ and ⟨x, Aᴴy⟩ differ by a relative {mismatch:.1e}: either the adjoint is "
            "wrong (leave it out to have it derived) or the operator is not linear"
        )
    return mismatch
