"""Parameter schedules for `admm` and `hqs`."""

from typing import TypedDict

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pnpjax._arrays import Scalar


class AnnealingSchedule(TypedDict):
    """The `lam`, `rho` and `steps` arguments of a solver. Pass it with `**`."""

    lam: Float[Array, " steps"]
    rho: Float[Array, " steps"]
    steps: int


def make_annealing_schedule(
    first_sigma: Scalar, last_sigma: Scalar, steps: int, lam: Scalar, last_lam: Scalar | None = None
) -> AnnealingSchedule:
    """Solver arguments under which the denoiser's sigma = √(lam/rho) decreases geometrically.

    Zhang et al., "Plug-and-play image restoration with deep denoiser prior" (2021).

    Args:
        first_sigma: The first step's sigma. It is raised to `last_sigma` if it is lower.
        last_sigma: The last step's sigma.
        steps: The number of steps.
        lam: The prior's weight, typically 0.2 to 0.8 times the noise variance.
        last_lam: If given, the weight changes geometrically from `lam` to this value.

    Example:
        >>> import pnpjax as pj
        >>> schedule = make_annealing_schedule(4.0, 1.0, steps=3, lam=16.0)
        >>> schedule["rho"].round(3).tolist()
        [1.0, 4.0, 16.0]
        >>> data = pj.LeastSquares(pj.operators.Identity((2,)), jnp.ones(2))
        >>> int(pj.hqs(data, pj.priors.L1(), **schedule).steps)
        3
    """
    progress = jnp.asarray(np.linspace(0, 1, steps))
    sigmas = jnp.maximum(first_sigma, last_sigma) ** (1 - progress) * last_sigma**progress
    lams = lam * (1.0 if last_lam is None else last_lam / lam) ** progress
    return {"lam": jnp.asarray(lams), "rho": jnp.divide(lams, sigmas**2), "steps": steps}
