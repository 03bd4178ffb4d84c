"""The confidence that a blind network's residual is noise, and not the scene's texture.

Noise leaves a residual that is stationary, about Gaussian, and large beside the image's finest
detail. In each window of about 128×128 pixels, logistic units on such statistics scale the
residual: the first amplifies it, and the others are joined by a probabilistic OR.
`experiments/networks/fit_texture_gate.py` fits them; run it again when the network changes.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pnpjax._arrays import matmul

Image = Float[Array, "h w c"]

_BLOCK_SIZE, _WINDOW_SIZE = 16, 128
_MIN_ENERGY = 1e-6  # in units of the network's scale, squared
UNIT_COUNT = 3
COEFFICIENTS = (
    (-2.34, -5.0, -0.78, -0.28, -1.37, 0.17, 2.34, -0.96, 0.87, -0.62, -2.22, -0.2, -1.55, -2.36),
    (-7.46, 0.94, -0.64, 0.66, -2.48, -6.83, 18.09, 12.57, 0.05, -1.3, 0.31, 0.26, 0.94, -0.82),
    (4.3, 4.23, 0.49, 1.04, -1.56, 1.82, 3.47, -8.95, -0.61, -1.0, 2.05, 0.57, 0.68, -0.67),
)


@jax.jit
def compute_confidence(y: Image, residual: Image) -> Float[Array, "h w 1"]:
    """The factor in (0, 2) for `residual`. Both arguments are in units of the network's scale."""
    logits = matmul(compute_features(y, residual), np.array(COEFFICIENTS, y.dtype).T)
    units = jax.nn.sigmoid(logits)
    confidence = (1 + units[..., 0]) * (1 - (1 - units[..., 1:]).prod(-1))
    return jax.image.resize(confidence, y.shape[:2], "linear")[..., None]


def compute_features(y: Image, residual: Image) -> Float[Array, "rows columns features"]:
    """The inputs of the logistic model in each window, starting with a constant."""
    # Up to three differences are taken, and all must leave the same number of whole blocks.
    padding = [(0, -n % _BLOCK_SIZE + 3) for n in y.shape[:2]]
    y, r = (jnp.pad(image, [*padding, (0, 0)], "reflect") for image in (y, residual))
    cross = _compute_differences(y, 0, 1)
    energy, fine = _compute_energy(r), _compute_energy(cross)
    gradient = _compute_gradient_energy(y)
    # Constant blocks, as in saturated or masked areas, say nothing about the noise.
    weights = 1.001 - _MIN_ENERGY / gradient
    rows, columns = (_assign_windows(count).astype(y.dtype) for count in energy.shape)

    def average_windows(blocks: Array) -> Array:
        sums = matmul(matmul(rows, jnp.stack([weights * blocks, weights])), columns.T)
        return sums[0] / sums[1]

    level, fine_level = jnp.log(average_windows(energy)), jnp.log(average_windows(fine))
    fine_residual = jnp.log(average_windows(_compute_energy(_compute_differences(r, 0, 1))))
    second = _compute_differences(cross, 0, 1)
    finer, finest = _compute_energy(second), _compute_energy(_compute_differences(second, 0, 1))
    slopes = jnp.log(9 * fine / finer)  # zero for white noise, like the next
    slope, top_slope = average_windows(slopes), average_windows(jnp.log(100 / 9 * finer / finest))
    features = [
        jnp.ones_like(level),
        jnp.full_like(level, y.shape[2] > 1),
        level,
        jnp.log(average_windows(_compute_energy(y - y.mean((0, 1))))),  # the scene's contrast
        slope,
        slope**2,
        top_slope,
        average_windows(slopes / fine) / average_windows(1 / fine),  # in the smoothest blocks
        average_windows(jnp.log(2 * gradient / fine)),
        level - average_windows(jnp.log(energy)),  # non-stationarity
        jnp.log(average_windows(_compute_gradient_energy(r))) - level,
        fine_residual - fine_level,
        fine_residual + jnp.log(average_windows(1 / fine)),  # excess over the smoothest blocks
        average_windows(jnp.log(_compute_energy(1e3 * r**2) / (1e3 * energy) ** 2)),  # kurtosis
    ]
    return jnp.stack(features, -1)


def _compute_energy(image: Image) -> Float[Array, "rows columns"]:
    """The mean square of each block."""
    rows, columns = (side // _BLOCK_SIZE for side in image.shape[:2])
    squares = image[: rows * _BLOCK_SIZE, : columns * _BLOCK_SIZE] ** 2
    strips = squares.reshape(rows, _BLOCK_SIZE, -1).mean(1)
    return strips.reshape(rows, columns, -1).mean(2) + _MIN_ENERGY


def _compute_gradient_energy(image: Image) -> Float[Array, "rows columns"]:
    return sum(_compute_energy(_compute_differences(image, axis)) for axis in (0, 1)) / jnp.float32(
        2
    )


def _compute_differences(image: Array, *axes: int) -> Array:
    """The first differences along each of `axes`."""
    for axis in axes:
        image = jnp.diff(image, axis=axis)
    return image


def _assign_windows(block_count: int) -> Float[np.ndarray, "windows blocks"]:
    """The indicator matrix of the blocks in each window, along one axis."""
    window_count = max(round(block_count * _BLOCK_SIZE / _WINDOW_SIZE), 1)
    return np.eye(window_count)[:, np.arange(block_count) * window_count // block_count]
