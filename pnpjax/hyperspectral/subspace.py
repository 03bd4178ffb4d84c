"""The few spectral directions that hold a cube's signal."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from pnpjax.hyperspectral.band_noise import Levels, compute_noise_edge
from pnpjax.hyperspectral.components import compute_moments
from pnpjax.hyperspectral.scene import PixelMask, convert_to_float, iterate_spectra
from pnpjax.tiling.windowed import Grid

Values = Float[np.ndarray, "*pixels bands"]
Basis = Float[np.ndarray, "bands channels"]


class Subspace(NamedTuple):
    """The principal axes of a cube whose bands are scaled to unit noise.

    Attributes:
        mean: The mean spectrum.
        sigma: Each band's noise level, which is positive.
        axes: Orthonormal columns, strongest first.
        variances: The variance along each axis, of which 1 is noise.
        pixels: The number of spectra that gave these.
    """

    mean: Levels
    sigma: Levels
    axes: Basis
    variances: Levels
    pixels: int

    def rank(self) -> int:
        """The number of axes whose variance exceeds that of noise, and at least 1."""
        return max(1, int(np.sum(self.variances > compute_noise_edge(self.pixels, len(self.axes)))))

    def band_variances(self) -> Levels:
        """The variance of each whitened band, of which 1 is noise."""
        return self.axes**2 @ np.maximum(self.variances, 0)

    def basis(self, channels: int) -> Basis:
        """The first axes, followed by columns of zeros if there are too few."""
        axes = self.axes[:, :channels]
        return np.pad(axes, [(0, 0), (0, channels - axes.shape[1])])

    def whiten(self, cube: Values) -> Values:
        """The cube less its mean, in noise levels and single precision."""
        cube = convert_to_float(cube)
        mean, sigma = self.mean.astype(cube.dtype), self.sigma.astype(cube.dtype)
        return ((cube - mean) / sigma).astype(np.float32, copy=False)

    def restore(self, white: Values, dtype: Any = np.float32) -> Values:
        """The inverse of `whiten`."""
        return white * self.sigma.astype(dtype) + self.mean.astype(dtype)


def find_subspace(cube: Grid, sigma: Levels, valid: PixelMask | None = None) -> Subspace:
    """The `Subspace` of a cube's valid pixels, given each band's noise level."""
    sigma = np.broadcast_to(np.asarray(sigma, float), cube.shape[-1])
    if valid is None:
        blocks = [np.reshape(cube, (-1, cube.shape[-1]))]
    else:
        blocks = iterate_spectra(cube, valid, "Finding the subspace")
    mean, covariance, pixels = compute_moments(blocks)
    return build_subspace(mean, sigma, covariance / sigma / sigma[:, None], pixels)


def build_subspace(mean: Levels, sigma: Levels, covariance: np.ndarray, pixels: int) -> Subspace:
    """The `Subspace` of spectra with this `covariance` after whitening."""
    variances, axes = np.linalg.eigh(covariance)
    axes = axes[:, ::-1] * np.where(np.sum(axes[:, ::-1] ** 3, 0) < 0, -1, 1)
    return Subspace(mean, sigma, axes.astype(np.float32), variances[::-1], pixels)
