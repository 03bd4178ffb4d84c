"""Noise statistics from the residual r = y − D(y) of the blind network D.

The residual lacks the part of the noise that D takes for signal. For a posterior mean under
Gaussian noise of covariance Σ, E[r rᵀ] = E[∂r/∂y] Σ, which follows from Tweedie's formula. So each
power of r is divided by the matching response of r to a random probe.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from pnpjax.denoisers.blind import estimate_scale
from pnpjax.denoisers.noise_model import NoiseModel
from pnpjax.denoisers.texture_gate import compute_confidence
from pnpjax.models.weights import load_packaged

Plane = Float[np.ndarray, "h w"]
Image = Float[np.ndarray, "h w c"]

MAX_WHITE_CORRELATION = 0.15
_PROBE_AMPLITUDE = 0.03  # of the network's scale
_MIN_RESPONSE = 0.3  # below it, the quotient measures the network's errors on texture
_RING_EDGES = 0.06, 0.12, 0.2, 0.3, 0.4, 0.5  # cycles per pixel
_MIDDLE_RINGS = slice(1, 4)
_INTENSITY_QUANTILES = 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99
_MIN_VARIANCE_RATIO = 1.8  # between bright and dark areas, for a gain to be reported
_OUTLIER_THRESHOLD = 6.0  # standard deviations
_MIN_OUTLIER_FRACTION = 1e-3


class _Probe(NamedTuple):
    """One channel's estimate, residual, probe, the residual's response, and the valid pixels."""

    signal: Plane
    residual: Plane
    probe: Plane
    response: Plane
    is_valid: Bool[np.ndarray, "h w"]


def measure_noise(sample: Image, is_valid: Bool[np.ndarray, "h w c"]) -> NoiseModel:
    """The noise model of the `is_valid` values of `sample`, with fields of shape (C,)."""
    probe = np.random.default_rng(0).choice([-1.0, 1.0], sample.shape)
    channel_count = sample.shape[2]
    groups = [slice(3)] if channel_count == 3 else [slice(c, c + 1) for c in range(channel_count)]
    results = [_probe_network(sample[..., group], probe[..., group]) for group in groups]
    residual, response = (np.dstack(parts) for parts in zip(*results, strict=True))
    arrays = sample - residual, residual, probe, response, is_valid
    channels = [_fit_channel(_Probe(*(a[..., c] for a in arrays))) for c in range(channel_count)]
    fields = {name: np.array([channel[name] for channel in channels]) for name in channels[0]}
    if channel_count > 1:
        values = (residual * is_valid).reshape(-1, channel_count)
        values = values / np.maximum(np.linalg.norm(values, axis=0), np.finfo(float).tiny)
        fields["channel_correlation"] = values.T @ values
        np.fill_diagonal(fields["channel_correlation"], 1)
    return NoiseModel(**fields)


def _probe_network(sample: Image, probe: Image) -> tuple[Image, Image]:
    """The gated residual, and the finite-difference derivative along `probe`."""
    centered = np.float32(sample - sample.mean((0, 1)))
    scale = np.float32(estimate_scale(centered))
    if not scale:
        return np.zeros_like(sample), np.zeros_like(sample)
    network, step = load_packaged("blind"), _PROBE_AMPLITUDE * scale
    inputs = centered, np.float32(centered + step * probe)
    residual, perturbed = (np.asarray(y - np.asarray(network(y, scale)), float) for y in inputs)
    confidence = np.asarray(compute_confidence(centered / scale, np.float32(residual / scale)))
    # The second factor offsets the division by the response, which is small on texture.
    return confidence * np.minimum(confidence, 1) * residual, (perturbed - residual) / step


def _fit_channel(probe: _Probe) -> dict[str, float]:
    """The fields of `NoiseModel` for one channel."""
    sigma = _compute_rms(probe.residual[probe.is_valid])
    if not sigma:
        names = "sigma gain dark_level dark_sigma correlation white_sigma outlier_fraction"
        return dict.fromkeys(names.split(), 0.0)
    is_outlier = _find_impulses(probe)
    probe = probe._replace(is_valid=probe.is_valid & ~is_outlier)
    dark_level, dark_variance, gain = _fit_variance(probe)
    variance = dark_variance + gain * np.maximum(probe.signal - dark_level, 0)
    relative = variance / variance[probe.is_valid].mean() if gain else np.ones_like(variance)
    power, correlation, middle_power = _fit_spectrum(probe, relative)
    factor = power / variance[probe.is_valid].mean() if gain else 0.0
    fraction = is_outlier.mean()
    return {
        "sigma": power**0.5,
        "gain": gain * factor,
        "dark_level": dark_level if gain else 0.0,
        "dark_sigma": (dark_variance * factor if gain else power) ** 0.5,
        "correlation": correlation,
        "white_sigma": max(middle_power if correlation else 0, power) ** 0.5,
        "outlier_fraction": fraction if fraction >= _MIN_OUTLIER_FRACTION else 0.0,
    }


def _find_impulses(probe: _Probe) -> Bool[np.ndarray, "h w"]:
    """The pixels whose residual is far above both its local and its global level."""
    from scipy import ndimage

    magnitude = abs(probe.residual)
    global_sigma = np.quantile(magnitude[probe.is_valid], 0.8) / 1.28
    # A geometric mean is robust to a few impulses in the window.
    logarithms = np.log(magnitude + 0.1 * global_sigma + np.finfo(float).tiny)
    sigma = np.maximum(np.exp(ndimage.uniform_filter(logarithms, 7)) / 0.7, global_sigma)
    return probe.is_valid & (magnitude > _OUTLIER_THRESHOLD * sigma)


def _fit_variance(probe: _Probe) -> tuple[float, float, float]:
    """`dark_level`, the variance there and `gain`, by Gamma regression on intensity bins."""
    signal, residual, divergence = (
        a[probe.is_valid] for a in (probe.signal, probe.residual, probe.probe * probe.response)
    )
    dark_level, *edges = np.quantile(signal, [0.005, *_INTENSITY_QUANTILES])
    index = np.digitize(signal, edges)
    counts = np.bincount(index)
    level, power, response = (
        np.bincount(index, values)[counts > 0] / counts[counts > 0]
        for values in (np.maximum(signal - dark_level, 0), residual**2, divergence)
    )
    variance = power / np.clip(response, _MIN_RESPONSE, 1)
    weights = np.sqrt(counts[counts > 0]) * np.clip(response, 0, 1) ** 2
    if np.count_nonzero(weights * variance) < 3:
        return dark_level, 0.0, 0.0
    design = np.stack([np.ones_like(level), level / (level.max() or 1)], 1)
    mean = np.average(variance, weights=weights)
    fitted = np.full_like(variance, mean)
    intercept = slope = 0.0
    for _ in range(8):
        scaled = weights / fitted
        intercept, slope = np.linalg.lstsq(design * scaled[:, None], variance * scaled)[0]
        intercept = max(intercept, 0.1 * variance[0], 1e-6 * mean)
        fitted = intercept + max(slope, 0) * design[:, 1]
    is_reliable = response[1:] > _MIN_RESPONSE
    reliable = fitted[1:][is_reliable]
    if len(reliable) < 2 or reliable[-1] < _MIN_VARIANCE_RATIO * fitted[0]:
        return dark_level, 0.0, 0.0
    return dark_level, intercept, slope / level.max()


def _fit_spectrum(probe: _Probe, relative_variance: Plane) -> tuple[float, float, float]:
    """The noise's variance, its correlation at lag 1 and its power at middle frequencies."""
    rows, columns = np.meshgrid(*map(np.fft.fftfreq, probe.signal.shape), indexing="ij")
    ring = np.digitize(np.hypot(rows, columns), _RING_EDGES).ravel()
    counts = np.bincount(ring)

    def average_rings(values: np.ndarray) -> np.ndarray:
        return np.bincount(ring, values.real.ravel()) / counts

    planes = probe.residual / np.sqrt(relative_variance), probe.response, probe.probe
    window = probe.is_valid / probe.is_valid.mean() ** 0.5
    residual, output, excitation = np.fft.fft2(window * np.stack(planes), norm="ortho")
    powers = average_rings(abs(residual) ** 2)
    responses = average_rings(output * excitation.conj()) / average_rings(abs(excitation) ** 2)
    spectrum = powers / np.clip(responses, _MIN_RESPONSE, 1.1)
    for k in reversed(range(len(spectrum) - 1)):
        # Where the network keeps almost everything, the next higher ring is the better guess.
        weight = np.clip(responses[k] / (2 * _MIN_RESPONSE), 0, 1) ** 2
        spectrum[k] = weight * spectrum[k] + (1 - weight) * spectrum[k + 1]
    variance = np.average(spectrum, weights=counts)
    cosine = average_rings(np.cos(2 * np.pi * rows))
    correlation = np.average(spectrum * cosine, weights=counts) / (variance or 1)
    is_white = correlation < MAX_WHITE_CORRELATION
    return variance, 0.0 if is_white else correlation, spectrum[_MIDDLE_RINGS].mean()


def _compute_rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.sum(values**2) / max(values.size, 1)))
