"""Potentials Σ ψᵢ(wᵢ ⋆ x): a bank of filters wᵢ, and linear splines φᵢ = ψᵢ′."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import HIGHEST, Scalar, get_network_precision, safe_divide, squared_magnitude
from pnpjax.denoisers.lipschitz import PotentialBounds
from pnpjax.denoisers.spectral_norm import conv_norm_bound
from pnpjax.errors import InputError
from pnpjax.linalg.cosines import build_dct_matrix

Filters = Float[Array, "filters side side"]
Responses = Float[Array, "block_rows block_columns 16 filters"]

_BLOCK_SIZE = 4
_MAX_PIECES = 128
_ROUNDING_MARGIN = 1e-5


class Splines(NamedTuple):
    """One odd, piecewise linear φ for each filter, constant beyond its last piece."""

    slopes: Float[Array, "pieces filters"]
    widths: Float[Array, "pieces filters"]

    def apply(self, u: Array, sigma: Scalar) -> Array:
        """φ(u), with the widths in units of `sigma`."""
        return sum(weight * jnp.clip(u, -knot, knot) for weight, knot in self._decompose(sigma))  # pyright: ignore[reportReturnType]

    def integrate(self, u: Array, sigma: Scalar) -> Array:
        """ψ(u), the integral of φ from zero: a sum of Huber functions."""
        total = jnp.zeros_like(u)
        for weight, knot in self._decompose(sigma):
            clipped = jnp.clip(u, -knot, knot)
            total += weight * clipped * (u - clipped / 2)
        return total

    def clip_below(self) -> Splines:
        """The splines with the slopes reduced that would make φ negative at a positive knot."""
        widths = jnp.abs(self.widths)
        floor = _ROUNDING_MARGIN * jnp.max(jnp.abs(self.slopes) * widths, 0)
        value, slopes = 0.0, []
        for slope, width in zip(self.slopes, widths, strict=True):
            slopes.append(jnp.maximum(slope, jnp.minimum(safe_divide(floor - value, width), 0)))
            value += slopes[-1] * width
        return Splines(jnp.stack(slopes), self.widths)

    def _decompose(self, sigma: Scalar) -> Iterator[tuple[Array, Array]]:
        knots = jnp.abs(sigma) * jnp.cumsum(jnp.abs(self.widths), 0)
        return zip(-jnp.diff(self.slopes, axis=0, append=0), knots, strict=True)


def validate_sizes(filters: int, side: int, pieces: int) -> None:
    """Check a constructor's arguments. Each piece is a term of the compiled program."""
    if filters < 1 or side < 2 or not 1 <= pieces <= _MAX_PIECES:
        raise InputError(
            f"need filters ≥ 1, side ≥ 2, 1 ≤ pieces ≤ {_MAX_PIECES}, not {filters, side, pieces}"
        )


def compute_potential_bounds(filters: Filters, splines: Splines) -> PotentialBounds:
    """Proven bounds: the Hessian is Wᵀ diag(φ′) W, and ψ ≥ 0 if φ ≥ 0 at all positive knots."""
    slopes, widths = np.asarray(splines.slopes, float), np.asarray(splines.widths, float)
    # The margin covers rounding in the zero-mean filters, which each precision computes anew.
    gain = conv_norm_bound(filters.transpose(1, 2, 0)[:, :, None]) ** 2 * (1 + _ROUNDING_MARGIN)
    is_nonnegative = bool(np.cumsum(slopes * np.abs(widths), 0).min() >= 0)
    low, high = float(slopes.min(initial=0)), float(slopes.max(initial=0))
    return PotentialBounds(gain * low, gain * high, is_nonnegative)


def estimate_squared_norm(filters: Filters) -> Float[Array, ""]:
    """‖W‖² on a grid of frequencies: differentiable, but it can miss the peak."""
    grid = (6 * filters.shape[1],) * 2
    power = jnp.sum(squared_magnitude(jnp.fft.rfft2(filters, grid)), 0) + 1e-12
    # The true maximum, with the gradient of a soft one, which flattens many peaks at once.
    soft_maximum = jnp.exp(jax.nn.logsumexp(100 * jnp.log(power)) / 100)
    return soft_maximum * lax.stop_gradient(power.max() / soft_maximum)


def decorrelate_channels(x: Float[Array, "h w *c"]) -> Float[Array, "c h w"]:
    """The orthonormal cosine transform across channels."""
    image = jnp.atleast_3d(x)
    basis = jnp.asarray(build_dct_matrix(image.shape[2]), x.dtype)
    return jnp.einsum("kc,hwc->khw", basis, image, precision=HIGHEST)


def recombine_channels(planes: Float[Array, "c h w"]) -> Float[Array, "h w c"]:
    """The inverse of `decorrelate_channels`."""
    basis = jnp.asarray(build_dct_matrix(len(planes)), planes.dtype)
    return jnp.einsum("kc,khw->hwc", basis, planes, precision=HIGHEST)


class FilterBank(NamedTuple):
    """Valid correlation with all filters, as one matrix product for each 4×4 block of outputs.

    A convolution from one channel has a transpose with one output channel, which is slow on any
    device. The block form has wide matrices in both directions.
    """

    matrix: Float[Array, "window 16 filters"]

    @classmethod
    def from_filters(cls, filters: Filters) -> FilterBank:
        """The bank of these filters."""
        count, side, _ = filters.shape
        taps = -(-(side - 1) // _BLOCK_SIZE) + 1
        slack = taps * _BLOCK_SIZE - side
        offsets = itertools.product(range(_BLOCK_SIZE), repeat=2)
        shifted = [jnp.pad(filters, [(0, 0), (i, slack - i), (j, slack - j)]) for i, j in offsets]
        windows = jnp.stack(shifted).reshape(-1, count, taps, _BLOCK_SIZE, taps, _BLOCK_SIZE)
        return cls(windows.transpose(2, 4, 3, 5, 0, 1).reshape(-1, _BLOCK_SIZE**2, count))

    def apply(self, plane: Float[Array, "h w"], shape: tuple[int, ...]) -> Responses:
        """The first `shape` outputs in the layout of `split_blocks`, whose padding is undefined."""
        taps = round(len(self.matrix) ** 0.5) // _BLOCK_SIZE
        rows, columns = (-(-side // _BLOCK_SIZE) for side in shape)
        blocks = split_blocks(plane, (rows + taps - 1, columns + taps - 1))
        offsets = itertools.product(range(taps), repeat=2)
        windows = jnp.concatenate([blocks[i : i + rows, j : j + columns] for i, j in offsets], -1)
        return jnp.tensordot(windows, self.matrix, 1, precision=get_network_precision())


def split_blocks(
    plane: ArrayLike, block_counts: tuple[int, ...]
) -> Float[Array, "rows columns 16"]:
    """`plane`, zero-padded at its ends, with each 4×4 block flattened."""
    (rows, columns), (height, width) = block_counts, jnp.shape(plane)
    padded = jnp.pad(plane, [(0, rows * _BLOCK_SIZE - height), (0, columns * _BLOCK_SIZE - width)])
    blocks = padded.reshape(rows, _BLOCK_SIZE, columns, _BLOCK_SIZE).swapaxes(1, 2)
    return blocks.reshape(rows, columns, -1)
