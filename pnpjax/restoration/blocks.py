"""The block compressed sensing problem."""

import math
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float

from pnpjax._arrays import matmul
from pnpjax.fidelity import DataTerm, LeastSquares
from pnpjax.operators import Blocks
from pnpjax.restoration.layout import Layout
from pnpjax.restoration.problem import Problem
from pnpjax.restoration.scaling import Scaling


class BlocksProblem(Problem):
    """y = gain · Φx + noise for each block x, with `y` of shape (rows, columns, m, C).

    Attributes:
        matrix: Φ, (m, side²).
        decoder: The linear estimator of a block from its measurements, (side², m).
        gain: The norm that was divided out of Φ. `scaling` is that of gain · x.
    """

    matrix: Float[np.ndarray, "m n"]
    decoder: Float[np.ndarray, "n m"]
    gain: Float[np.ndarray, ""]

    @property
    def values_per_pixel(self) -> int:
        return self.matrix.shape[1] * self.y.shape[3]

    def build_operator(self) -> Blocks:
        return Blocks(self.matrix, self._get_image_shape())

    def build_data_term(self) -> DataTerm:
        operator = self.build_operator()
        return LeastSquares(operator, self.y.reshape(operator.output_shape))

    def compute_start(self, data: DataTerm) -> Array:
        # The decoder assumes a mean of zero, so it is applied about the middle of the range.
        centered = self.y - 0.5 * self.matrix.sum(axis=1)[:, None]
        return self.build_operator().join(0.5 + matmul(self.decoder, centered))

    def extract_image(self, x: Array) -> Float[Array, "rows columns n c"]:
        return self.build_operator().split(x).reshape(*self.y.shape[:2], -1, self.y.shape[3])

    def normalize(self) -> Any:
        offset = self.matrix.sum(axis=1)[:, None] * self.scaling.offset
        return Scaling(offset, self.scaling.scale).normalize(self.y)

    def denormalize(self, x: Any) -> Any:
        side = math.isqrt(self.matrix.shape[1])
        image = x.reshape(*x.shape[:2], side, side, -1).swapaxes(1, 2)
        scaling = Scaling(self.scaling.offset / self.gain, self.scaling.scale / self.gain)
        return scaling.denormalize(image.reshape(self._get_image_shape()), self.y.dtype)

    def _get_image_shape(self) -> tuple[int, int, int]:
        side = math.isqrt(self.matrix.shape[1])
        return self.y.shape[0] * side, self.y.shape[1] * side, self.y.shape[3]


class BlocksLayout(Layout):
    """Arranges (blocks, m[, C]) or its transpose on a `grid`, and crops the image to `shape`."""

    grid: tuple[int, ...] = eqx.field(static=True)
    shape: tuple[int, ...] = eqx.field(static=True)
    is_transposed: bool = eqx.field(static=True)

    def split(self, y: Any) -> list[Any]:
        blocks = y.swapaxes(0, 1) if self.is_transposed else y
        return [blocks.reshape(*self.grid, blocks.shape[1], -1)]

    def merge(self, results: Any, y: Any) -> Any:
        x = results[0][: self.shape[0], : self.shape[1]]
        return x if y.ndim == 3 else x[..., 0]
