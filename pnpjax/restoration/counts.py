"""The problem of photon counts, with or without a blur."""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pnpjax._arrays import as_inexact
from pnpjax.denoisers.counts import CountsDenoiser
from pnpjax.denoisers.noise_model import NoiseModel
from pnpjax.fidelity import DataTerm, Poisson
from pnpjax.operators import Blur, LinearOperator, Mask
from pnpjax.priors import Prior
from pnpjax.restoration.defaults import DEFAULTS
from pnpjax.restoration.problem import Problem
from pnpjax.restoration.scaling import Scaling
from pnpjax.solvers.annealed import AnnealedADMM

_EM_STEPS = 20
_LAST_SIGMA_BOUNDS = 0.6, 2.0  # multiples of the noise at the mean count
_MARGIN = 16
_PEAK_WINDOW_COUNT = 200  # the counts over which the peak is averaged


class CountsProblem(Problem):
    """y = gain · Poisson(psf ⊛ x / gain). The start is a weighted sum of denoised counts.

    Attributes:
        peak_count: The count that the scaling maps to 1.
        psf: The blur, or `None`.
        denoisers: Pairs of a weight and a `CountsDenoiser`.
    """

    peak_count: Any
    psf: Any
    denoisers: tuple[tuple[Any, CountsDenoiser], ...]

    @classmethod
    def from_image(
        cls,
        y: Float[np.ndarray, "h w c"],
        gain: float,
        psf: np.ndarray | None,
        denoisers: list[tuple[float, CountsDenoiser]],
    ) -> Self:
        """The problem for an image in which one count has the value `gain`."""
        from scipy import ndimage

        mean_count = float(y.mean(dtype=float)) / gain
        size = int(np.clip((_PEAK_WINDOW_COUNT / mean_count) ** 0.5, 1, 15))
        peak = float(ndimage.uniform_filter(y, size, axes=(0, 1)).max())
        noise = NoiseModel(gain * mean_count**0.5, gain=gain, dark_sigma=0.0)
        margin = _MARGIN + (0 if psf is None else max(psf.shape[:2]))
        margin += 4 * max(denoiser.bin_sizes[-1] for _, denoiser in denoisers)
        weighted = tuple((as_inexact(weight), denoiser) for weight, denoiser in denoisers)
        psf = None if psf is None else np.float32(psf)
        scaling = Scaling(0.0, peak)
        return cls(y, scaling, noise, np.float32(peak / gain), psf, weighted, margin=margin)

    def build_solve(self, prior: Prior) -> Any:
        """Annealed ADMM on the Poisson likelihood; without a blur, the start is the result."""
        if self.psf is None:
            return _return_start
        defaults, noise = DEFAULTS["poisson"], self.unit_sigma
        last_sigma = np.clip(defaults.min_sigma, *(bound * noise for bound in _LAST_SIGMA_BOUNDS))
        return AnnealedADMM(
            prior, defaults.first_sigma, last_sigma, defaults.steps, defaults.weight
        )

    def build_operator(self) -> LinearOperator:
        if self.psf is None:
            return Mask(jnp.full_like(self.y, self.peak_count))
        return Blur(self.peak_count * self.psf, self.y.shape, "unknown")

    def build_data_term(self) -> DataTerm:
        counts = self.peak_count * self.y
        return Poisson(self.build_operator(), counts, em_steps=_EM_STEPS).prepare()

    def compute_start(self, data: Any) -> Array:
        x = sum(weight * denoiser(data.y) for weight, denoiser in self.denoisers) / self.peak_count
        blur: Any = self.build_operator()
        return x if self.psf is None else blur.frame.initial_guess(x)

    def extract_image(self, x: Array) -> Array:
        blur: Any = self.build_operator()
        return x if self.psf is None else blur.crop(x)

    def compute_levels(self, data: Any, x: Array) -> dict[str, Float[Array, ""]]:
        return {"residual": jnp.sqrt(jnp.mean((data.operator(x) / self.peak_count - self.y) ** 2))}


def _return_start(_: DataTerm, start: Array) -> Array:
    return start
