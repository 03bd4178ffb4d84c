"""How a job's input is split into independent problems, and how their results are merged."""

from collections.abc import Sequence
from typing import Any, Self

import equinox as eqx
import numpy as np
from jaxtyping import Float

from pnpjax._arrays import get_namespace
from pnpjax._module import Module

_MAX_COLOR_RANGE_RATIO = 8  # three channels whose ranges differ by more are not RGB


class Layout(Module):
    """The trivial layout: the input is the `y` of one problem. Subclass it for any other.

    Both methods receive NumPy arrays from a job, and JAX arrays from a prepared job, so they use
    only operators, array methods and `get_namespace(array)`.
    """

    def split(self, y: Any) -> Sequence[Any]:
        """The measurements of each problem, given the job's input."""
        return [y]

    def merge(self, results: Sequence[Any], y: Any) -> Any:
        """The job's output, given the result of each problem and the job's input."""
        return results[0]


class ChannelGroups(Layout):
    """Splits an (H, W) or (H, W, C) image into (H, W, C) groups of channels.

    Attributes:
        groups: The channel indices of each problem. A channel in no group is copied from `y`.
        sources: For each channel, its own index, or that of the channel that it duplicates.
    """

    groups: tuple[tuple[int, ...], ...] = eqx.field(static=True)
    sources: tuple[int, ...] = eqx.field(static=True)

    @classmethod
    def from_image(cls, image: Float[np.ndarray, "h w *c"], *, joint: bool = True) -> Self:
        """One group of the distinct channels; if not `joint`, one for RGB or for each band."""
        image = np.atleast_3d(image)
        distinct, inverse = find_distinct_channels(image)
        sources = tuple(distinct[inverse].tolist())
        if joint:
            return cls((tuple(distinct.tolist()),), sources)
        ranges = np.ptp(np.concatenate([image.min(axis=0), image.max(axis=0)]), axis=0)
        varied = [index for index in distinct.tolist() if ranges[index]]
        is_color = len(varied) == 3 and (
            ranges[varied].max() < _MAX_COLOR_RANGE_RATIO * ranges[varied].min()
        )
        return cls((tuple(varied),) if is_color else tuple((i,) for i in varied), sources)

    def split(self, y: Any) -> Sequence[Any]:
        image = y.reshape(*y.shape[:2], -1)
        return [image.take(np.array(group), axis=2) for group in self.groups]

    def merge(self, results: Sequence[Any], y: Any) -> Any:
        image = y.reshape(*y.shape[:2], -1)
        planes = {source: image[..., source] for source in self.sources}
        for group, result in zip(self.groups, results, strict=True):
            planes |= {source: result[..., index] for index, source in enumerate(group)}
        x = get_namespace(y).stack([planes[source] for source in self.sources], axis=2)
        return x if y.ndim == 3 else x[..., 0]


def find_distinct_channels(image: Float[np.ndarray, "h w c"]) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the channels that duplicate no earlier one, and each channel's among those.

    Gray saved as RGB has one noise field, and not the three that color implies.

    >>> [part.tolist() for part in find_distinct_channels(np.array([[[7, 7, 7, 255]]]))]
    [[0, 3], [0, 0, 0, 1]]
    """
    sources = np.arange(image.shape[2])
    if image.shape[2] in (3, 4) and (image[..., 1:3] == image[..., :1]).all():
        sources[:3] = 0
    return np.unique(sources, return_inverse=True)
