"""Denoising Poisson counts with a denoiser for Gaussian noise."""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from pnpjax._arrays import safe_sqrt
from pnpjax._callables import as_pytree
from pnpjax._module import Module
from pnpjax.denoisers.clean_range import compute_clean_range, fit_unit_range

Image = Float[Array, "h w c"]

_MIN_BIN_COUNT = 1.8  # below this mean count in a bin, bins of twice the size do better


class CountsDenoiser(Module):
    """Maps (H, W, C) Poisson counts to an estimate of their mean.

    The transform √y + √(y + 1) makes the noise about Gaussian from one count upwards. Darker
    areas are taken from sums over larger bins, so that bright points stay sharp. Freeman and
    Tukey, "Transformations related to the angular and the square root" (1950).

    Attributes:
        denoiser: A denoiser for white Gaussian noise.
        bin_sizes: The sides of the bins, in increasing order: 1 or even numbers.
    """

    denoiser: Callable[..., Any] = eqx.field(converter=as_pytree)
    bin_sizes: tuple[int, ...] = eqx.field(static=True, default=(1,))

    @eqx.filter_jit
    def __call__(self, counts: Image) -> Image:
        # All sizes have one shape, so the denoiser is compiled once.
        mosaics = jnp.stack([_bin_counts(counts, size) for size in self.bin_sizes])
        means = lax.map(self._denoise_counts, mosaics)
        x = _unbin_counts(means[0], self.bin_sizes[0])
        for index, size in enumerate(self.bin_sizes[1:], 1):
            peaks = _reduce_boxes(x.mean(2, keepdims=True), size + 1, -np.inf, lax.max)
            level = _reduce_boxes(peaks, size + 1) / (size + 1) ** 2
            x += compute_coarse_weight(level, size // 2) * (_unbin_counts(means[index], size) - x)
        return x

    def _denoise_counts(self, counts: Image) -> Image:
        z = stabilize_variance(counts)
        low, high = compute_clean_range(z, 1.0)
        offset, scale = fit_unit_range(low.min(), high.max(), 1.0)
        return invert_stabilization(offset + scale * self.denoiser((z - offset) / scale, 1 / scale))


def compute_coarse_weight(level: Any, size: int) -> Any:
    """The weight of bins of twice this `size`, where a pixel holds `level` counts."""
    return 1 / (1 + (level * size**2 / _MIN_BIN_COUNT).clip(0, 1e3) ** 3)


def stabilize_variance(counts: Array) -> Array:
    """√y + √(y + 1), whose variance is about 1."""
    return safe_sqrt(counts) + jnp.sqrt(counts + 1)


def invert_stabilization(z: Array) -> Array:
    """The mean count at which the transform has the mean `z`, as in Mäkitalo and Foi (2011).

    >>> counts = np.random.default_rng(0).poisson(0.5, 10**6).astype(float)
    >>> round(float(invert_stabilization(stabilize_variance(counts).mean())), 2)
    0.5
    """
    z = jnp.maximum(z, 1)
    grid, biases = _tabulate_bias()
    # The table is on a regular grid, which spares a search for each pixel.
    position = jnp.minimum((z - 1) / (grid[1] - 1), len(grid) - 1)
    index = jnp.minimum(position.astype(int), len(grid) - 2)
    table = jnp.asarray(biases, z.dtype)
    fraction = position - index.astype(z.dtype)
    return (z**2 - 1) / 4 + table[index] + fraction * (table[index + 1] - table[index])


@functools.cache
def _tabulate_bias() -> tuple[list[float], np.ndarray]:
    """Means z of the transform, and the mean count minus (z² − 1) / 4 at each."""
    means, counts = np.linspace(1e-6, 6, 400) ** 2, np.arange(100.0)[:, None]
    log_factorials = np.cumsum(np.log(np.maximum(counts, 1)), axis=0)
    probabilities = np.exp(counts * np.log(means) - means - log_factorials)
    z = np.sum(probabilities * (np.sqrt(counts) + np.sqrt(counts + 1)), axis=0)
    grid = np.linspace(1, z[-1], 512)
    return grid.tolist(), np.interp(grid, z, means - (z**2 - 1) / 4)


def _bin_counts(counts: Image, size: int) -> Image:
    """The binned images for all size² offsets of the grid, laid out as one mosaic."""
    if size == 1:
        return counts
    rows, columns = (_interleave_indices(length, size) for length in counts.shape[:2])
    return _reduce_boxes(counts, size)[rows][:, columns]


def _unbin_counts(mosaic: Image, size: int) -> Image:
    if size == 1:
        return mosaic
    for _ in range(2):
        sums = mosaic[np.argsort(_interleave_indices(len(mosaic), size))]
        # An even box is off center by half a pixel, which this cubic interpolation undoes.
        padded = jnp.pad(sums, [(1, 2), (0, 0), (0, 0)], "symmetric")
        mosaic = ((9 * (padded[1:-2] + padded[2:-1]) - padded[:-3] - padded[3:]) / 16).swapaxes(
            0, 1
        )
    return jnp.maximum(mosaic, 0) / size**2


def _interleave_indices(length: int, size: int) -> np.ndarray:
    """Every `size`-th index from 0, then from 1 in reverse, and so on: runs are adjacent."""
    return np.concatenate([np.arange(k, length, size)[:: (-1) ** k] for k in range(size)])


def _reduce_boxes(image: Image, size: int, initial: float = 0.0, operation: Any = lax.add) -> Image:
    """The sum, or another reduction, of each size×size box, with mirrored edges."""
    image = jnp.pad(image, [(size // 2, (size - 1) // 2)] * 2 + [(0, 0)], "symmetric")
    for window in (size, 1, 1), (1, size, 1):
        image = lax.reduce_window(image, initial, operation, window, (1, 1, 1), "VALID")
    return image
