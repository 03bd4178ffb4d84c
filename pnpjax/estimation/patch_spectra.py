"""The likelihood of a blur kernel, given the power spectra of an image's patches."""

import itertools
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pnpjax._arrays import matmul, squared_magnitude
from pnpjax.operators import fourier

_MIN_CYCLES = 1.5  # per patch; lower frequencies depend on the subtracted mean
_NOISE_FREQUENCY, _MIN_VARIANCE = 0.35, 1e-8
# The sharp patch's power is level · (f / 0.1)^(−2 · slope), concentrated along one direction.
_SLOPES, _ANISOTROPIES, _DIRECTION_COUNT = (1.1, 1.6), (4, 15), 12
_LEVELS = np.geomspace(1e-5, 1, 21, dtype=np.float32)
_INDEPENDENT_FRACTION = 0.5  # of the frequencies, which the window correlates


class PatchSpectra(eqx.Module):
    """The periodograms of overlapping patches, and a mixture model of their sharp spectra.

    An edge has a known spectrum, so it shows the blur, whereas the spectrum of a whole image also
    depends on its content. The model spectra lie on a grid of twice the patch side, on which the
    window's leakage is exact.
    """

    powers: Float[Array, "patches frequencies"]
    is_used: Float[Array, " frequencies"]  # 0 or 1
    components: Float[Array, "components rows columns"]
    window_autocorrelation: Float[Array, "rows rows"]
    noise_variance: Float[Array, ""]

    @classmethod
    def from_image(cls, image: Float[np.ndarray, "h w"], side: int) -> Self:
        """The spectra of patches with this even `side`, for an image whose range is 1."""
        profile = np.sin(np.pi * np.arange(1, side + 1) / (side + 1))
        window = np.outer(profile, profile) / np.sum(profile**2)
        patches = np.lib.stride_tricks.sliding_window_view(image, window.shape)
        patches = patches[:: side // 2, :: side // 2].reshape(-1, side, side)
        patches = patches - np.sum(patches * window, (1, 2), keepdims=True) / window.sum()
        powers = np.abs(np.fft.rfft2(window * patches)).reshape(len(patches), -1) ** 2
        radii = np.abs(_make_frequency_grid(side)).ravel()
        noise_powers = powers[:, radii > _NOISE_FREQUENCY].mean(1)
        # Clipped patches have no noise, and would outweigh all others.
        is_varied = noise_powers > 1e-3 * np.median(noise_powers)
        variance = np.quantile(noise_powers[is_varied], 0.25) if is_varied.any() else 0
        autocorrelation = np.fft.irfft2(np.abs(np.fft.rfft2(window, (2 * side,) * 2)) ** 2)
        is_used, components = radii > _MIN_CYCLES / side, _build_components(2 * side)
        arrays = powers[is_varied], is_used, components, autocorrelation, variance + _MIN_VARIANCE
        return cls(*(jnp.asarray(np.float32(array)) for array in arrays))

    def compute_loss(self, kernel: Float[Array, "kh kw"], noise_gain: Float[Array, ""]) -> Array:
        """Whittle's negative log-likelihood per patch; `noise_gain` scales the noise variance."""
        shape = self.window_autocorrelation.shape
        blur = squared_magnitude(fourier.transfer_function(kernel / kernel.sum(), shape))
        covariances = jnp.fft.irfft2(self.components * blur) * self.window_autocorrelation
        signal = jnp.fft.rfft2(covariances).real[:, ::2, ::2].reshape(len(covariances), 1, -1)
        variances = jnp.maximum(signal, 0) * _LEVELS[:, None] + noise_gain * self.noise_variance
        variances = variances.reshape(-1, self.is_used.size)
        costs = matmul(self.powers, (self.is_used / variances).T)
        costs += jnp.sum(self.is_used * jnp.log(variances / self.noise_variance), 1)
        return -jax.nn.logsumexp(-_INDEPENDENT_FRACTION * costs, 1).mean()


def _make_frequency_grid(side: int) -> np.ndarray:
    """The frequencies of the half spectrum, as row + i · column."""
    return np.add.outer(np.fft.fftfreq(side), 1j * np.fft.rfftfreq(side))


def _build_components(side: int) -> Float[np.ndarray, "components rows columns"]:
    frequencies = _make_frequency_grid(side)
    angles = np.arange(_DIRECTION_COUNT) * np.pi / _DIRECTION_COUNT
    angular = [np.ones(frequencies.shape)] + [
        ratio / (1 + (ratio**2 - 1) * np.sin(np.angle(frequencies) - angle) ** 2)
        for ratio, angle in itertools.product(_ANISOTROPIES, angles)
    ]
    radii = np.where(frequencies == 0, np.inf, np.abs(frequencies) / 0.1)
    return np.concatenate([np.array(angular) * radii ** (-2 * slope) for slope in _SLOPES])
