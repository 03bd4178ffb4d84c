"""Compressed sensing of an image in separate square blocks, as ISTA-Net is trained for."""

import math
from collections.abc import Callable
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import Shape, as_inexact, cast_to_precision_of, get_concrete_values, matmul
from pnpjax._module import Module
from pnpjax.errors import InputError
from pnpjax.fidelity import LeastSquares
from pnpjax.operators import Blocks, Matrix
from pnpjax.solvers.solution import Solution

_MAX_BATCH_SIZE = 32  # bounds the memory of a network's feature maps


class BlockSensing(Module):
    """y = Φx for each block, flattened row by row, and the linear estimate x₀ = Qy.

    The blocks are those of `pj.operators.Blocks`. Zhang and Ghanem (2018); see `ISTANet`.

    Args:
        matrix: Φ, (m, side²).
        inverse: Q, (side², m).

    Example:
        >>> sensing = BlockSensing(jnp.eye(4), jnp.eye(4))
        >>> y = sensing.measure(jnp.array([[1.0, 2.0, 3.0]]))
        >>> y.tolist(), sensing.reconstruct(y, (1, 3)).tolist()
        ([[1.0, 2.0, 0.0, 0.0], [3.0, 0.0, 0.0, 0.0]], [[1.0, 2.0, 3.0]])
    """

    matrix: Float[Array, "m n"] = eqx.field(converter=as_inexact)
    inverse: Float[Array, "n m"] = eqx.field(converter=as_inexact)

    def __check_init__(self) -> None:
        shape = self.matrix.shape
        if len(shape) != 2 or self.side**2 != shape[1] or self.inverse.shape != shape[::-1]:
            raise InputError(
                f"Φ must be (m, side²) and Q (side², m), got {shape} and {self.inverse.shape}"
            )

    @classmethod
    def from_blocks(cls, blocks: ArrayLike, *, ratio: float, seed: int = 0) -> Self:
        """A random Φ with orthonormal rows, and the Q of least squared error on `blocks`.

        Args:
            blocks: Training blocks, (count, side, side). Use several times side² blocks.
            ratio: Measurements per pixel.
            seed: Seeds Φ.
        """
        x = np.asarray(blocks, float)
        if x.ndim != 3 or x.shape[1] != x.shape[2] or not np.isfinite(x).all():
            raise InputError(f"blocks must be finite and (count, side, side), got {x.shape}")
        x = x.reshape(len(x), x.shape[1] ** 2)
        if not 1 / x.shape[1] <= ratio <= 1:
            raise InputError(f"ratio must be in [1/{x.shape[1]}, 1], got {ratio}")
        rows = round(ratio * x.shape[1])
        if len(x) < rows:
            raise InputError(f"{len(x)} blocks cannot determine Q for {rows} measurements")
        matrix = np.linalg.qr(np.random.default_rng(seed).standard_normal((x.shape[1], rows)))[0].T
        y = x @ matrix.T
        return cls(matrix, np.linalg.lstsq(y.T @ y, y.T @ x)[0].T)

    @property
    def side(self) -> int:
        """The side of a block."""
        return math.isqrt(self.matrix.shape[1])

    @property
    def operator(self) -> Matrix:
        """Φ as an operator on one block."""
        return Matrix(self.matrix, (self.side, self.side))

    def start(self, y: Float[Array, " m"]) -> Float[Array, "side side"]:
        """Qy, for one block."""
        x = matmul(cast_to_precision_of(y, self.inverse), y)
        return x.reshape(self.side, self.side)

    def measure(self, image: ArrayLike) -> Float[Array, "blocks m"]:
        """The measurements of an (H, W) image, with its blocks in row-major order."""
        return self._measure_blocks(as_inexact(image))

    def reconstruct(
        self, y: ArrayLike, shape: Shape, network: Callable[..., Solution] | None = None
    ) -> Float[Array, "h w"]:
        """Return the image of `shape`: each block is `network(data, Qy).x`, or else Qy itself."""
        y, shape = as_inexact(y), tuple(int(side) for side in shape)
        expected = self._make_operator(shape).output_shape
        if y.shape != expected:
            raise InputError(f"y must have shape {expected} for shape={shape}, got {y.shape}")
        values = get_concrete_values(y)
        if values is not None and not np.isfinite(values).all():
            raise InputError("y contains NaN or infinite values")
        return self._reconstruct_blocks(y, shape, network)

    def _make_operator(self, shape: Shape) -> Blocks:
        if len(shape) != 2:
            raise InputError(f"expected a grayscale (H, W) image, got shape {shape}")
        return Blocks(self.matrix, shape)

    @eqx.filter_jit
    def _measure_blocks(self, image: Array) -> Array:
        return cast_to_precision_of(image, self._make_operator(image.shape))(image)

    @eqx.filter_jit
    def _reconstruct_blocks(
        self, y: Array, shape: Shape, network: Callable[..., Solution] | None
    ) -> Array:
        def restore_block(y: Array) -> Array:
            start = self.start(y)
            return start if network is None else network(LeastSquares(self.operator, y), start).x

        # Equal batch sizes leave no remainder, for which the network would compile a second time.
        batch_count = math.ceil(len(y) / _MAX_BATCH_SIZE)
        padded = jnp.pad(y, ((0, -len(y) % batch_count), (0, 0)))
        blocks = lax.map(restore_block, padded, batch_size=len(padded) // batch_count)[: len(y)]
        return self._make_operator(shape).join(blocks)
