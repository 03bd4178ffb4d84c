"""The snapshot video problem."""

from collections.abc import Sequence
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pnpjax.denoisers.noise_model import NoiseModel
from pnpjax.estimation.exposure_noise import estimate_exposure_noise
from pnpjax.operators import Snapshot
from pnpjax.restoration.problem import Problem
from pnpjax.restoration.scaling import Scaling, compute_peak

_TILE_MARGIN = 16


class SnapshotProblem(Problem):
    """y = `gain` · Σ_b mask_b ⊙ x_b + noise, where `scaling` applies to `gain` · x."""

    tiled_fields = ("mask",)

    mask: Any
    gain: Any

    @classmethod
    def from_exposures(
        cls, exposures: Sequence[np.ndarray], mask: Float[np.ndarray, "h w t"], sigma: float | None
    ) -> list[Self]:
        """Return the problem of each exposure, with the noise estimated unless `sigma` is given."""
        # At this gain a pixel's mask has a norm of about 1, so noise in y is as strong in x.
        gain = compute_peak(mask) * np.sqrt(
            np.mean((mask / compute_peak(mask)) ** 2) * mask.shape[2]
        )
        mask, problems = (mask / gain).astype(np.float32), []
        for y in exposures:
            peak = compute_peak(y)
            level = peak * estimate_exposure_noise(y / peak, mask) if sigma is None else sigma
            unit = Scaling.from_image(np.asarray(_estimate_still(mask, np.float32(y / peak))))
            scaling = Scaling(*(peak * value.item() for value in unit))
            problems.append(cls(y, scaling, NoiseModel(level), mask, gain, margin=_TILE_MARGIN))
        return problems

    def build_operator(self) -> Snapshot:
        return Snapshot(self.mask)

    def normalize(self) -> Any:
        offset = self.scaling.offset * self.mask.sum(axis=2).astype(self.y.dtype)
        return Scaling(offset, self.scaling.scale).normalize(self.y).astype(np.float32)

    def denormalize(self, x: Any) -> Any:
        return (super().denormalize(x) / self.gain).astype(self.y.dtype)

    @property
    def values_per_pixel(self) -> int:
        return self.mask.shape[2]


@eqx.filter_jit
def _estimate_still(mask: Any, y: Any) -> Float[Array, "h w 1"]:
    return Snapshot(mask).initial_guess(jnp.asarray(y))[..., :1]
