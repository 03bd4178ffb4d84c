"""An inverse problem, as estimation passes it to the pipeline."""

import abc
import copy
import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pnpjax._module import Module
from pnpjax.denoisers.impulses import filter_median
from pnpjax.denoisers.noise_model import NoiseModel
from pnpjax.fidelity import DataTerm, LeastSquares
from pnpjax.operators import LinearOperator
from pnpjax.restoration.censored import CensoredLeastSquares
from pnpjax.restoration.scaling import Scaling
from pnpjax.tiling.tiles import Tiling
from pnpjax.tiling.windowed import Window


class Problem(Module):
    """Measurements with their operator, start, noise model and scaling.

    A subclass implements `build_operator`, and overrides what differs from the defaults.
    `normalize` and `denormalize` see the whole problem, as NumPy or JAX arrays. The other methods
    are compiled, and see one tile: a copy whose `y` and `unit_sigma` are normalized, and whose
    `y`, `weights`, `clipping` and `tiled_fields` are cropped along their first two axes.

    Attributes:
        y: The measurements, in the units of the input.
        scaling: The map of the image to about [0, 1].
        noise: The noise of `y`, in its units.
        weights: The relative inverse variance of each measurement. Zero rejects one.
        clipping: 1 where the unclipped measurement is at least `y`, −1 where it is at most `y`.
        margin: The context that a tile needs, in rows of `y`. `None` disables tiling.
        extent: The rows and columns of a padded tile that hold measurements.
    """

    tiled_fields: ClassVar[tuple[str, ...]] = ()
    cg_steps: ClassVar[int | None] = None
    weighted_cg_steps: ClassVar[int | None] = 12

    y: Any
    scaling: Scaling
    noise: NoiseModel
    weights: Any = eqx.field(default=None, kw_only=True)
    clipping: Any = eqx.field(default=None, kw_only=True)
    margin: int | None = eqx.field(default=24, kw_only=True, static=True)
    extent: Any = eqx.field(default=None, kw_only=True)

    @abc.abstractmethod
    def build_operator(self) -> LinearOperator:
        """The forward model whose output has the shape of `y`."""

    def build_data_term(self) -> DataTerm:
        """Least squares, with `weights` and `clipping` if either is set."""
        operator = self.build_operator()
        if self.weights is None and self.clipping is None:
            return LeastSquares(operator, self.y, cg_steps=self.cg_steps)
        weights = jnp.ones_like(self.y.real) if self.weights is None else self.weights
        return CensoredLeastSquares(
            operator, self.y, weights, self.clipping, self.weighted_cg_steps
        )

    def replace_rejected(self) -> Self:
        """The problem with the 3×3 median of an image `y` wherever its weight is zero."""
        if self.weights is None:
            return self
        return self.replace(y=jnp.where(self.weights > 0, self.y, filter_median(self.y)))

    def compute_start(self, data: DataTerm) -> Array:
        """The solver's `x0`."""
        return data.initial_guess()

    def extract_image(self, x: Array) -> Array:
        """The part of the solution to keep. With tiling, its first two axes match those of `y`."""
        return x

    def compute_levels(self, data: DataTerm, x: Array) -> dict[str, Float[Array, ""]]:
        """RMS values for the report, in normalized units. `"residual"` is checked.

        A solve that refines the noise level also returns `"sigma"`.
        """
        count = self.y.size if self.extent is None else self.extent.prod() * self.y[0, 0].size
        count = count if self.weights is None else jnp.maximum(jnp.sum(self.weights > 0), 1)
        return {"residual": jnp.sqrt(2 * data.value(x) / count)}

    def normalize(self) -> Any:
        """The measurements of the normalized image."""
        return self.scaling.normalize(self.y)

    def denormalize(self, x: Any) -> Any:
        """The result in the units of the input, given the joined tiles."""
        return self.scaling.denormalize(x, self.y.dtype)

    @property
    def is_solved(self) -> bool:
        """Whether the result of this tile is its `y`, so that the solve can be skipped."""
        return False

    @property
    def shares_tiles(self) -> bool:
        """Whether the operator uses `extent`, so that images of many sizes can share a program."""
        return False

    @property
    def values_per_pixel(self) -> int:
        """The number of unknowns for each row and column of `y`. It determines the tile size."""
        return math.prod(self.y.shape[2:])

    @property
    def model_error(self) -> float:
        """The normalized residual that a valid result may have without noise."""
        return 0.005

    @property
    def unit_sigma(self) -> Any:
        """The equivalent white noise level of the normalized problem."""
        return self.noise.white_level / self.scaling.contrast

    def replace(self, **fields: Any) -> Self:
        """A copy with these fields replaced."""
        problem = copy.copy(self)
        for name, value in fields.items():
            object.__setattr__(problem, name, value)
        return problem

    def drop_variance_weights(self) -> Self:
        """The problem with weights of only 0 and 1, whose data step converges faster."""
        if self.weights is None or self.weights.all():
            return self.replace(weights=None)
        return self.replace(weights=(self.weights > 0).astype(self.weights.dtype))

    def crop(self, window: Window) -> Self:
        """The problem restricted to these rows and columns of `y`."""
        return self._map_tiled_arrays(lambda array: array[window])

    def pad(self, tiling: Tiling) -> Self:
        """A tile with zeros up to the padded shape, and its `extent`, if `tiling` is padded."""
        if not tiling.is_padded or tiling.padded_shape == tiling.shape:
            return self
        return self._map_tiled_arrays(tiling.pad_tile).replace(extent=np.int32(tiling.tile_shape))

    def _map_tiled_arrays(self, function: Callable[[Any], Any]) -> Self:
        names = ("y", "weights", "clipping", *self.tiled_fields)
        arrays = {name: array for name in names if (array := getattr(self, name)) is not None}
        return self.replace(**{name: function(array) for name, array in arrays.items()})
