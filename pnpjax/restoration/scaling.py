"""The affine map between an image's units and the [0, 1] range that denoisers expect."""

from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Array, Float

_OUTLIER_FRACTION = 0.001
_MAX_SAMPLE_COUNT = 2**18
_MIN_SPREAD = 1e-5
_MAX_SCALE_RATIO = 4  # a channel's scale is at most this multiple of its own range


class Scaling(NamedTuple):
    """normalize(x) = (x − offset) / scale. Both are scalars or broadcast along the channels.

    The methods take NumPy or JAX arrays. A `scale` of zero marks a constant channel.

    Example:
        >>> Scaling(10.0, 4.0).normalize(np.array([12.0])).tolist()
        [0.5]
    """

    offset: Any
    scale: Any

    @classmethod
    def from_image(cls, image: Float[np.ndarray, "h w c"], *, shared: bool = False) -> Self:
        """Map the 0.1% to 99.9% quantiles of each channel to [0, 1]. NaN values are ignored.

        Channels of similar range get one scale. If `shared`, all get one offset and one scale.
        """
        channels = [_compute_range(image[..., index]) for index in range(image.shape[2])]
        low, high = np.transpose(channels)
        if shared:
            return cls(low.min(keepdims=True), high.max(keepdims=True) - low.min())
        return cls(low, np.minimum((high - low).max(), _MAX_SCALE_RATIO * (high - low)))

    @property
    def contrast(self) -> Any:
        """The largest scale, or 1 if that is zero: the divisor that normalizes a noise level."""
        largest = np.max(self.scale)
        return largest + (largest == 0) if isinstance(largest, Array) else float(largest) or 1.0

    def normalize(self, image: Any) -> Any:
        """(image − offset) / scale, in the dtype of `image`."""
        return ((image - self.offset) / (self.scale + (self.scale == 0))).astype(image.dtype)

    def denormalize(self, image: Any, dtype: Any) -> Any:
        """offset + scale · image, computed in `dtype`."""
        return (self.offset + self.scale * image.astype(dtype)).astype(dtype)


def compute_peak(array: np.ndarray) -> float:
    """The largest magnitude of a real array, or 1 if all its values are zero."""
    return float(max(array.max(), -array.min())) or 1.0


def compute_floor_factor(normalized: np.ndarray) -> float:
    """A factor ≤ 1 that makes the floors of a schedule independent of a few bright pixels.

    It is twice the spread of the central 90% of the values: 1 for a photograph, and far less for
    stars. An exactly constant background shows no noise to protect, and gives 1.
    """
    low, high = np.quantile(
        normalized.ravel()[:: 1 + normalized.size // _MAX_SAMPLE_COUNT], [0.05, 0.95]
    )
    return min(2 * float(high - low), 1.0) if high - low > _MIN_SPREAD else 1.0


def _compute_range(channel: Float[np.ndarray, "h w"]) -> tuple[float, float]:
    values = channel[~np.isnan(channel)]
    sample = values[:: 1 + len(values) // _MAX_SAMPLE_COUNT].astype(float)
    low, high = np.quantile(sample, [_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION])
    return (low, high) if high > low else (float(values.min()), float(values.max()))
