"""The overlapping 9×9×9 blocks of STAR, and the separable dictionary that codes them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import HIGHEST, matmul
from pnpjax.linalg.cosines import build_dct_matrix

SIDE = 9
_STRIDE = 3
_CELLS = SIDE // _STRIDE

Images = Float[Array, "rows columns channels"]
Blocks = Float[Array, "9 blocks 81"]
Square = Float[Array, "9 9"]


def extract_blocks(images: Images) -> Blocks:
    """Extract blocks at stride 3, after symmetric padding. Channels form groups of nine."""
    padding = [(_STRIDE, _STRIDE + -n % _STRIDE) for n in images.shape[:2]]
    padded = jnp.pad(images, [*padding, (0, 0)], "symmetric")
    h, w = padded.shape[0] // _STRIDE, padded.shape[1] // _STRIDE
    cells = padded.reshape(h, _STRIDE, w, _STRIDE, -1, SIDE).transpose(5, 4, 0, 2, 1, 3)
    cells = cells.reshape(SIDE, -1, h, w, _STRIDE**2)
    # A block's pixels are ordered by 3×3 cell, so each copy is contiguous.
    parts = [
        cells[:, :, i : h - _CELLS + 1 + i, j : w - _CELLS + 1 + j]
        for i, j in np.ndindex(_CELLS, _CELLS)
    ]
    return jnp.stack(parts, -2).reshape(SIDE, -1, SIDE**2)


def compute_coverage(weights: ArrayLike, like: Images) -> Float[Array, "rows columns 1"]:
    """The sum of the `weights`, in block order, that the blocks of `like` give to each pixel."""

    def count_positions(length: int) -> np.ndarray:
        """How often each index is at each of the nine positions of a block."""
        padded = np.pad(np.arange(length), (_STRIDE, _STRIDE + -length % _STRIDE), "symmetric")
        windows = np.lib.stride_tricks.sliding_window_view(padded, SIDE)[::_STRIDE]
        counts = [np.bincount(position, minlength=length) for position in windows.T]
        return np.array(counts, like.dtype)

    # The permutation of `to_block_order` is its own inverse.
    square = to_block_order(jnp.broadcast_to(weights, SIDE**2).reshape(SIDE, SIDE))
    rows, columns = map(count_positions, like.shape[:2])
    return matmul(matmul(rows.T, square.reshape(SIDE, SIDE)), columns)[..., None]


def to_block_order(pixels: Float[Array, "9 9 *rest"]) -> Float[Array, "81 *rest"]:
    """Flatten the (row, column) axes in the pixel order of `extract_blocks`."""
    cells = pixels.reshape(_CELLS, _STRIDE, _CELLS, _STRIDE, -1).swapaxes(1, 2)
    return cells.reshape(SIDE**2, *pixels.shape[2:])


def multiply_channels(matrix: Array, blocks: Array) -> Array:
    """Contract `matrix` with the first axis of `blocks`."""
    return jnp.tensordot(matrix, blocks, 1, precision=HIGHEST)


def multiply_pixels(blocks: Array, matrix: Array) -> Array:
    """Contract the last axis of `blocks` with `matrix`."""
    return jnp.tensordot(blocks, matrix, 1, precision=HIGHEST)


class Dictionary(NamedTuple):
    """One orthogonal matrix for each axis of a block, with the atoms as columns."""

    rows: Square
    columns: Square
    channels: Square

    @classmethod
    def from_dct(cls) -> Dictionary:
        """Use the DCT in space, and the identity on channels, which are already uncorrelated."""
        atoms = jnp.asarray(build_dct_matrix(SIDE).T)
        return cls(atoms, atoms, jnp.eye(SIDE))

    def analyze(self, images: Images) -> Blocks:
        """Apply D*, which is also the inverse of D, to each block of `images`."""
        blocks = extract_blocks(_rotate_channels(images, self.channels))
        return multiply_pixels(blocks, self._build_spatial_matrix())

    def synthesize(self, codes: Blocks, weights: ArrayLike, like: Images) -> Images:
        """Apply D, weight the 81 pixels of each block, and sum the blocks at their positions."""
        blocks = multiply_pixels(codes, self._build_spatial_matrix().T * weights)
        total = jax.linear_transpose(extract_blocks, like)(blocks.astype(like.dtype))[0]
        return _rotate_channels(total, self.channels.T)

    def _build_spatial_matrix(self) -> Float[Array, "81 81"]:
        return to_block_order(jnp.kron(self.rows, self.columns).reshape(SIDE, SIDE, -1))


def _rotate_channels(images: Images, matrix: Square) -> Images:
    """Multiply each group of nine channels by `matrix`. This commutes with `extract_blocks`."""
    return matmul(images.reshape(-1, SIDE), matrix).reshape(images.shape)
