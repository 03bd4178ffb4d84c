"""PTA: a background that is smooth in space and of low rank in the spectrum."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import Scalar, norm
from pnpjax.hyperspectral.compilation import jit_with_traced_floats
from pnpjax.hyperspectral.detection.baselines.grid import solve_smooth
from pnpjax.hyperspectral.detection.tubes import tube_norms
from pnpjax.hyperspectral.lagrangian import make_geometric_schedule
from pnpjax.linalg.tensor import Tensor, as_tensor
from pnpjax.prox import group_l1, svt
from pnpjax.solvers.driver import Record, Schedule, Solver, iterate


class PTAState(NamedTuple):
    """The background `x`, and the multipliers of the data and of the low-rank copy."""

    x: Tensor
    dual: Tensor
    copy_dual: Tensor


class PTA(Solver):
    """The ADMM step of `pta`."""

    cube: Tensor
    rank: int = eqx.field(static=True)

    def step(
        self, state: PTAState, /, *, alpha: Scalar, lam: Scalar, tau: Scalar, rho: Scalar
    ) -> tuple[PTAState, Record]:
        """Shrink the tubes and the singular values, smooth their mean, update the multipliers."""
        target = self.cube + state.dual / rho
        sparse = group_l1(target - state.x, lam / rho)
        spectra = (state.x - state.copy_dual / rho).reshape(-1, target.shape[2])
        weights = jnp.arange(min(spectra.shape)) >= self.rank
        copy = svt(spectra, alpha / rho, weights=weights, gram=True).reshape(target.shape)
        x = solve_smooth(target - sparse + copy + state.copy_dual / rho, 2, tau / rho)
        gap, split = self.cube - x - sparse, copy - x
        state = PTAState(x, state.dual + rho * gap, state.copy_dual + rho * split)
        return state, {"residual": norm(gap) + norm(split)}


@jit_with_traced_floats
def pta(
    cube: ArrayLike,
    *,
    alpha: Scalar = 1.7,
    lam: Scalar = 0.069,
    tau: Scalar = 0.1,
    rank: int = 1,
    rho: Schedule | None = None,
    steps: int = 20,
) -> Float[Array, "rows columns"]:
    """The tube norms of S, where X + S = cube minimises the sum below.

    The sum is (tau/2)‖∇X‖² + alpha ‖X‖ᵣ + lam Σ ‖S[i, j]‖, and ‖X‖ᵣ adds all but the `rank` largest
    singular values of the matrix of spectra. See Li, Li, Qu, Zhao, Tao and Du, "Prior-based tensor
    approximation for anomaly detection in hyperspectral imagery" (2022).

    Args:
        cube: Bands in [0, 1], of about 100 × 100 pixels for the defaults to suit.
        alpha: The weight of low rank.
        lam: The weight of the anomalies.
        tau: The weight of smoothness.
        rank: The number of singular values that cost nothing.
        rho: ADMM's penalty; by default 0.05, growing by a quarter at each step.
        steps: The number of iterations.

    Example:
        >>> import numpy as np
        >>> cube = np.random.default_rng(0).normal(0.5, 0.05, (12, 12, 2))
        >>> cube[4, 7] = 1
        >>> divmod(int(pta(cube, rank=0).argmax()), 12)
        (4, 7)
    """
    cube = as_tensor(cube)
    rho = make_geometric_schedule(0.05, 1.25, steps) if rho is None else rho
    params = {"alpha": alpha, "lam": lam, "tau": tau, "rho": rho}
    start = PTAState(cube, jnp.zeros_like(cube), jnp.zeros_like(cube))
    return tube_norms(cube - iterate(PTA(cube, rank), start, params, steps=steps).x)
