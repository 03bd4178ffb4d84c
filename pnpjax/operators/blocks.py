"""One matrix applied to each square block of an image."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import ArrayLike, Float

from pnpjax._arrays import Shape
from pnpjax.errors import InputError
from pnpjax.linalg.cg import Map
from pnpjax.operators.base import Bounds, DataStep, LinearOperator, Signal, as_shape
from pnpjax.operators.matrix import Matrix


class Blocks(LinearOperator):
    """Row b of Ax is Φ times block b, flattened row by row: block compressed sensing.

    Blocks are in reading order, and the output is (blocks, m), or (blocks, m, C). The image is
    padded with zeros, below and to the right, to whole blocks. The data step is exact if it needs
    no padding. Gan, "Block compressed sensing of natural images" (2007).

    Args:
        matrix: Φ, (m, side²).
        shape: The image's shape, (H, W) or (H, W, C).

    Example:
        >>> Blocks(jnp.ones((1, 4)), (2, 3))(jnp.ones((2, 3))).tolist()
        [[4.0], [2.0]]
    """

    block: Matrix
    input_shape: Shape = eqx.field(static=True)
    output_shape: Shape = eqx.field(static=True)

    def __init__(self, matrix: ArrayLike, shape: Shape) -> None:
        self.block, self.input_shape = Matrix(matrix), as_shape(shape)
        if self.side**2 != self.block.input_shape[0]:
            raise InputError(f"the matrix must have shape (m, side²), not {jnp.shape(matrix)}")
        if len(self.input_shape) not in (2, 3):
            raise InputError(f"an image has shape (H, W) or (H, W, C), not {self.input_shape}")
        self.output_shape = (math.prod(self.grid), *self.block.output_shape, *self.input_shape[2:])

    @property
    def side(self) -> int:
        """The side of a block."""
        return math.isqrt(self.block.input_shape[0])

    @property
    def grid(self) -> Shape:
        """The numbers of blocks down and across."""
        return tuple(math.ceil(length / self.side) for length in self.input_shape[:2])

    @property
    def complex_input(self) -> bool:
        return self.block.complex_input

    def split(self, x: Signal) -> Signal:
        """An image as flattened blocks, (blocks, side², *C)."""
        (rows, columns), side, channels = self.grid, self.side, x.shape[2:]
        padding = [(0, -length % side) for length in x.shape[:2]] + [(0, 0)] * len(channels)
        blocks = jnp.pad(x, padding).reshape(rows, side, columns, side, *channels)
        return blocks.swapaxes(1, 2).reshape(rows * columns, side**2, *channels)

    def join(self, blocks: Signal) -> Signal:
        """The image that these blocks make, without its padding."""
        (rows, columns), side, channels = self.grid, self.side, self.input_shape[2:]
        x = blocks.reshape(rows, columns, side, side, *channels).swapaxes(1, 2)
        x = x.reshape(rows * side, columns * side, *channels)
        return x[: self.input_shape[0], : self.input_shape[1]]

    def apply(self, x: Signal) -> Signal:
        return _map_blocks(self.block.apply, self.split(x))

    def apply_adjoint(self, y: Signal) -> Signal:
        return self.join(_map_blocks(self.block.apply_adjoint, y))

    def spectrum_bounds(self) -> Bounds | None:
        return None if self._is_padded else self.block.spectrum_bounds()

    def data_step(self, y: Signal, cg_steps: int | None = None) -> DataStep:
        if self._is_padded:
            return super().data_step(y, cg_steps)
        correct = self.block.correction()

        def solve_data_step(v: Signal, rho: Float[ArrayLike, "..."], _: Signal) -> Signal:
            return v + self.join(
                _map_blocks(lambda misfit: correct(misfit, rho), y - self.apply(v))
            )

        return solve_data_step

    @property
    def _is_padded(self) -> bool:
        return any(length % self.side for length in self.input_shape[:2])


def _map_blocks(function: Map, blocks: Signal) -> Signal:
    """Apply `function` to each flattened block of each channel."""
    per_block = function if blocks.ndim == 2 else jax.vmap(function, 1, 1)
    return jax.vmap(per_block)(blocks)
