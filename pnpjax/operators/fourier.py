"""The half spectrum of real images and volumes, where periodic filters are diagonal.

Transforms are unnormalized and act on the first `spatial_dims` axes, of which the last is halved.
Spectra of filters get a trailing axis of length 1 where the image has channels, so that they
broadcast. `xp` is the array library of a result: `jax.numpy` or `numpy`.
"""

import itertools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Complex, Float

from pnpjax._arrays import Shape
from pnpjax.errors import InputError, require_choice

SMOOTHERS = ("identity", "gradient", "laplacian")


def forward(x: Float[Array, "..."], spatial_dims: int = 2) -> Complex[Array, "..."]:
    """The half spectrum of `x`."""
    if jnp.iscomplexobj(x):
        raise InputError(f"a periodic filter needs a real array, got {x.dtype}")
    return jnp.fft.rfftn(x, axes=range(spatial_dims))


def inverse(spectrum: Array, shape: Shape, spatial_dims: int = 2) -> Float[Array, "..."]:
    """The array of this `shape` whose half spectrum is given."""
    return jnp.fft.irfftn(spectrum, s=shape[:spatial_dims], axes=range(spatial_dims))


def transfer_function(
    psf: Float[Array, "..."], shape: Shape, spatial_dims: int = 2
) -> Complex[Array, "..."]:
    """The half spectrum of convolution with `psf`, whose center is index `k // 2` on each axis."""
    axes = tuple(range(spatial_dims))
    padding = [
        (0, shape[axis] - size if axis in axes else 0) for axis, size in enumerate(psf.shape)
    ]
    centered = jnp.roll(jnp.pad(psf, padding), [-(psf.shape[axis] // 2) for axis in axes], axes)
    return _add_channel_axes(forward(centered, spatial_dims), shape)


def make_shift_spectrum(offsets: Shape, shape: Shape, dtype: DTypeLike) -> Complex[Array, "..."]:
    """The half spectrum of a cyclic shift by `offsets`, one for each spatial axis."""
    grid = make_frequency_grid(shape[: len(offsets)])
    phases = [np.exp(-2j * np.pi * f * offset) for f, offset in zip(grid, offsets, strict=True)]
    factors = [jnp.asarray(phase, jnp.promote_types(dtype, jnp.complex64)) for phase in phases]
    return _add_channel_axes(math.prod(factors[1:], start=factors[0]), shape)


def make_frequency_grid(sides: Shape) -> tuple[np.ndarray, ...]:
    """The frequencies of a half spectrum in cycles per sample, as one open grid for each axis."""
    return np.ix_(*map(np.fft.fftfreq, sides[:-1]), np.fft.rfftfreq(sides[-1]))


def parseval_weights(
    shape: Shape, dtype: DTypeLike = jnp.float32, spatial_dims: int = 2, xp: Any = jnp
) -> Float[Any, "..."]:
    """The multiplicity of each entry of a half spectrum: Σ weights·|X|² = pixel count·‖x‖²."""
    length = shape[spatial_dims - 1]
    indices = xp.arange(length // 2 + 1).reshape(*[1] * (spatial_dims - 1), -1)
    is_self_conjugate = (indices == 0) | (2 * indices == length)
    return _add_channel_axes(xp.where(is_self_conjugate, 1, 2).astype(dtype), shape)


def smoother_spectrum(
    smoother: str,
    shape: Shape,
    dtype: DTypeLike = jnp.float32,
    spatial_dims: int = 2,
    xp: Any = jnp,
) -> Float[Any, "..."]:
    """|C|² for C the identity, the forward-difference gradient or the 5- or 7-point Laplacian."""
    require_choice("smoother", smoother, SMOOTHERS)
    frequencies = make_frequency_grid(shape[:spatial_dims])
    # 4 sin²(θ/2) keeps its digits at low frequencies, where 2 − 2 cos θ cancels.
    terms = [xp.asarray(4 * np.sin(np.pi * frequency) ** 2, dtype) for frequency in frequencies]
    gradient = sum(terms[1:], terms[0])
    return _add_channel_axes(gradient ** SMOOTHERS.index(smoother), shape)


def _add_channel_axes(spectrum: Array, shape: Shape) -> Array:
    return spectrum.reshape(spectrum.shape + (1,) * (len(shape) - spectrum.ndim))


def fast_length(length: int) -> int:
    """The next even length with no prime factor above 5. SciPy's takes 0.2 s to import.

    >>> [fast_length(n) for n in (1, 25, 257)]
    [2, 30, 270]
    """
    return next(n for n in itertools.count(length + length % 2, 2) if pow(30, 64, n) == 0)
