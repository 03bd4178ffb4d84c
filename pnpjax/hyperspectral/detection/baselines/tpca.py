"""TPCA: RX on what the leading tensor principal components of the neighborhoods leave."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from pnpjax.hyperspectral.compilation import jit_with_traced_floats
from pnpjax.hyperspectral.detection.rx import whiten_spectra
from pnpjax.hyperspectral.detection.tubes import fill_with_mean


@jit_with_traced_floats
def tpca(
    cube: ArrayLike, *, background: int = 3, window: int = 3, valid: ArrayLike | None = None
) -> Float[Array, "rows columns"]:
    """RX of each pixel's neighborhood, less its leading components, averaged over the window.

    Neighbourhoods multiply by circular convolution, so their PCA is one ordinary PCA for each
    frequency of the window. The average keeps frequency zero alone, and only that is computed.
    See Chen, Yang and Wang, "A preprocessing method for hyperspectral target detection based on
    tensor principal component analysis" (2018).

    Args:
        cube: Bands in [0, 1].
        background: The number of components to remove; at most half of them are.
        window: The side of a neighborhood. Pixels outside the image or not `valid` stay out.
        valid: False at pixels to ignore.

    Example:
        >>> import numpy as np
        >>> cube = np.random.default_rng(0).normal(0.5, 0.05, (12, 12, 2))
        >>> cube[4, 7] = 1
        >>> divmod(int(tpca(cube, background=0, window=1).argmax()), 12)
        (4, 7)
    """
    cube, valid = fill_with_mean(cube, valid)

    def sum_window(values: Array) -> Array:
        return jax.lax.reduce_window(
            values, 0.0, jax.lax.add, (window, window, 1), (1,) * 3, "SAME"
        )

    weight = valid[..., None].astype(cube.dtype)
    means = sum_window(weight * cube) / jnp.maximum(sum_window(weight), 1)
    squares = whiten_spectra(means, means, valid) ** 2
    removed = jnp.minimum(background, jnp.sum(squares.any((0, 1))) // 2)
    return jnp.sum(squares, -1, where=jnp.arange(squares.shape[2]) >= removed)
