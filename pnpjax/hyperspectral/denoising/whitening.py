"""The invertible linear map that decorrelates a cube's noise between pixels and between bands."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import HIGHEST, matmul
from pnpjax._module import Module
from pnpjax.linalg.cosines import build_dct_matrix

Values = Float[Array, "rows columns bands"]


class Whitening(Module):
    """Decorrelates noise of unit variance whose covariance is separable in space and spectrum.

    Attributes:
        spectrum: The noise power on a coarse grid of DCT frequencies, or `None` if it is flat.
        coloring: A factor L of the band correlation matrix L Lᵀ, or `None` for the identity.
        decorrelation: The inverse of `coloring`.

    Example:
        >>> whitening = Whitening(np.array([[4.0, 1.0], [1.0, 0.25]]))
        >>> whitening.apply(np.ones((8, 8, 1), np.float32))[0, 0].round(2).tolist()
        [0.5]
    """

    spectrum: Array | None
    coloring: Array | None
    decorrelation: Array | None

    def __init__(
        self, spectrum: ArrayLike | None = None, band_correlation: ArrayLike | None = None
    ) -> None:
        self.spectrum = None if spectrum is None else jnp.asarray(spectrum, jnp.float32)
        self.coloring = self.decorrelation = None
        if band_correlation is not None:
            factor = np.linalg.cholesky(np.asarray(band_correlation))
            self.coloring = jnp.asarray(factor, jnp.float32)
            self.decorrelation = jnp.asarray(np.linalg.inv(factor), jnp.float32)

    @property
    def is_identity(self) -> bool:
        """Whether the noise is already white."""
        return self.spectrum is None and self.coloring is None

    def apply(self, tile: ArrayLike) -> ArrayLike:
        """The tile with white noise."""
        if self.is_identity:
            return tile
        return _transform_tile(tile, self.spectrum, -0.5, self.decorrelation)

    def invert(self, tile: ArrayLike) -> ArrayLike:
        """The inverse of `apply`."""
        if self.is_identity:
            return tile
        return _transform_tile(tile, self.spectrum, 0.5, self.coloring)


@jax.jit
def _transform_tile(tile: Array, spectrum: Array | None, power: float, mix: Array | None) -> Values:
    """Multiply the DCT of each band by `spectrum` to a `power`, and each spectrum by `mix`."""
    if spectrum is not None:
        rows, columns = (build_dct_matrix(length).astype(tile.dtype) for length in tile.shape[:2])
        gains = jnp.exp(power * jax.image.resize(jnp.log(spectrum), tile.shape[:2], "linear"))
        tile = jnp.einsum("ui,vj,ijb->uvb", rows, columns, tile, precision=HIGHEST)
        tile *= gains[..., None]
        tile = jnp.einsum("ui,vj,uvb->ijb", rows, columns, tile, precision=HIGHEST)
    return tile if mix is None else matmul(tile, mix.T)
