"""Principal components of spectra.

This is NumPy in double precision, whatever JAX is set to: the variances of a real cube span
ten orders of magnitude, and the small ones matter.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from pnpjax.hyperspectral.band_noise import compute_noise_edge

MAX_COMPONENTS = 16


class Components(NamedTuple):
    """The mean spectrum, the axes and descending variances, and the number of pixels used."""

    mean: Float[np.ndarray, " bands"]
    axes: Float[np.ndarray, "bands rank"]
    variances: Float[np.ndarray, " rank"]
    pixels: int

    def project(
        self, spectra: Float[np.ndarray, "pixels bands"], count: int | None = None
    ) -> Float[np.ndarray, "pixels count"]:
        """The first `count` coordinates of each spectrum, in standard deviations."""
        return (spectra - self.mean) @ (self.axes[:, :count] / np.sqrt(self.variances[:count]))

    def truncate(self, count: int) -> Components:
        """A copy of the leading `count` components."""
        return self._replace(axes=self.axes[:, :count].copy(), variances=self.variances[:count])

    def estimate_rank(self) -> int:
        """The number of components above the noise: from 3 to 16, or all if there are few.

        The median variance estimates the noise, whose variances stay below the
        Marchenko-Pastur edge. With few bands the median is signal, and the rule is not used.
        """
        rank = len(self.variances)
        if rank <= MAX_COMPONENTS:
            return rank
        edge = np.median(self.variances) * compute_noise_edge(self.pixels, rank, margin=1.1)
        return int(np.clip(np.sum(self.variances > edge), 3, MAX_COMPONENTS))


def compute_principal_components(
    blocks: Iterable[Float[np.ndarray, "pixels bands"]], *, standardize: bool = False
) -> Components:
    """The components of spectra that arrive in blocks, without those at rounding level.

    Each axis has its largest entry positive. With `standardize`, every band first gets unit
    variance, so that the bands' units do not matter.

    Example:
        >>> spectra = np.array([[0.0, 0.0], [6.0, 8.0]])
        >>> compute_principal_components([spectra]).variances.round().tolist()
        [25.0]
    """
    mean, covariance, pixels = compute_moments(blocks)
    scale = np.sqrt(np.diag(covariance)) if standardize else np.ones_like(mean)
    variances, axes = np.linalg.eigh(covariance / np.outer(scale, scale))
    variances, axes = variances[::-1], axes[:, ::-1] / scale[:, None]
    axes = axes * np.sign(axes[abs(axes).argmax(0), np.arange(len(mean))])
    rounding = np.finfo(np.float32).eps ** 2 * (mean**2 + np.diag(covariance)) @ axes**2
    real = variances > np.maximum(rounding, 1e-14 * variances[0])
    # With as many components as pixels, every pixel would be equally far from the mean.
    real[max(1, pixels // 2) :] = False
    return Components(mean, axes[:, real], variances[real], pixels)


def compute_moments(
    blocks: Iterable[Float[np.ndarray, "pixels bands"]],
) -> tuple[Float[np.ndarray, " bands"], Float[np.ndarray, "bands bands"], int]:
    """The mean, the covariance and the number of spectra that arrive in blocks."""
    origin, pixels, total, products = None, 0, np.zeros(()), np.zeros(())
    for block in blocks:
        if origin is None:
            origin = block.mean(0, dtype=float)  # near enough to the mean to avoid cancellation
        centered = block - origin
        pixels, total = pixels + len(block), total + centered.sum(0)
        products = products + centered.T @ centered
    assert origin is not None, "there are no pixels"
    shift = total / pixels
    return origin + shift, products / pixels - np.outer(shift, shift), pixels
