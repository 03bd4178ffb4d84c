"""NGMeet: non-local low rank, inside a spectral subspace that grows."""

import math

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from pnpjax._arrays import Scalar, matmul
from pnpjax.denoisers.low_rank_groups import FEEDBACK, make_noise_schedule, shrink_patch_groups
from pnpjax.errors import InputError
from pnpjax.hyperspectral.denoising.noise_scale import Cube, Estimate, Levels, whiten_bands
from pnpjax.linalg.patches import Search
from pnpjax.linalg.tucker import leading_vectors
from pnpjax.solvers.driver import Record, Solver, iterate, validate_steps
from pnpjax.solvers.solution import Solution

_GROWTH = 2
_INITIAL_NOISE_FRACTION = 0.7
_CHANNEL_MULTIPLE = 8  # nearby ranks share one compiled program
_SEARCH = Search(step=5, radius=30, count=128)


class NGMeet(Solver):
    """The step of `ngmeet`, for a subspace of at most `channels` dimensions."""

    white: Cube
    sigma: Levels
    channels: int = eqx.field(static=True)
    side: int = eqx.field(static=True)
    search: Search = eqx.field(static=True)

    def step(self, state: Estimate, /, *, rank: Array, level: Scalar) -> tuple[Estimate, Record]:
        estimate = (1 - FEEDBACK) * state.x / self.sigma + FEEDBACK * self.white
        basis = leading_vectors(estimate, 2, self.channels) * (jnp.arange(self.channels) < rank)
        images = matmul(estimate, basis)
        removed = jnp.sum((matmul(self.white, basis) - images) ** 2, 2) / rank
        grouping = images[..., 0], self.side, self.search
        images = shrink_patch_groups(images, removed, level, *grouping, channels=rank)
        x = matmul(images, basis.T) * self.sigma
        return state.advance_to(x)


def ngmeet(
    cube: ArrayLike,
    sigma: ArrayLike,
    *,
    rank: int = 6,
    strength: Scalar = 1.05,
    side: int = 5,
    search: Search = _SEARCH,
    steps: int = 5,
) -> Solution:
    """Denoise a cube by NGMeet.

    Each step takes the leading spectral singular vectors E of the whitened estimate X, applies
    `shrink_patch_groups` to the images X E, and maps them back. The next step starts from
    0.9 X + 0.1 Y, with two more vectors. He, Yao, Li, Yokoya, Zhao, Zhang and Zhang, "Non-local
    meets global: an iterative paradigm for hyperspectral image restoration" (2022).

    Args:
        cube: Y, (rows, columns, bands).
        sigma: The noise's standard deviation, for all bands or for each.
        rank: The number of vectors in the first step.
        strength: The threshold, as a fraction of the largest singular value that noise alone gives.
        side: The side of a patch.
        search: How groups are found.

    Example:
        >>> import jax
        >>> noise = jax.random.normal(jax.random.key(0), (12, 12, 4))
        >>> bool(ngmeet(noise, 1.0, steps=2).x.std() < 0.3)
        True
    """
    white, sigma = whiten_bands(cube, sigma)
    if rank < 1:
        raise InputError(f"rank must be at least 1, not {rank}")
    bands, steps = len(sigma), validate_steps(steps)
    ranks = [min(rank + _GROWTH * k, bands) for k in range(steps)]
    channels = min(ranks[-1] + -ranks[-1] % _CHANNEL_MULTIPLE, bands)
    # Vectors fitted to the data capture excess noise (Marchenko-Pastur).
    excess = 1 + (bands / math.prod(white.shape[:2])) ** 0.5
    params = {
        "rank": ranks,
        "level": strength * excess * make_noise_schedule(steps, _INITIAL_NOISE_FRACTION),
    }
    solver = NGMeet(white, sigma, channels, side, search)
    return iterate(solver, Estimate(white * sigma), params, steps=steps)
