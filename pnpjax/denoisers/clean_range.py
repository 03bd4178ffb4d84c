"""The map of a noisy image to the range and noise levels that published denoisers expect."""

from typing import Any

from jaxtyping import Float

from pnpjax._arrays import get_namespace

_BLOCK_SIZE = 4
_MAX_UNIT_SIGMA = 50 / 255  # every published network for varied noise was trained up to here


def compute_clean_range(image: Float[Any, "h w c"], sigma: Any) -> tuple[Any, Any]:
    """Each channel's range without its noise: that of block means, widened for bright points."""
    xp = get_namespace(image)
    height, width, channel_count = image.shape
    size = min(_BLOCK_SIZE, height, width)
    blocks = image[: height - height % size, : width - width % size]
    rows = blocks.reshape(height // size, size, -1).mean(axis=1)
    means = rows.reshape(-1, size, channel_count).mean(axis=1)
    # Reducing one axis at a time is many times faster in NumPy than both at once.
    low = xp.minimum(means.min(axis=0), image.min(axis=0).min(axis=0) + 4 * sigma)
    high = xp.maximum(means.max(axis=0), image.max(axis=0).max(axis=0) - 4 * sigma)
    return low, high


def fit_unit_range(low: Any, high: Any, sigma: Any) -> tuple[Any, Any]:
    """The offset and scale that map each range into [0, 1], with one noise level for all."""
    xp = get_namespace(low)
    scale = sigma * xp.maximum(xp.max((high - low) / sigma), 1 / _MAX_UNIT_SIGMA)
    return (low + high - scale) / 2, scale
