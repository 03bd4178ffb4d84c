"""A blurred image's power, fitted by Whittle's likelihood as |H|² S + N, with

    ln S = θ₀ + θ₁ ln g + θ₂ √g,    N = exp(θ₃ + θ₄ g) + exp(θ₅),

where g, between 0 and 4 per axis, is the squared gain of the gradient. The noise model is selected
from white (θ₄ = 0, no floor), correlated (no floor), and correlated above a white floor.

The fit is a few milliseconds of NumPy on some hundred numbers. Compiling it would take seconds.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

Vector = Float[np.ndarray, " cells"]

_SCORING_STEPS = 14

# A weak Gaussian prior around a photograph's spectrum, for poorly determined parameters.
_PRIOR_MEAN = np.array([0, -1.3, -0.3, 0, 0, 0])
_PRIOR_PRECISION = np.array([0, 0.003, 0.003, 0, 0.003, 0])
_LOWER_BOUNDS = np.array([-60, -3, -5, -60, -2.5, -60])
_UPPER_BOUNDS = np.array([60, 0, 0, 60, 0, 60])

# For each noise model: its initial θ₄, whether it has a floor, and the gain in log-likelihood, per
# frequency, that it must achieve over white noise.
_MODELS = [(0, False, 0), (-0.5, False, 0.003), (-1, True, 0.033)]
# Fine texture resembles colored noise above a floor, so that model's noise power is capped.
_MAX_NOISE_FRACTION = 0.03


class Cells(NamedTuple):
    """Means over groups of frequencies with similar radius and gain. The power averages 1."""

    fraction: Any
    power: Any
    blur: Any
    gradient: Any


def fit_spectrum(cells: Cells, pixel_count: int) -> np.ndarray:
    """Return three rows for the best noise model: S, N, and the slope of S in every entry."""
    best_cost, best = np.inf, np.full((3, len(cells.fraction)), np.nan)
    for extra_param_count, (tilt, has_floor, penalty) in enumerate(_MODELS):
        cost, theta, (signal, colored, floor) = _fit_noise_model(cells, tilt, has_floor)
        cost += penalty + 8 * extra_param_count / pixel_count  # overfitting on a small image
        if cost < best_cost and not (has_floor and cells.fraction @ colored > _MAX_NOISE_FRACTION):
            slope = np.full_like(signal, -2 * theta[1] - theta[2] / 2)
            best_cost, best = cost, np.stack([signal, colored + floor, slope])
    return best


def _fit_noise_model(
    cells: Cells, tilt: float, has_floor: bool
) -> tuple[float, np.ndarray, list[Vector]]:
    """Fisher scoring within bounds. An initial `tilt` of zero stays zero."""
    fraction, power, blur, g = cells
    lower_bounds = _LOWER_BOUNDS * [1, 1, 1, 1, tilt < 0, 1]
    basis = np.stack([g**0, np.log(g), np.sqrt(g), g**0, g, g**0])
    component_index = [0, 0, 0, 1, 1, 2]  # of each parameter
    gains = np.stack([blur, g**0, g**0])

    def compute_components(theta: np.ndarray) -> np.ndarray:
        exponents = np.add.reduceat(theta[:, None] * basis, [0, 3, 5])
        return np.exp(exponents) * [[1], [1], [has_floor]]

    def compute_cost(theta: np.ndarray) -> float:
        model = np.sum(gains * compute_components(theta), axis=0)
        return (
            fraction @ (np.log(model) + power / model)
            + _PRIOR_PRECISION @ (theta - _PRIOR_MEAN) ** 2 / 2
        )

    # Initialize the signal level from the passband, and the noise level from the stopband.
    signal_weights, noise_weights = fraction * blur / g, fraction * g / (blur + 1e-3)
    level = np.log(signal_weights @ (power * g**1.3) / (signal_weights @ blur))
    noise = noise_weights @ np.log(power) / noise_weights.sum()
    theta: Any = np.array(
        [level, _PRIOR_MEAN[1], _PRIOR_MEAN[2], noise - 4 * tilt, tilt, noise - 1]
    )
    for _ in range(_SCORING_STEPS):
        terms = gains * compute_components(theta)
        model = terms.sum(axis=0)
        jacobian = basis * terms[component_index] / model
        descent = jacobian @ (fraction * (power / model - 1)) - _PRIOR_PRECISION * (
            theta - _PRIOR_MEAN
        )
        is_at_bound = np.where(descent > 0, theta >= _UPPER_BOUNDS, theta <= lower_bounds)
        fisher = (jacobian * fraction) @ jacobian.T + np.diag(
            _PRIOR_PRECISION + 1e-4 + 1e3 * is_at_bound
        )
        step = np.linalg.solve(fisher, descent)
        step /= max(1, np.abs(step).max() / 2)
        theta = min(
            np.clip(theta + np.outer([1, 0.3], step), lower_bounds, _UPPER_BOUNDS), key=compute_cost
        )
    return compute_cost(theta), theta, list(compute_components(theta))
