"""Batches, loss and optimiser for STAR-Net."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from pnpjax.errors import InputError
from pnpjax.hyperspectral.band_noise import band_noise
from pnpjax.hyperspectral.repair.outliers import repair_outliers
from pnpjax.hyperspectral.repair.spikes import MIN_BANDS
from pnpjax.hyperspectral.simulation import add_noise
from pnpjax.hyperspectral.subspace import find_subspace
from pnpjax.unrolled.star_blocks import SIDE
from pnpjax.unrolled.star_net import STARNet

_BANDS = 31
_WINDOW = 64
_MAX_IMPULSE_FRACTION = 0.15
_FLOOR = 0.15  # of the error of a projection, so that flat crops do not dominate the loss


class CubeBatch(NamedTuple):
    """Whitened crops, and the basis and the outliers that were estimated around them."""

    clean: Float[np.ndarray, "n h w bands"]
    noisy: Float[np.ndarray, "n h w bands"]
    basis: Float[np.ndarray, "n bands 9"]
    sparse: Float[np.ndarray, "n h w bands"]


class NoisyCubes:
    """A batch source for `fit`: crops of noisy windows that were whitened blind, as in use.

    Neighbouring bands are averaged down to 31, so that all crops have one shape. The network sees
    only nine images in a basis, so what it learns holds for any number of bands.

    Args:
        cubes: Clean cubes in [0, 1], with at least 16 bands.
        size: The side of a crop.
        batch: The crops in a batch.
        sigma: The range of a window's noise level. Each band has its own, up to that.
        outliers: Whether to add impulses and stripes.
        windows: How many noisy windows to prepare.
        seed: Chooses them.
    """

    def __init__(
        self,
        cubes: Sequence[np.ndarray],
        *,
        size: int,
        batch: int,
        sigma: tuple[float, float],
        outliers: bool = False,
        windows: int = 200,
        seed: int = 0,
    ) -> None:
        for cube in cubes:
            if cube.ndim != 3 or cube.shape[2] < MIN_BANDS or min(cube.shape[:2]) < size:
                raise InputError(
                    f"a cube of shape {cube.shape} holds no {size}×{size} crop "
                    f"of {MIN_BANDS} bands or more"
                )
        self.size, self.batch = size, batch
        bands = min(_BANDS, *(cube.shape[2] for cube in cubes))
        cubes = [_bin_bands(cube, bands) for cube in cubes]
        rng, sides = np.random.default_rng(seed), np.sqrt([cube[..., 0].size for cube in cubes])
        self._windows = [
            _sample_noisy_window(cubes[index], max(_WINDOW, size), sigma, outliers, rng)
            for index in rng.choice(len(cubes), windows, p=sides / sides.sum())
        ]

    def __call__(self, rng: np.random.Generator) -> CubeBatch:
        crops = [self._sample_crop(rng) for _ in range(self.batch)]
        return CubeBatch(*map(np.stack, zip(*crops, strict=True)))

    def _sample_crop(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        cubes, basis = self._windows[rng.integers(len(self._windows))]
        top, left = rng.integers(np.array(cubes.shape[1:3]) - self.size + 1)
        crop = cubes[:, top : top + self.size, left : left + self.size]
        clean, noisy, sparse = np.rot90(crop, int(rng.integers(4)), (1, 2))[
            :, :: rng.choice([-1, 1])
        ]
        return clean, noisy, basis * rng.choice(np.array([-1, 1], np.float32), SIDE), sparse


def cube_loss(network: STARNet, batch: CubeBatch) -> Float[Array, ""]:
    """The mean over crops and bands of the squared error in dB: minus MPSNR, up to a constant."""
    estimate = jax.vmap(network)(batch.noisy, batch.basis, batch.sparse)
    errors = jnp.mean((estimate - batch.clean) ** 2, (1, 2))
    return 10 * jnp.mean(jnp.log10(errors + _FLOOR * jnp.sum(batch.basis**2, 2)))


def cube_optimizer(schedule: optax.ScalarOrSchedule) -> optax.GradientTransformation:
    """Adam on clipped gradients."""
    return optax.chain(optax.clip_by_global_norm(3.0), optax.adam(schedule, b2=0.99))


def _bin_bands(cube: np.ndarray, bands: int) -> np.ndarray:
    return np.stack([part.mean(2) for part in np.array_split(cube, bands, 2)], 2)


def _sample_noisy_window(
    cube: np.ndarray,
    side: int,
    sigma: tuple[float, float],
    outliers: bool,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    top, left = rng.integers(np.maximum(np.array(cube.shape[:2]) - side, 0) + 1)
    clean = cube[top : top + side, left : left + side]
    level = np.exp(rng.uniform(np.log(sigma[0]), np.log(sigma[1])))
    impulses, stripes = outliers * rng.uniform(0, [_MAX_IMPULSE_FRACTION, 0.4])
    levels = (level * rng.choice([0, 0.5]), level)
    noisy = cleaned = add_noise(clean, levels, impulses=impulses, stripes=stripes, seed=rng)
    if outliers:
        cleaned, replaced, _ = repair_outliers(noisy)
        noisy = np.where(replaced, noisy, cleaned)
    subspace = find_subspace(cleaned, band_noise(cleaned))
    clean, noisy, cleaned = map(subspace.whiten, (clean, noisy, cleaned))
    return np.stack([clean, noisy, noisy - cleaned]), subspace.basis(SIDE)
