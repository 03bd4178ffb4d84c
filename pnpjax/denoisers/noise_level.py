"""The level of white noise, from the image alone."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import get_namespace, safe_divide, safe_sqrt
from pnpjax.denoisers.inputs import as_image
from pnpjax.linalg.cosines import build_dct_matrix

_PATCH_SIZE = 8
_MAX_PATCH_COUNT, _MAX_HOST_PATCH_COUNT = 2**15, 2**13
_PRIOR_PATCH_COUNT = 10  # a weight shared by all patches, in case none is flat
_ITERATIONS = 4
_TOLERANCE = 0.25  # the standard deviation of a patch's log energy under noise alone


def estimate_sigma(y: Float[ArrayLike, "h w *c"], *, per_channel: bool = False) -> Array:
    """The standard deviation of white noise in `y`, in its units.

    σ² is the energy of the high frequencies in those 8×8 patches whose low frequencies hold no
    more than that same energy, and so no texture. White noise in the two bands is independent, so
    choosing by one does not bias the other. Flat and saturated patches, which hide their noise,
    are left out. It assumes white noise; `pj.estimation.estimate_noise` does not.

    Args:
        y: The image.
        per_channel: Return one level for each channel, and not their root mean square.

    >>> noise = 0.1 * jax.random.normal(jax.random.key(0), (128, 128))
    >>> round(float(estimate_sigma(jnp.tri(128) + noise)), 2)
    0.1
    """
    return _estimate_levels(as_image(y), per_channel)


def estimate_patch_levels(image: Float[np.ndarray, "h w c"]) -> Float[np.ndarray, " c"]:
    """`estimate_sigma` of each channel in NumPy, at any scale and offset."""
    return np.array([_estimate_channel_level(plane) for plane in np.moveaxis(image, 2, 0)], float)


def estimate_sample_sigma(image: Float[np.ndarray, "h w c"]) -> float:
    """`estimate_sigma` in NumPy."""
    return math.hypot(*estimate_patch_levels(image)) / math.sqrt(image.shape[2])


@functools.partial(jax.jit, static_argnums=1)
def _estimate_levels(y: Array, per_channel: bool) -> Array:
    with jax.default_matmul_precision("highest"):
        levels = lax.map(_estimate_channel_level, jnp.moveaxis(jnp.atleast_3d(y), 2, 0))
    peak = levels.max()
    return levels if per_channel else peak * safe_sqrt(jnp.mean(safe_divide(levels, peak) ** 2))


def _estimate_channel_level(y: Float[Any, "h w"]) -> Any:
    xp = get_namespace(y)
    if y.size < 4:
        return xp.zeros((), y.dtype)
    rows, columns = (min(_PATCH_SIZE, n) for n in y.shape)
    # An odd stride does not lock on to the blocks of JPEG or of a colour filter.
    patch_count = _MAX_HOST_PATCH_COUNT if xp is np else _MAX_PATCH_COUNT
    stride = max(3, math.ceil(math.sqrt(y.size / patch_count)) | 1)
    minimum, maximum = y.min(), y.max()
    span = xp.where(maximum > minimum, maximum - minimum, 1)
    patches = _extract_patches(y, rows, columns, stride)
    varied = 4 * (patches[1:] != patches[:-1]).sum(0, dtype="int16") > rows * columns
    unsaturated = varied & (patches.min(0) > minimum) & (patches.max(0) < maximum)
    used = xp.where(4 * unsaturated.sum() > varied.sum(), unsaturated, varied).astype(y.dtype)

    basis = np.kron(build_dct_matrix(rows), build_dct_matrix(columns)).astype(y.dtype)
    energies = (basis @ ((patches - patches[0]) / span)) ** 2
    frequency = np.add.outer(np.arange(rows), np.arange(columns)).ravel()
    is_high = 2 * frequency > frequency.max()
    low, high = (_compute_log_energy(energies, b) for b in ((frequency > 0) & ~is_high, is_high))

    def average_high(fit: Any) -> Any:
        weights = used * (fit + _PRIOR_PATCH_COUNT / len(used))
        return xp.sum(weights * high) / xp.where(used.any(), weights.sum(), 1)

    level = average_high(1)
    for _ in range(_ITERATIONS):
        squared = ((low - level) / _TOLERANCE) ** 2
        level = average_high(1 / (1 + squared * squared * squared))
    return used.max() * span * xp.exp(level / 2)


def _compute_log_energy(energies: Float[Any, "size n"], band: np.ndarray) -> Float[Any, " n"]:
    """Each patch's log mean energy in `band`, shifted so that noise gives log σ² on average."""
    count, dtype = int(band.sum()), energies.dtype
    mean = (band / count).astype(dtype) @ energies + np.finfo(dtype).eps ** 2
    return get_namespace(mean).log(mean) + 1 / count + 1 / (3 * count**2)


def _extract_patches(
    y: Float[Any, "h w"], rows: int, columns: int, stride: int
) -> Float[Any, "size n"]:
    for axis, side in ((1, columns), (0, rows)):
        starts = np.arange(0, y.shape[axis] - side + 1, stride)
        y = y.take(np.add.outer(np.arange(side), starts), axis=axis, mode="clip")
    return y.transpose(0, 2, 1, 3).reshape(rows * columns, -1)
