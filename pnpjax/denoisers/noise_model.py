"""The noise model that the one-call jobs share."""

from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Bool, Float

from pnpjax._arrays import get_namespace
from pnpjax._module import Module

_MAX_WEIGHT = 25.0  # a variance of zero in the dark would make a few pixels hard constraints
_MIN_VARIANCE = 1e-20  # keeps the derivative of the root finite


class NoiseModel(Module):
    """Noise of variance `dark_sigma`² + `gain` · max(x − `dark_level`, 0) at the signal x.

    Each field is a scalar, or has one value for each channel, in the units of the image.
    `NoiseModel(sigma)` is white Gaussian noise. The variance model is that of Foi, Trimeche,
    Katkovnik and Egiazarian, "Practical Poissonian-Gaussian noise modeling and fitting for
    single-image raw-data", IEEE TIP 2008.

    Attributes:
        sigma: The root mean square of the noise over the image, without outliers.
        gain: The slope of the variance against the signal; for counts, the value of one.
        dark_level: The signal below which the variance is constant.
        dark_sigma: The standard deviation at `dark_level`; by default `sigma`.
        correlation: The correlation coefficient between adjacent pixels.
        white_sigma: The level of white noise that degrades a restoration equally; by default
            `sigma`.
        channel_correlation: The (C, C) correlation matrix, or `None` for independent channels.
        outlier_fraction: The fraction of pixels that hold impulses.
        clip_low: The value at which the image is clipped from below, or −∞.
        clip_high: The value at which the image is clipped from above, or ∞.

    >>> photons = NoiseModel(10.0, gain=1.0, dark_sigma=3.0)
    >>> photons.compute_sigma(np.array([0.0, 16.0])).tolist()
    [3.0, 5.0]
    """

    sigma: Any
    gain: Any = 0.0
    dark_level: Any = 0.0
    dark_sigma: Any = None
    correlation: Any = 0.0
    white_sigma: Any = None
    channel_correlation: Any = None
    outlier_fraction: Any = 0.0
    clip_low: Any = -np.inf
    clip_high: Any = np.inf

    def __post_init__(self) -> None:
        self.dark_sigma = self.sigma if self.dark_sigma is None else self.dark_sigma
        self.white_sigma = self.sigma if self.white_sigma is None else self.white_sigma

    @property
    def level(self) -> Any:
        """The root mean square of `sigma` over the channels."""
        return _compute_rms(self.sigma)

    @property
    def white_level(self) -> Any:
        """The root mean square of `white_sigma` over the channels."""
        return _compute_rms(self.white_sigma)

    def compute_sigma(self, x: Float[ArrayLike, "*shape"]) -> Float[Any, "*shape"]:
        """The standard deviation of the noise at each value of the signal `x`."""
        return self.sigma * self._compute_relative_variance(x) ** 0.5

    def compute_weights(self, x: Float[ArrayLike, "*shape"]) -> Float[Any, "*shape"]:
        """Least-squares weights at the signal `x`: `sigma`² over the variance, at most 25."""
        return 1 / self._compute_relative_variance(x).clip(min=1 / _MAX_WEIGHT)

    def find_clipped(self, y: Any) -> tuple[Bool[Any, "*shape"], Bool[Any, "*shape"]]:
        """The masks of the values of `y` at `clip_low` and at `clip_high`."""
        tolerance = 1e-3 * self.sigma  # rescaling rounds `y` and the limits differently
        return y <= self.clip_low + tolerance, y >= self.clip_high - tolerance

    def rescale(self, scale: Any, offset: Any = 0.0) -> NoiseModel:
        """The model of the noise in (y − `offset`) / `scale`, for a positive `scale`."""
        levels = ("sigma", "gain", "dark_sigma", "white_sigma")
        values = ("dark_level", "clip_low", "clip_high")
        changes = {name: getattr(self, name) / scale for name in levels}
        changes |= {name: (getattr(self, name) - offset) / scale for name in values}
        return NoiseModel(**vars(self) | changes)

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON values, with `None` for a limit at which nothing is clipped."""
        fields = {name: np.asarray(value, float) for name, value in vars(self).items()}
        return {
            name: np.where(np.isfinite(value), value.astype(object), np.array(None)).tolist()
            for name, value in fields.items()
        }

    def _compute_relative_variance(self, x: Any) -> Any:
        """The variance over `sigma`², which unlike the variance fits float32 at any scale."""
        xp = get_namespace(x, *vars(self).values())
        sigma = xp.where(self.sigma > 0, self.sigma, 1)
        signal = xp.maximum(x - self.dark_level, 0) / sigma
        variance = (self.dark_sigma / sigma) ** 2 + self.gain / sigma * signal
        return xp.where(self.sigma > 0, xp.maximum(variance, _MIN_VARIANCE), 1)


def _compute_rms(values: Any) -> Any:
    return (values**2).mean() ** 0.5 if np.ndim(values) else values
