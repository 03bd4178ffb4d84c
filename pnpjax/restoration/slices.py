"""The layout of jobs that solve each slice of their input separately."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx

from pnpjax._arrays import get_namespace
from pnpjax.restoration.layout import Layout


class Slices(Layout):
    """One problem for an input with `ndim` axes, or one for each index of a further, last axis.

    Results are concatenated along their third axis, which an (H, W) result gains.
    """

    ndim: int = eqx.field(default=2, static=True)

    def split(self, y: Any) -> Sequence[Any]:
        return [y] if y.ndim == self.ndim else [y[..., index] for index in range(y.shape[-1])]

    def merge(self, results: Sequence[Any], y: Any) -> Any:
        return results[0] if y.ndim == self.ndim else get_namespace(y).dstack(results)
