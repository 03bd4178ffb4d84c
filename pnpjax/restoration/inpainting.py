"""The inpainting problem, and its biharmonic start."""

import functools
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from pnpjax._arrays import get_concrete_values, get_namespace, safe_divide, safe_sqrt
from pnpjax.denoisers.impulses import filter_median
from pnpjax.denoisers.noise_model import NoiseModel
from pnpjax.estimation.outliers import fill_gaps
from pnpjax.fidelity import DataTerm
from pnpjax.linalg.cg import cg
from pnpjax.operators import Mask
from pnpjax.operators.differences import compute_differences, compute_divergence
from pnpjax.restoration.defects import find_defects
from pnpjax.restoration.problem import Problem
from pnpjax.restoration.scaling import Scaling

Image = Float[Array, "h w c"]

_CG_STEPS = 40


class InpaintingProblem(Problem):
    """y = known ⊙ (x + noise). A tile's `y` holds the biharmonic interpolation in its gaps.

    Attributes:
        known: True where a value was measured. Other values of `y` are ignored, and may be NaN.
        level_count: The number of grids of the interpolation.
        is_exact: Whether the measured values are returned unchanged.
    """

    tiled_fields = ("known",)

    known: Any
    level_count: int = eqx.field(static=True)
    is_exact: bool = eqx.field(static=True)

    @classmethod
    def from_mask(
        cls, y: np.ndarray, scaling: Scaling, noise: NoiseModel, known: np.ndarray
    ) -> Self:
        """The problem for an (H, W, C) image. Without noise its measured values are exact."""
        return cls(y, scaling, noise, known, _count_levels(known), not noise.level)

    def add_defects(self) -> Self:
        """The problem with its outliers as gaps, and with the weights and clipping of its noise."""
        measured = np.where(self.known, self.y, np.nan)
        # Filling from medians, where they exist, keeps an impulse beside a gap from spreading.
        median = filter_median(measured)
        source = median if np.isnan(median).mean((0, 1)).max() < 0.5 else measured
        filled = np.where(self.known, self.y, fill_gaps(source))
        repaired, weights, clipping = find_defects(filled, self.noise)
        known = self.known if weights is None else self.known & (weights > 0)
        scaling = Scaling.from_image(np.where(known, repaired, np.nan))
        problem = self.from_mask(self.y, scaling, self.noise, known)
        return problem if problem.is_exact else problem.replace(weights=weights, clipping=clipping)

    def build_operator(self) -> Mask:
        return Mask(self.known)

    def build_data_term(self) -> DataTerm:
        return Problem.build_data_term(self.replace(y=self.known * self.y))

    def compute_start(self, data: DataTerm) -> Array:
        return self.y

    def compute_levels(self, data: DataTerm, x: Array) -> dict[str, Array]:
        return {"residual": safe_sqrt(safe_divide(2 * data.value(x), self.known.sum()))}

    def normalize(self) -> Any:
        # The interpolation precedes tiling, because a gap may be larger than a tile.
        xp = get_namespace(self.y)
        y = self.scaling.normalize(xp.where(self.known, self.y, 0))
        return xp.asarray(interpolate_gaps(y, self.known, self.level_count))

    def denormalize(self, x: Any) -> Any:
        x = super().denormalize(x)
        return get_namespace(self.y).where(self.known, self.y, x) if self.is_exact else x

    @property
    def is_solved(self) -> bool:
        known = get_concrete_values(self.known)
        return self.is_exact and known is not None and bool(known.all())


@functools.partial(jax.jit, static_argnames="level_count")
def interpolate_gaps(image: Image, known: Bool[Array, "h w c"], level_count: int) -> Image:
    """`image` with the unknown values that minimize ‖Δx‖², solved from coarse grids to fine ones.

    >>> line = jnp.array([0.0, 1, 9, 3, 4]).reshape(1, 5, 1)
    >>> interpolate_gaps(line, line < 9, 1).round().ravel().tolist()
    [0.0, 1.0, 2.0, 3.0, 4.0]
    """
    if not level_count:
        return image
    counts = _sum_cells(known.astype(image.dtype))
    means = safe_divide(_sum_cells(jnp.where(known, image, 0)), counts)
    coarse = interpolate_gaps(means, counts > 0, level_count - 1)
    fine = jax.image.resize(coarse, (*np.multiply(2, coarse.shape[:2]), image.shape[2]), "linear")
    x = jnp.where(known, image, fine[: image.shape[0], : image.shape[1]])

    def apply_biharmonic(values: Image) -> Image:
        return ~known * _apply_laplacian(_apply_laplacian(values))

    return x - cg(apply_biharmonic, apply_biharmonic(x), steps=_CG_STEPS)


def _count_levels(known: Bool[np.ndarray, "h w c"]) -> int:
    """The number of halvings after which every cell holds a known value."""
    return 0 if known.all() else 1 + _count_levels(_sum_cells(known) > 0)


def _sum_cells(image: Any) -> Any:
    padding = [(0, side % 2) for side in image.shape[:2]]
    even = get_namespace(image).pad(image, [*padding, (0, 0)], "edge")
    return even[::2, ::2] + even[::2, 1::2] + even[1::2, ::2] + even[1::2, 1::2]


def _apply_laplacian(x: Image) -> Image:
    return compute_divergence(compute_differences(x, 2))
