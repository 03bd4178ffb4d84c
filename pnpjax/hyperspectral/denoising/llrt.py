"""LLRT: low-rank groups of whole patches, and sparse differences along the bands."""

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike

from pnpjax._arrays import Scalar
from pnpjax.denoisers.low_rank_groups import (
    estimate_residual_variance,
    make_noise_schedule,
    shrink_patch_groups,
)
from pnpjax.hyperspectral.denoising.noise_scale import (
    Cube,
    Estimate,
    Levels,
    build_band_differences,
    whiten_bands,
)
from pnpjax.linalg.patches import Search
from pnpjax.solvers.driver import Record, Solver, iterate, validate_steps
from pnpjax.solvers.solution import Solution

_SHARPNESS = 4  # in so wide a matrix, the singular values of noise lie just under the threshold
_DUAL_STEPS = 20
_DUAL_RATE = 0.4  # under 2 / ‖D‖², and ‖D‖² is at most 4
_SEARCH = Search(step=5, radius=30, count=128)


class LLRT(Solver):
    """The step of `llrt`."""

    white: Cube
    sigma: Levels
    side: int = eqx.field(static=True)
    search: Search = eqx.field(static=True)

    def step(self, state: Estimate, /, *, level: Scalar, lam: Scalar) -> tuple[Estimate, Record]:
        estimate = state.x / self.sigma
        removed = jnp.mean((self.white - estimate) ** 2, 2)
        grouping = estimate.mean(2), self.side, self.search
        estimate = shrink_patch_groups(estimate, removed, level, *grouping, sharpness=_SHARPNESS)
        weight = lam * estimate_residual_variance(removed).mean()
        x = _smooth_spectra(estimate, self.sigma, weight) * self.sigma
        return state.advance_to(x)


def llrt(
    cube: ArrayLike,
    sigma: ArrayLike,
    *,
    strength: Scalar = 1.0,
    lam: Scalar = 0.5,
    side: int = 6,
    search: Search = _SEARCH,
    steps: int = 5,
) -> Solution:
    """Denoise a cube by LLRT.

    Each step applies `shrink_patch_groups` to the whitened estimate, with patches that
    hold all bands, and then replaces each spectrum u by

        argmin ½‖x − u‖² + λ s² ‖D x‖₁,

    where s² is the noise variance that the step assumes, and D takes the differences of neighboring
    bands in the cube's own units. Chang, Yan and Zhong, "Hyper-Laplacian regularized
    unidirectional low-rank tensor recovery for multispectral image denoising" (2017), with the
    ℓ₁ norm of the authors' program in place of the paper's ℓₚ.

    Args:
        cube: (rows, columns, bands).
        sigma: The noise's standard deviation, for all bands or for each.
        strength: The threshold, as a fraction of the largest singular value that noise alone gives.
        lam: The weight of the differences.
        side: The side of a patch.
        search: How groups are found.

    Example:
        >>> import jax
        >>> noise = jax.random.normal(jax.random.key(0), (12, 12, 4))
        >>> bool(llrt(noise, 1.0, steps=2).x.std() < 0.3)
        True
    """
    white, sigma = whiten_bands(cube, sigma)
    fractions = make_noise_schedule(validate_steps(steps))
    params = {"level": strength * fractions, "lam": lam * fractions**2}
    return iterate(LLRT(white, sigma, side, search), Estimate(white * sigma), params, steps=steps)


def _smooth_spectra(white: Cube, sigma: Levels, weight: Scalar) -> Cube:
    """argmin ½‖x − white‖² + weight·‖D x‖₁ for the band differences D, by dual ascent."""
    rows = build_band_differences(sigma)
    before, after = jnp.diagonal(rows), jnp.diagonal(rows, 1)

    def recover_primal(dual: Array) -> Cube:
        last, first = ([(0, 0), (0, 0), ends] for ends in ((0, 1), (1, 0)))
        return white - jnp.pad(before * dual, last) - jnp.pad(after * dual, first)

    def ascend_dual(_: int, dual: Array) -> Array:
        x = recover_primal(dual)
        slopes = before * x[..., :-1] + after * x[..., 1:]
        return jnp.clip(dual + _DUAL_RATE * slopes, jnp.negative(weight), weight)

    return recover_primal(
        lax.fori_loop(0, _DUAL_STEPS, ascend_dual, jnp.zeros_like(white[..., 1:]))
    )
