"""A dense matrix as an operator."""

import math
from collections.abc import Callable

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Inexact

from pnpjax._arrays import Shape, as_inexact, matmul, norm, safe_divide
from pnpjax.errors import InputError
from pnpjax.operators.base import Bounds, DataStep, LinearOperator, Signal, as_shape


class Matrix(LinearOperator):
    """Ax = matrix · x, with `x` flattened row by row. One SVD makes every data step exact.

    Args:
        matrix: Real or complex, (m, n).
        input_shape: The shape of the unknown, if it is not (n,).

    Example:
        >>> Matrix(jnp.ones((1, 4)), (2, 2))(jnp.eye(2)).tolist()
        [2.0]
    """

    matrix: Inexact[Array, "m n"]
    input_shape: Shape = eqx.field(static=True)
    output_shape: Shape = eqx.field(static=True)

    def __init__(self, matrix: ArrayLike, input_shape: Shape | None = None) -> None:
        self.matrix = as_inexact(matrix)
        if self.matrix.ndim != 2:
            raise InputError(f"a matrix has two axes, not shape {self.matrix.shape}")
        rows, columns = self.matrix.shape
        self.input_shape = as_shape(columns if input_shape is None else input_shape)
        self.output_shape = (rows,)
        if math.prod(self.input_shape) != columns:
            raise InputError(f"a matrix of {columns} columns cannot act on shape {input_shape}")

    @property
    def complex_input(self) -> bool:
        return jnp.iscomplexobj(self.matrix)

    def apply(self, x: Signal) -> Signal:
        return matmul(self.matrix, x.ravel())

    def apply_adjoint(self, y: Signal) -> Signal:
        return matmul(y, self.matrix.conj()).reshape(self.input_shape)

    def spectrum_bounds(self) -> Bounds:
        # |A v| has the singular value's derivative, and stays finite where values repeat.
        right = self._compute_svd()[2].conj()
        smallest, largest = (norm(self.apply(right[index])) ** 2 for index in (-1, 0))
        return jnp.zeros_like(largest) if self._is_wide else smallest, largest

    def data_step(self, y: Signal, cg_steps: int | None = None) -> DataStep:
        correct = self.correction()
        return lambda v, rho, _: v + correct(y - self.apply(v), rho)

    def correction(self) -> Callable[[Signal, Float[ArrayLike, "..."]], Signal]:
        """The map `(misfit, rho) -> (AᴴA + rho)⁻¹ Aᴴ misfit`, from one SVD."""
        left, values, right = self._compute_svd()
        if self._is_wide:
            basis, gram = left, lambda w: self.apply(self.apply_adjoint(w))
        else:
            basis, gram = right.conj().T, lambda w: self.normal(w).ravel()

        def apply_correction(misfit: Signal, rho: Float[ArrayLike, "..."]) -> Signal:
            def solve_system(_: object, b: Array) -> Array:
                return matmul(basis, safe_divide(matmul(b, basis.conj()), values**2 + rho))

            def solve_gram(b: Array) -> Array:
                return lax.custom_linear_solve(
                    lambda w: gram(w) + rho * w,
                    b,
                    solve_system,
                    lambda _, b: solve_system(_, b.conj()).conj(),
                )

            if self._is_wide:
                return self.apply_adjoint(solve_gram(misfit))
            return solve_gram(self.apply_adjoint(misfit).ravel()).reshape(self.input_shape)

        return apply_correction

    @property
    def _is_wide(self) -> bool:
        return self.matrix.shape[0] < self.matrix.shape[1]

    def _compute_svd(self) -> tuple[Array, Array, Array]:
        left, values, right = jnp.linalg.svd(lax.stop_gradient(self.matrix), full_matrices=False)
        return left, values, right
