"""The binned power spectrum: the statistic of an image that the rules for `lam` use."""

import functools
import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pnpjax._arrays import Scalar, Shape, as_inexact, get_namespace, squared_magnitude
from pnpjax.deconvolution.filters import ImageLike, PsfLike, make_blur
from pnpjax.operators import fourier

_DECADES = (-18, 14)
_BINS_PER_DECADE = 64
_TAPERED_FRACTION = 0.25
_MIN_TAPER_LENGTH = 16  # a steeper taper on a short axis leaks power into the stopband
_FFT_RESOLUTION = 1e-6  # in single precision, relative to the maximum


class Spectrum(NamedTuple):
    """An image's power, binned by |H|²/|C|². The first bin is the zero frequency alone.

    A Tikhonov filter treats frequencies of equal ratio alike, so sums over these bins equal
    sums over the image, to about one part in 10⁴.

    Attributes:
        ratio: |H|²/|C|² in each bin.
        power: The bin's part of mean(y²).
        share: The bin's fraction of all frequencies.
    """

    ratio: Float[Array, " bins"]
    power: Float[Array, " bins"]
    share: Float[Array, " bins"]

    def rejected(self, lam: Scalar) -> Float[Array, " bins"]:
        """ρ = λ|C|² / (|H|² + λ|C|²): the fraction of each bin that stays in the residual."""
        return lam / (self.ratio + lam)  # pyright: ignore[reportReturnType]

    def passed(self, lam: Scalar) -> Float[Array, " bins"]:
        """1 − ρ, without the cancellation."""
        return self.ratio / (self.ratio + lam)

    def residual_power(self, lam: Scalar) -> Float[Array, ""]:
        """mean((y − Hx)²) for the Tikhonov solution x."""
        return (self.rejected(lam) ** 2 * self.power).sum()

    def roughness(self, lam: Scalar) -> Float[Array, ""]:
        """mean(|Cx|²) for the Tikhonov solution x."""
        return jnp.sum(self.rejected(lam) * self.passed(lam) * self.power) / lam


class Periodogram(NamedTuple):
    """Arrays over the half spectrum, with a last axis that has one entry per PSF.

    Attributes:
        multiplicity: The number of frequencies that each entry represents, over the PSF count.
        power: |Y|² per pixel, averaged over the channels that share a PSF.
        blur: |H|².
        penalty: |C|².
    """

    multiplicity: Any
    power: Any
    blur: Any
    penalty: Any


def spectrum(
    y: ImageLike,
    psf: PsfLike,
    *,
    smoother: str = "laplacian",
    window: bool = False,
    spatial_dims: int = 2,
) -> Spectrum:
    """The binned power of `y`, averaged over its channels.

    With `window`, the mean is subtracted and a Tukey window is applied, which removes the power
    of the discontinuities between opposite edges.

    Example:
        >>> round(float(spectrum(jnp.full((8, 8), 3.0), jnp.ones((1, 1))).power.sum()), 3)
        9.0
    """
    return _bin_periodogram(as_inexact(y), as_inexact(psf), smoother, window, spatial_dims)


@eqx.filter_jit
def _bin_periodogram(
    y: Array, psf: Array, smoother: str, window: bool, spatial_dims: int
) -> Spectrum:
    psf = make_blur(y, psf, spatial_dims).psf
    periodogram = compute_periodogram(y, psf, smoother, window, spatial_dims)
    count, power, blur, penalty = map(jnp.ravel, periodogram)
    zero_frequency = slice(periodogram.blur.shape[-1])
    low, high = _DECADES
    bin_count = (high - low) * _BINS_PER_DECADE + 1
    ratio = jnp.where(penalty > 0, blur / jnp.where(penalty > 0, penalty, 1), 10.0**high)
    ratio = jnp.clip(ratio, 10.0**low, 10.0**high)
    position = (jnp.log10(ratio) - low) * _BINS_PER_DECADE
    index = jnp.clip(position.astype(int), 0, bin_count - 2)
    # Splitting each frequency between two bins makes the error second order in their width.
    upper = (position - index) * count
    columns = jnp.stack([count * power, count, upper * power, upper], axis=1)
    sums = jax.ops.segment_sum(columns, index.at[zero_frequency].set(bin_count), bin_count)
    sums = sums[:, :2] - sums[:, 2:] + jnp.roll(sums[:, 2:], 1, axis=0)
    sums = jnp.vstack([columns[zero_frequency, :2].sum(0), sums])
    centers = jnp.logspace(low, high, bin_count, dtype=y.dtype)
    ratios = jnp.concatenate([ratio[zero_frequency].mean(keepdims=True), centers])
    return Spectrum(ratios, *sums.T / math.prod(y.shape[:spatial_dims]))


def compute_periodogram(
    y: Any, psf: Any, smoother: str, window: bool, spatial_dims: int
) -> Periodogram:
    """Transform `y`, the PSF and the smoother, in NumPy or JAX. Arguments are as in `spectrum`."""
    xp, shape, axes = get_namespace(y, psf), y.shape[:spatial_dims], tuple(range(spatial_dims))
    y, psf = y.reshape(*shape, -1), psf.reshape(*psf.shape[:spatial_dims], -1).astype(y.dtype)
    blur = squared_magnitude(xp.fft.rfftn(psf, shape, axes))
    if window:
        taper = _multiply_outer([xp.asarray(_make_tukey_window(n), y.dtype) for n in shape])
        mean = xp.sum(taper * y, axes) / taper.sum()
        y = taper * (y - mean) / xp.sqrt(xp.mean(taper**2))
    power = squared_magnitude(xp.fft.rfftn(y, axes=axes)) / math.prod(shape)
    count = fourier.parseval_weights(y.shape, y.dtype, spatial_dims, xp) / blur.shape[-1]
    penalty = fourier.smoother_spectrum(smoother, y.shape, y.dtype, spatial_dims, xp)
    power = power.reshape(*blur.shape, -1).mean(-1)
    return Periodogram(*xp.broadcast_arrays(count, power, blur, penalty))


def apply_window_leakage(power: np.ndarray, shape: Shape) -> np.ndarray:
    """Convolve a field of `Periodogram` with the window's power spectrum, on a grid of `shape`."""
    tapers, axes = (np.fft.fft(_make_tukey_window(n)) for n in shape), range(len(shape))
    overlap = _multiply_outer([np.fft.ifft(squared_magnitude(taper)).real for taper in tapers])
    overlap = (overlap / overlap.flat[0]).astype(power.dtype)
    leaked = np.fft.rfftn(np.fft.irfftn(power, shape, axes) * overlap, axes=axes).real
    return np.where(leaked > _FFT_RESOLUTION * power.max(), leaked, power)


def _multiply_outer(vectors: list[Any]) -> Any:
    """Return the outer product of `vectors`, with a last axis of length 1."""
    return functools.reduce(lambda product, vector: product[..., None] * vector, vectors)[..., None]


def _make_tukey_window(length: int) -> Float[np.ndarray, " length"]:
    position = (np.arange(length) + 0.5) / length
    edge_distance = np.minimum(position, 1 - position)
    fraction = min(max(_TAPERED_FRACTION, 2 * _MIN_TAPER_LENGTH / length), 1)
    return np.sin(np.pi / 2 * np.minimum(2 * edge_distance / fraction, 1)) ** 2
