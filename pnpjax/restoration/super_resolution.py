"""The super-resolution problem."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pnpjax.fidelity import DataTerm
from pnpjax.operators import Crop, LinearOperator, blur_and_downsample, fourier
from pnpjax.restoration.problem import Problem

_MIN_BORDER = 4  # coarse pixels


class SuperResolutionProblem(Problem):
    """y = (psf ⊛ x)[::factor, ::factor] + noise, solved on a padded, periodic grid.

    With `boundary="mirror"`, for a symmetric PSF, the reflection of `y` measures the padding and
    the data step is exact. With `"unknown"` the padding is unmeasured. `"periodic"` has none.
    """

    weighted_cg_steps = None  # a truncated solve would disturb the null space

    psf: Float[np.ndarray, "rows columns"]
    factor: int = eqx.field(static=True)
    boundary: str = eqx.field(static=True)

    @property
    def border(self) -> int:
        """The padding before the first row and column, in coarse pixels."""
        if self.boundary == "periodic":
            return 0
        return max(_MIN_BORDER, math.ceil(max(self.psf.shape) / self.factor / 2) + 1)

    @property
    def values_per_pixel(self) -> int:
        return self.factor**2 * self.y.shape[2]

    def build_operator(self) -> LinearOperator:
        coarse = jax.eval_shape(self._pad_by_reflection, self.y).shape
        operator = blur_and_downsample(self.psf, self._get_fine_shape(coarse), self.factor)
        if self.boundary != "unknown":
            return operator
        return Crop(coarse, self.y.shape, (self.border, self.border)) @ operator

    def build_data_term(self) -> DataTerm:
        if self.boundary != "mirror":
            return super().build_data_term()
        arrays = {"y": self.y, "weights": self.weights, "clipping": self.clipping}
        padded = self.replace(boundary="periodic", **jax.tree.map(self._pad_by_reflection, arrays))
        return padded.build_data_term()

    def compute_start(self, data: DataTerm) -> Array:
        coarse = self._pad_by_reflection(self.replace_rejected().y)
        return jax.image.resize(coarse, self._get_fine_shape(coarse.shape), "linear")

    def extract_image(self, x: Array) -> Float[Array, "h w factor factor c"]:
        (height, width, channel_count), border, factor = self.y.shape, self.border, self.factor
        cells = x.reshape(len(x) // factor, factor, -1, factor, channel_count).swapaxes(1, 2)
        return cells[border : border + height, border : border + width]

    def compute_levels(self, data: DataTerm, x: Array) -> dict[str, Array]:
        return {"residual": jnp.sqrt(2 * data.value(x) / data.y.size)}  # pyright: ignore[reportAttributeAccessIssue]

    def denormalize(self, x: Any) -> Any:
        return super().denormalize(x.swapaxes(1, 2).reshape(self._get_fine_shape(self.y.shape)))

    def _get_fine_shape(self, coarse: tuple[int, ...]) -> tuple[int, ...]:
        return self.factor * coarse[0], self.factor * coarse[1], coarse[2]

    def _pad_by_reflection(self, y: Array) -> Array:
        if not (border := self.border):
            return y
        padding = [(border, fourier.fast_length(n + 2 * border) - n - border) for n in y.shape[:2]]
        return jnp.pad(y, [*padding, (0, 0)], "symmetric")
