"""The blend of two denoisers that minimizes Stein's unbiased risk estimate."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float

from pnpjax.denoisers.noise_model import NoiseModel

_PROBE_AMPLITUDE = 0.05  # of the noise


def estimate_sure_weight(
    y: Float[np.ndarray, "h w ..."],
    first: Callable[[Any], Any],
    second: Callable[[Any], Any],
    noise: NoiseModel,
) -> float:
    """The t in [0, 1] with the lowest expected error of (1 − t) · first(y) + t · second(y).

    With d = second − first, t = (⟨y − first(y), d(y)⟩ − E⟨n, d′(y) n⟩) / ‖d(y)‖², where n is a
    draw from `noise`, correlated along the first two axes only. Ramani, Blu and Unser, "Monte-Carlo
    SURE", IEEE TIP 2008.

    >>> y = np.random.default_rng(0).standard_normal((64, 64))
    >>> round(estimate_sure_weight(y, np.zeros_like, np.copy, NoiseModel(0.5**0.5)), 1)
    0.5
    """
    from scipy import ndimage

    probe = np.random.default_rng(1).standard_normal(y.shape)
    if correlation := float(np.mean(noise.correlation)):
        width = (-4 * np.log(np.clip(correlation, 1e-3, 0.95))) ** -0.5
        probe = ndimage.gaussian_filter(probe, width, mode="wrap", axes=(0, 1))
    x = np.asarray(first(y), float)
    probe *= np.asarray(noise.compute_sigma(x)) / probe.std()
    perturbed = (y + _PROBE_AMPLITUDE * probe).astype(y.dtype)
    change = np.asarray(second(y)) - x
    response = np.asarray(second(perturbed)) - np.asarray(first(perturbed)) - change
    gain = np.vdot(y - x, change) - np.vdot(probe, response) / _PROBE_AMPLITUDE
    return float(np.clip(gain / (np.vdot(change, change) or 1), 0, 1))
