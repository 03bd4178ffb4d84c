"""A weight for the Laplacian smoother that is robust to correlated noise and compression.

The classical rules assume white noise. Noise that is weaker at the highest frequencies, as after
resampling, demosaicing or JPEG, makes them choose too small a weight. Here the weight minimizes
the expected error under a spectral model with colored noise.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jaxtyping import Float

from pnpjax._arrays import as_inexact, get_concrete_values
from pnpjax.deconvolution.filters import ImageLike, PsfLike, make_blur
from pnpjax.deconvolution.power import Spectrum, apply_window_leakage, compute_periodogram
from pnpjax.deconvolution.rules import LAM_BOUNDS, gcv
from pnpjax.deconvolution.spectral_fit import Cells, fit_spectrum

_RING_COUNT, _GAIN_LEVELS = 24, 31
_LAM_GRID = np.geomspace(*LAM_BOUNDS, 161)


class Estimate(NamedTuple):
    """Parameters estimated from the spectrum of a blurred image.

    Attributes:
        lam: The weight for the Laplacian smoother.
        sigma: The standard deviation of the noise, in the units of the image.
        correlation: The correlation of the noise between adjacent pixels; 0 if it is white.
        slope: The sharp image's power falls as frequency to this power: about 2 to 3 for a
            photograph, and near 0 for point sources.
        white_sigma: The level of white noise that gives the same restoration error as this
            noise. It is `sigma` if the noise is white.
        error: The root mean square expected error of the Tikhonov solution at `lam`.
    """

    lam: Float[Any, ""]
    sigma: Float[Any, ""]
    correlation: Float[Any, ""]
    slope: Float[Any, ""]
    white_sigma: Float[Any, ""]
    error: Float[Any, ""]


def estimate(y: ImageLike, psf: PsfLike, *, spatial_dims: int = 2) -> Estimate:
    """The noise in `y`, and a safe `lam` for the Laplacian smoother, with no ground truth.

    `lam` minimizes the expected error under a model fitted to the windowed spectrum, but is never
    below the choice of GCV. The function takes `jit` and `vmap`; to `grad` it is a constant.

    Example:
        >>> import jax.numpy as jnp, pnpjax as pj
        >>> x, psf = jnp.zeros((64, 64)).at[16:48, 16:48].set(1), jnp.ones((5, 5)) / 25
        >>> noise = 0.05 * jax.random.normal(jax.random.key(0), x.shape)
        >>> round(float(estimate(pj.operators.Blur(psf, x.shape)(x) + noise, psf).sigma), 2)
        0.05
    """
    y = lax.stop_gradient(as_inexact(y))
    psf = lax.stop_gradient(make_blur(y, psf, spatial_dims).psf)
    compute = functools.partial(estimate_from_sample, spatial_dims=spatial_dims)
    if get_concrete_values(y) is None or get_concrete_values(psf) is None:
        scalars = Estimate(*[jax.ShapeDtypeStruct((), y.dtype)] * len(Estimate._fields))
        return jax.pure_callback(compute, scalars, y, psf, vmap_method="sequential")
    return jax.device_put(compute(y, psf))


def estimate_from_sample(y: ImageLike, psf: PsfLike, spatial_dims: int = 2) -> Estimate:
    """`estimate` for validated floating-point arrays, in NumPy, so that nothing is compiled."""
    y, psf = np.asarray(y), np.asarray(psf)
    peak = np.abs(y).max()
    if not np.isfinite(peak):
        return Estimate(*np.full(len(Estimate._fields), np.nan, y.dtype))
    cells, variance = _bin_frequencies(y / (peak or 1), psf, spatial_dims)
    signal, noise, slope = fit_spectrum(cells, math.prod(y.shape[:spatial_dims]))

    fraction = cells.fraction
    binned = Spectrum(cells.blur / cells.gradient**2, fraction * cells.power, fraction)
    rejected, passed, gcv_scores = (
        np.array([rule(binned, lam) for lam in _LAM_GRID])
        for rule in (Spectrum.rejected, Spectrum.passed, gcv)
    )
    errors = (rejected**2 * signal + passed**2 * noise / cells.blur) @ fraction
    index = max(errors.argmin(), gcv_scores.argmin())
    cosine = 1 - cells.gradient / (2 * spatial_dims)  # of the frequency, averaged over the axes
    gains = fraction * passed[index] ** 2 / cells.blur
    powers = [fraction @ noise, np.average(noise, weights=gains), errors[index]]
    sigma, white_sigma, error = peak * np.sqrt(variance * np.array(powers))
    correlation = max(fraction * noise @ cosine / powers[0], 0) if variance else 0
    fields = _LAM_GRID[index], sigma, correlation, slope[0], white_sigma, error
    return Estimate(*np.array(fields, y.dtype))


def _bin_frequencies(y: np.ndarray, psf: np.ndarray, spatial_dims: int) -> tuple[Cells, float]:
    """Return the occupied cells of `y`, and its variance."""
    periodogram = compute_periodogram(y, psf, "gradient", True, spatial_dims)
    # Power that the window leaks into the zeros of a large blur would otherwise be fitted as noise.
    leaked = apply_window_leakage(periodogram.blur, y.shape[:spatial_dims])
    count, power, blur, gradient = map(np.ravel, periodogram._replace(blur=leaked + 1e-14))
    count = np.where(gradient > 0, count, 0)
    ring = (np.sqrt(np.sqrt(gradient / (4 * spatial_dims))) * (_RING_COUNT - 0.01)).astype(int)
    index = ring * _GAIN_LEVELS + np.clip(-3 * np.log10(blur), 0, _GAIN_LEVELS - 1).astype(int)
    sums = np.array([np.bincount(index, count * values) for values in (1, power, blur, gradient)])
    total, *sums = sums[:, sums[0] > 0] if count.any() else np.array([[1.0], [0], [1], [1]])
    fraction, (power, blur, gradient) = total / total.sum(), np.divide(sums, total)
    variance = float(fraction @ power)
    return Cells(fraction, power / (variance or 1) + 1e-12, blur, gradient), variance
