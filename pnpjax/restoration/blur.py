"""The deblurring problem."""

from typing import Self

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float

from pnpjax._arrays import Shape
from pnpjax.estimation.psf import Kernel, pad_psf
from pnpjax.fidelity import DataTerm
from pnpjax.operators import Blur
from pnpjax.operators.blur import compute_grid_sides
from pnpjax.restoration.pipeline import plan_tiles
from pnpjax.restoration.problem import Problem
from pnpjax.solvers.annealed import solve_gradient_tikhonov

_TILE_MARGIN = 32


class BlurProblem(Problem):
    """y = crop(psf ⊛ x) + noise, where `boundary` is `"periodic"` or `"unknown"` as for `Blur`."""

    cg_steps = 2

    psf: Float[np.ndarray, "rows columns"]
    boundary: str = eqx.field(static=True)

    @property
    def shares_tiles(self) -> bool:
        return self.boundary == "unknown"

    def fit_to_tiles(self) -> Self:
        """The problem with a margin for its PSF. Tiles have an unknown boundary."""
        problem = self.replace(margin=_TILE_MARGIN + max(self.psf.shape))
        if len(plan_tiles(problem).windows) > 1:
            problem = problem.replace(boundary="unknown")
        shape = plan_tiles(problem).padded_shape
        return problem.replace(psf=pad_psf_to_grid(self.psf, shape, problem.boundary))

    def build_operator(self) -> Blur:
        return Blur(self.psf, self.y.shape, self.boundary, extent=self.extent)

    def build_data_term(self) -> DataTerm:
        return Problem.build_data_term(self.replace_rejected())

    def compute_start(self, data: DataTerm) -> Array:
        return solve_gradient_tikhonov(data, self.unit_sigma)

    def extract_image(self, x: Array) -> Array:
        return self.build_operator().crop(x)


def pad_psf_to_grid(psf: Kernel, shape: Shape, boundary: str) -> Kernel:
    """`psf` padded to the largest size with the same FFT grid, so that PSFs share one program."""
    if boundary == "periodic":
        return pad_psf(psf, shape)
    max_sides = np.subtract(compute_grid_sides(psf.shape, shape[:2]), shape[:2]) + 1
    return pad_psf(psf, np.minimum(max_sides, shape[:2]).tolist())
