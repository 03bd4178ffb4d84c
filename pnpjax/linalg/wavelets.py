"""The orthogonal wavelet transform, for images and volumes of any size.

Coefficients fill an array of the image's shape: at each level and along each axis, the
approximation comes first and the detail after it.
"""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Inexact

from pnpjax._arrays import Scalar, Shape, as_inexact
from pnpjax.errors import InputError

Image = Inexact[Array, "..."]
Filters = tuple[tuple[float, ...], tuple[float, ...]]


@functools.partial(jax.jit, static_argnames=("wavelet", "levels", "spatial_dims"))
def analyse(x: Image, wavelet: str = "db4", levels: int = 3, spatial_dims: int = 2) -> Image:
    """Wx. The transform is periodic, as PyWavelets' "periodization" mode. Mallat (1989).

    Where a side is odd, its last sample joins the approximation unchanged, so that W stays square
    and orthogonal.

    Example:
        >>> analyse(jnp.ones((2, 2)), "haar", 1).round(5).tolist()
        [[2.0, 0.0], [0.0, 0.0]]
    """
    if not 2 <= spatial_dims <= x.ndim:
        raise InputError(
            f"wavelets need spatial_dims ≥ 2 and as many axes, got {spatial_dims} and {x.shape}"
        )
    if levels <= 0:
        return x
    for axis in range(spatial_dims):
        x = _split_axis(x, _get_filters(wavelet), axis)
    coarse = analyse(_get_approximation(x, spatial_dims), wavelet, levels - 1, spatial_dims)
    return _set_approximation(x, coarse)


@functools.partial(jax.jit, static_argnames=("wavelet", "levels", "spatial_dims"))
def synthesise(
    coefficients: Image, wavelet: str = "db4", levels: int = 3, spatial_dims: int = 2
) -> Image:
    """Wᵀ of the coefficients: the inverse of `analyse`."""
    if levels <= 0:
        return coefficients
    coarse = _get_approximation(coefficients, spatial_dims)
    x = _set_approximation(coefficients, synthesise(coarse, wavelet, levels - 1, spatial_dims))
    for axis in reversed(range(spatial_dims)):
        x = _merge_axis(x, _get_filters(wavelet), axis)
    return x


@functools.partial(jax.jit, static_argnames=("shape", "levels", "spatial_dims"))
def band_weights(
    shape: Shape,
    levels: int,
    details: Float[ArrayLike, "..."],
    approximation: Scalar,
    spatial_dims: int = 2,
) -> Float[Array, "..."]:
    """A weight for each coefficient, from one for each band.

    `details` is a number, one per level (finest first), or (levels, 3) for the horizontal,
    vertical and diagonal bands. A volume has 7 bands: band k − 1 is high-pass along axis a if bit
    a of k is set.
    """
    details, band_count = as_inexact(details), 2**spatial_dims - 1
    if details.shape not in ((), (levels,), (levels, band_count)):
        raise InputError(
            f"wavelet weights must be a number, or have shape ({levels},) or "
            f"({levels}, {band_count}), not {details.shape}"
        )
    table = jnp.broadcast_to(
        details[:, None] if details.ndim == 1 else details, (levels, band_count)
    )
    grid = shape[:spatial_dims] + (1,) * (len(shape) - spatial_dims)
    weights = jnp.full(grid, approximation, details.dtype)
    for level in reversed(range(levels)):
        band = sum(
            (lax.broadcasted_iota(jnp.int32, grid, axis) * 2 ** (level + 1) >= grid[axis]) * 2**axis
            for axis in range(spatial_dims)
        )
        for index in range(band_count):
            weights = jnp.where(band == index + 1, table[level, index], weights)
    return weights


@functools.cache
def _get_filters(name: str) -> Filters:
    from pywt import Wavelet, wavelist  # pyright: ignore[reportAttributeAccessIssue]

    if not any(name in wavelist(family) for family in ("haar", "db", "sym", "coif")):
        raise InputError(f"{name!r} is not an orthogonal wavelet; use haar, dbN, symN or coifN")
    wavelet = Wavelet(name)
    return tuple(wavelet.rec_lo), tuple(wavelet.rec_hi)


def _get_approximation(bands: Image, spatial_dims: int) -> Image:
    return bands[*(slice((side + 1) // 2) for side in bands.shape[:spatial_dims])]


def _set_approximation(bands: Image, approximation: Image) -> Image:
    return lax.dynamic_update_slice(bands, approximation, (0,) * bands.ndim)


def _slice_periodic(x: Array, start: int, length: int, pad: int, axis: int) -> list[Array]:
    """The pieces of x[start : start + length], continued periodically by `pad` at both ends."""
    return [
        lax.slice_in_dim(
            x, start + max(-pad - offset, 0), start + min(length + pad - offset, length), 1, axis
        )
        for offset in range(-length * -(-pad // length), length + pad, length)
    ]


def _split_axis(x: Array, filters: Filters, axis: int) -> Array:
    even, taps = x.shape[axis] // 2 * 2, len(filters[0])
    if even == 0:
        return x
    padded = lax.concatenate(_slice_periodic(x, 0, even, taps // 2 - 1, axis), axis)
    shifted = [lax.slice_in_dim(padded, k, k + even - 1, 2, axis) for k in range(taps)]
    low, high = (sum(tap * shifted[k] for k, tap in enumerate(band)) for band in filters)
    return jnp.concatenate([low, lax.slice_in_dim(x, even, None, 1, axis), high], axis)


def _merge_axis(bands: Array, filters: Filters, axis: int) -> Array:
    half, odd = divmod(bands.shape[axis], 2)
    if half == 0:
        return bands
    reach = len(filters[0]) // 2 - 1
    pad = (reach + 1) // 2
    pieces = _slice_periodic(bands, 0, half, pad, axis) + _slice_periodic(
        bands, half + odd, half, pad, axis
    )
    padded = lax.concatenate(pieces, axis)

    def slice_shifted(band: int, shift: int) -> Array:
        start = band * (half + 2 * pad) + pad + shift
        return lax.slice_in_dim(padded, start, start + half, 1, axis)

    phases = [
        sum(
            tap * slice_shifted(band, (phase + reach - k) // 2)
            for band in (0, 1)
            for k, tap in enumerate(filters[band])
            if (phase + reach - k) % 2 == 0
        )
        for phase in (0, 1)
    ]
    x = lax.collapse(jnp.stack(phases, axis + 1), axis, axis + 2)
    return jnp.concatenate([x, lax.slice_in_dim(bands, half, half + odd, 1, axis)], axis)
