"""The kinds of noise that imaging spectrometers make."""

import numpy as np
from jaxtyping import ArrayLike

from pnpjax.errors import InputError
from pnpjax.hyperspectral.scene import Cube

_STRIPED_COLUMNS, _STRIPE_HEIGHT, _DEAD_COLUMNS = 0.1, 0.25, 0.03


def add_noise(
    cube: ArrayLike,
    sigma: float | tuple[float, float],
    *,
    impulses: float = 0.0,
    stripes: float = 0.0,
    dead_lines: float = 0.0,
    seed: int | np.random.Generator = 0,
) -> Cube:
    """A noisy copy, in single precision and unclipped, of a cube with values in [0, 1].

    Args:
        cube: The clean values, (rows, columns, bands).
        sigma: The Gaussian noise's level, or a range from which each band draws its own.
        impulses: The fraction of all values that become 0 or 1.
        stripes: The fraction of bands in which a tenth of the columns are offset by up to ±0.25.
        dead_lines: The fraction of bands in which 3% of the columns are 0.
        seed: A seed or a NumPy generator.

    Example:
        >>> round(float(add_noise(np.zeros((50, 50, 8)), 0.1).std()), 2)
        0.1
    """
    clean, rng = np.asarray(cube, float), np.random.default_rng(seed)
    if clean.ndim != 3:
        raise InputError(f"the cube must have shape (rows, columns, bands), not {clean.shape}")
    if np.min(sigma) < 0 or not all(
        0 <= fraction <= 1 for fraction in (impulses, stripes, dead_lines)
    ):
        raise InputError("sigma must be non-negative; impulses, stripes and dead_lines in [0, 1]")
    _, columns, bands = clean.shape
    levels = rng.uniform(*sigma, bands) if isinstance(sigma, tuple | list) else sigma
    noisy = clean + levels * rng.standard_normal(clean.shape)

    def sample_indices(count: int, fraction: float) -> np.ndarray:
        return rng.permutation(count)[: int(np.ceil(fraction * count))]

    for band in sample_indices(bands, stripes):
        striped = sample_indices(columns, _STRIPED_COLUMNS)
        noisy[:, striped, band] += rng.uniform(-_STRIPE_HEIGHT, _STRIPE_HEIGHT, len(striped))
    if impulses:
        is_impulse = rng.random(clean.shape) < impulses
        noisy[is_impulse] = rng.integers(2, size=is_impulse.sum())
    for band in sample_indices(bands, dead_lines):
        noisy[:, sample_indices(columns, _DEAD_COLUMNS), band] = 0
    return noisy.astype(np.float32)
