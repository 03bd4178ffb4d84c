"""Several operators applied to one input."""

import itertools
import math
from collections.abc import Sequence

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import ArrayLike

from pnpjax._arrays import Shape, Signal, as_inexact
from pnpjax.errors import InputError
from pnpjax.operators.base import LinearOperator, add_adjoints


class Stack(LinearOperator):
    """Ax = (A₁x, A₂x, ...): several measurements of one unknown.

    Outputs of equal shape are stacked along a new last axis. Otherwise they are flattened and
    concatenated. `join` arranges measurements in that layout, and `split` undoes it.

    Example:
        >>> import pnpjax as pj
        >>> identity = pj.operators.Identity((2,))
        >>> Stack([identity, 2 * identity])(jnp.array([1.0, 3.0])).tolist()
        [[1.0, 2.0], [3.0, 6.0]]
    """

    operators: tuple[LinearOperator, ...]
    input_shape: Shape = eqx.field(static=True)
    output_shape: Shape = eqx.field(static=True)

    def __init__(self, operators: Sequence[LinearOperator]) -> None:
        self.operators = tuple(operators)
        input_shapes = [operator.input_shape for operator in self.operators]
        if len(set(input_shapes)) != 1:
            raise InputError(f"stacked operators need one common input_shape, got {input_shapes}")
        self.input_shape, shapes = input_shapes[0], self._shapes
        if self._is_uniform:
            self.output_shape = (*shapes[0], len(shapes))
        else:
            self.output_shape = (sum(map(math.prod, shapes)),)

    @property
    def complex_input(self) -> bool:
        return any(operator.complex_input for operator in self.operators)

    def join(self, outputs: Sequence[ArrayLike]) -> Signal:
        """One array of `output_shape`, from one array per operator."""
        arrays = [as_inexact(output) for output in outputs]
        if (shapes := [array.shape for array in arrays]) != self._shapes:
            raise InputError(f"expected outputs of shapes {self._shapes}, got {shapes}")
        if self._is_uniform:
            return jnp.stack(arrays, -1)
        return jnp.concatenate([array.ravel() for array in arrays])

    def split(self, y: Signal) -> list[Signal]:
        """The inverse of `join`."""
        if self._is_uniform:
            return list(jnp.unstack(y, axis=-1))
        offsets = list(itertools.accumulate(map(math.prod, self._shapes[:-1])))
        parts = zip(jnp.split(y, offsets), self._shapes, strict=True)
        return [part.reshape(shape) for part, shape in parts]

    def apply(self, x: Signal) -> Signal:
        return self.join([operator.apply(x) for operator in self.operators])

    def apply_adjoint(self, y: Signal) -> Signal:
        parts = zip(self.operators, self.split(y), strict=True)
        return add_adjoints(*(operator.apply_adjoint(part) for operator, part in parts))

    def prepare(self) -> LinearOperator:
        return Stack([operator.prepare() for operator in self.operators])

    @property
    def _shapes(self) -> list[Shape]:
        return [operator.output_shape for operator in self.operators]

    @property
    def _is_uniform(self) -> bool:
        return len(set(self._shapes)) == 1
