"""The denoising job after estimation. It has no data term, and takes images that stay on disk."""

import math
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, ArrayLike

from pnpjax._arrays import as_inexact
from pnpjax._module import Module
from pnpjax.errors import InputError
from pnpjax.priors import Denoiser
from pnpjax.restoration.scaling import Scaling, compute_peak
from pnpjax.tiling.tiles import Tiling, map_tiles, plan_shared_tiles
from pnpjax.tiling.windowed import Grid, Window, strips

_MAX_TILE_SIZE, _MAX_TILE_VALUES = 512, 2**20  # larger tiles exceed the cache, and are slower
_MARGIN, _BLEND = 16, 8


class PreparedDenoiser(Module):
    """A pytree callable `y -> x` that takes `jit`, `vmap` and `grad`; see `pj.prepare_denoise`.

    Attributes:
        denoiser: The denoiser of a normalized tile, or `None` if there is no noise.
        sigma: Its second argument.
        scaling: The normalization of the `channels`.
        shape: The shape of `y`.
        channels: The indices of the channels to denoise.
        sources: For each channel of `y`, the index in `channels` whose change it receives, or −1.
        spatial_dims: 2 for an image, 3 for a volume.
        shares_tiles: Whether tiles are padded to the shapes that images of other sizes use.
    """

    denoiser: Denoiser | None
    sigma: Any
    scaling: Scaling
    shape: tuple[int, ...] = eqx.field(static=True)
    channels: tuple[int, ...] = eqx.field(static=True)
    sources: tuple[int, ...] = eqx.field(static=True)
    spatial_dims: int = eqx.field(static=True)
    shares_tiles: bool = eqx.field(static=True, default=False)

    def __call__(self, y: ArrayLike) -> Array:
        y = as_inexact(y)
        if y.shape != self.shape:
            raise InputError(f"y has shape {y.shape}, but the job was prepared for {self.shape}")
        return y + self._compute_change(y)

    def apply_to_grid(self, y: Grid) -> tuple[Any, float]:
        """The result for a NumPy or `Windowed` image, and the RMS of the change."""
        result, norms = self._compute_change(y), []
        for rows in strips(y, "Finishing"):
            change = result[rows]
            norms.append(_compute_norm(change))
            result[rows] = y[rows] + change
        return result, _compute_norm(np.array(norms)) / math.sqrt(y.size)

    def normalize_tile(self, tile: Any) -> Any:
        """The denoiser's input: the normalized `channels`, with no axis for a single one."""
        values = tile.reshape(*tile.shape[: self.spatial_dims], -1)
        if self.channels != tuple(range(values.shape[-1])):
            values = values.take(np.array(self.channels, int), axis=-1)
        unit = self.scaling.normalize(values)
        unit = unit.astype(np.float32, copy=False) if isinstance(unit, np.ndarray) else unit
        return unit[..., 0] if len(self.channels) == 1 else unit

    def _compute_change(self, y: Any) -> Any:
        # Joining the changes, and not the results, leaves the other channels exactly as they are.
        depth = math.prod(self.shape[2 : self.spatial_dims]) * max(len(self.channels), 1)
        size = min(_MAX_TILE_SIZE, max(math.isqrt(_MAX_TILE_VALUES // depth), 8 * _MARGIN))
        plan_tiles = plan_shared_tiles if self.shares_tiles else Tiling
        tiling = plan_tiles(self.shape, size, _MARGIN, _BLEND)

        def read_tile(window: Window) -> Any:
            if self.denoiser is None:
                return None
            return tiling.pad_tile(self.normalize_tile(y[window]), "reflect")

        def finish_tile(window: Window, unit: Any, denoised: Any) -> Any:
            if unit is None:
                return 0 * y[window]
            change = tiling.crop_tile(denoised.reshape(unit.shape) - unit).astype(y.dtype)
            change = change.reshape(*change.shape[: self.spatial_dims], -1) * self.scaling.scale
            sources = np.array(self.sources)
            if self.sources != tuple(range(len(self.channels))):
                change = change.take(np.maximum(sources, 0), axis=-1) * (sources >= 0)
            return change.reshape(*change.shape[:2], *self.shape[2:]).astype(y.dtype)

        apply = _apply_compiled if self.shares_tiles else _apply_denoiser
        kernel = jax.tree_util.Partial(apply, self.denoiser, self.sigma)
        return map_tiles(kernel, tiling, read_tile, finish_tile, stage="Denoising")


def _apply_denoiser(denoiser: Denoiser, sigma: Any, unit: Any) -> Any:
    return denoiser(unit, sigma)


_apply_compiled = eqx.filter_jit(_apply_denoiser)  # a user's denoiser need not be traceable


def _compute_norm(values: np.ndarray) -> float:
    """The Euclidean norm of values whose squares might overflow their type."""
    peak = compute_peak(values)
    scaled = (values / peak).ravel()
    return peak * math.sqrt(np.einsum("i,i", scaled, scaled))
