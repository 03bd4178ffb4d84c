"""The table of defaults: one row for each kind. Levels are fractions of the image's range."""

import math
from typing import Any, NamedTuple

from pnpjax.priors import Prior
from pnpjax.solvers.annealed import AnnealedADMM, HQSDefaults


class Defaults(NamedTuple):
    """The annealing schedule of a kind, as a function of the normalized noise level s.

    The denoiser's sigma decreases from `first_sigma` to hypot(`sigma_ratio`·s, `min_sigma`), and
    lam = `weight`·max(s, `min_noise`)².
    """

    steps: int = 16
    first_sigma: float = 0.2
    min_sigma: float = 0.02
    sigma_ratio: float = 1.2
    weight: float = 0.7
    min_noise: float = 1e-4

    def build_solve(self, prior: Prior, noise: float) -> AnnealedADMM:
        """The solve with this prior, for a normalized noise level."""
        last_sigma = math.hypot(self.sigma_ratio * noise, self.min_sigma)
        lam = self.weight * max(noise, self.min_noise) ** 2
        return AnnealedADMM(prior, self.first_sigma, last_sigma, self.steps, lam)


DEFAULTS: dict[str, Any] = {
    "deblur": HQSDefaults(),
    "super-resolution": HQSDefaults(),
    # Either of those with a Gaussian denoiser
    "deblur-denoiser": HQSDefaults(8, first_weight=0.23, last_weight=0.23),
    "super-resolution-denoiser": Defaults(
        8, min_sigma=0.03, sigma_ratio=1.0, weight=0.32, min_noise=3e-3
    ),
    # Pixel and block sampling
    "inpaint": Defaults(),
    "blocks": Defaults(first_sigma=0.18, weight=0.5, min_noise=1e-3),
    # Fourier and video sampling
    "mri": Defaults(20, first_sigma=0.25, min_sigma=0.015, sigma_ratio=1.3, weight=0.78),
    "mri-coils": Defaults(12, first_sigma=0.1, min_sigma=0.015, sigma_ratio=1.3, weight=0.78),
    "snapshot": Defaults(49, 0.15, min_sigma=0.03, sigma_ratio=1.0, weight=0.5, min_noise=1e-3),
    "snapshot-video": Defaults(20, 0.2, 0.04, sigma_ratio=1.0, weight=0.25, min_noise=1e-3),
    "snapshot-bm4d": Defaults(20, 0.08, 0.02, sigma_ratio=1.0, weight=0.25, min_noise=1e-3),
    "snapshot-wnnm": Defaults(10, 0.1, 0.03, sigma_ratio=1.0, weight=0.25, min_noise=1e-3),
    # Counts
    "poisson": Defaults(12, min_sigma=0.05, weight=0.45),
}
