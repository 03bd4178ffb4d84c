"""Tuning objectives: the error against ground truth, and estimates of it that need none."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Inexact

from pnpjax._arrays import Scalar, Shape, as_inexact, get_concrete_values, squared_magnitude
from pnpjax._callables import as_pytree
from pnpjax.errors import InputError
from pnpjax.fidelity import LeastSquares
from pnpjax.operators import Blur, Mask
from pnpjax.solvers import Solution

Loss = Float[Array, ""]
Solve = Callable[[Any], Solution | Array]
Objective = Callable[[Solve, Any], Loss]
"""Scores a solve on a problem. Lower is better, and a solve that failed scores NaN."""


def compute_mse(x: Inexact[Array, "*shape"], truth: Inexact[Array, "*shape"]) -> Loss:
    return squared_magnitude(x - truth).mean()


class Truth(eqx.Module):
    """The mean of |x − truth|², or any other `loss(x, truth)`.

    Under a blur with an unknown boundary, the border of `x` beyond the frame is excluded.

    Example:
        >>> float(Truth(jnp.ones(4))(lambda y: 3 * y, jnp.ones(4)))
        4.0
    """

    truth: Inexact[Array, "..."] = eqx.field(converter=as_inexact)
    loss: Callable[[Array, Array], Loss] = eqx.field(converter=as_pytree, default=compute_mse)

    def __call__(self, solve: Solve, data: Any) -> Loss:
        x, operator = _run_solve(solve, data), getattr(data, "operator", None)
        if isinstance(operator, Blur) and self.truth.shape != x.shape == operator.input_shape:
            x = operator.crop(x)
        if x.shape != self.truth.shape:
            raise InputError(
                f"solve returned shape {x.shape}, but truth has shape {self.truth.shape}; for a "
                "list of problems, pass a list with one Truth per problem"
            )
        return self.loss(x, self.truth)


class Withheld(eqx.Module):
    """The mean of |Ax − y|² over a random subset of measurements held out from the solve.

    It estimates the error of Ax plus the noise's variance, for any solver and prior, and needs no
    noise level. The solve must use only the data term that it is given, also for its start.
    Stone, "Cross-validatory choice and assessment of statistical predictions" (1974); Reeves
    (1992) for images.

    Args:
        share: The fraction of positions along the first two axes to hold out. The channels of a
            pixel are held out together.
        guard: Also hold out this many neighbors on each side of a scored pixel. Correlated noise
            is otherwise predictable from them, which rewards overfitting.
        seed: Seeds the subset.

    Example:
        >>> import pnpjax as pj
        >>> data = pj.LeastSquares(pj.operators.Identity((8, 8)), jnp.ones((8, 8)))
        >>> float(Withheld()(lambda subset: 3 * subset.initial_guess(), data))
        4.0
    """

    share: float = eqx.field(static=True, default=0.1)
    guard: int = eqx.field(static=True, default=0)
    seed: int = eqx.field(static=True, default=0)

    def __check_init__(self) -> None:
        if not 0 < self.share < 1:
            raise InputError(f"share must be in (0, 1), got {self.share}")

    def __call__(self, solve: Solve, data: LeastSquares) -> Loss:
        _require_least_squares(data, "Withheld")
        held_out, scored = self.split(data.y.shape)
        kept_mask, scored_mask = Mask(~held_out, data.y.shape), Mask(scored, data.y.shape)
        subset = LeastSquares(kept_mask @ data.operator, kept_mask(data.y), cg_steps=data.cg_steps)
        misfit = squared_magnitude(data.operator(_run_solve(solve, subset)) - data.y)
        return scored_mask(misfit).mean() / scored_mask.mask.mean()

    def split(self, shape: Shape) -> tuple[Bool[np.ndarray, "..."], Bool[np.ndarray, "..."]]:
        """Return the mask of held-out positions, and the mask of those that are scored.

        Example:
            >>> [int(mask.sum()) for mask in Withheld(guard=1).split((30, 30))]
            [90, 10]
        """
        side = 2 * self.guard + 1
        grid = tuple(length // side for length in shape[:2])
        block_count = int(np.prod(grid))
        if block_count < 2:
            raise InputError(f"y of shape {shape} is too small to split with guard={self.guard}")
        count = np.clip(round(self.share * block_count), 1, block_count - 1)
        chosen = (np.random.default_rng(self.seed).permutation(block_count) < count).reshape(grid)
        block = np.ones((side,) * len(grid), bool)
        center = np.pad(block[(slice(1),) * len(grid)], self.guard)
        padding = [(0, length % side) for length in shape[:2]]
        return np.pad(np.kron(chosen, block), padding), np.pad(np.kron(chosen, center), padding)


class SURE(eqx.Module):
    """Stein's unbiased estimate of the error of Ax, for white Gaussian noise of level `sigma`.

        mean |Ax(y) − y|² − σ² + 2σ² mean b̄ (Ax(y + εb) − Ax(y)) / ε

    Here b is one random probe, so it costs two solves. The step ε = 2σ / n^0.3 for n measurements
    is large enough to give a valid gradient for thresholding too. Ramani, Blu and Unser,
    "Monte-Carlo SURE" (2008); Deledalle et al., "Stein unbiased gradient estimator of the risk"
    (2014).

    Args:
        sigma: The noise level in the units of `y`; for complex noise, the root of its mean |·|².
        seed: Seeds the probe.

    Example:
        >>> import pnpjax as pj
        >>> data = pj.LeastSquares(pj.operators.Identity((8, 8)), jnp.zeros((8, 8)))
        >>> round(float(SURE(0.5)(lambda data: data.y, data)), 4)
        0.25
    """

    sigma: Scalar = eqx.field(converter=as_inexact)
    seed: int = eqx.field(static=True, default=0)

    def __check_init__(self) -> None:
        sigma = get_concrete_values(self.sigma)
        if sigma is not None and not (sigma.ndim == 0 and 0 < sigma < np.inf):
            raise InputError(f"sigma must be one finite, positive number, got {sigma}")

    def __call__(self, solve: Solve, data: LeastSquares) -> Loss:
        _require_least_squares(data, "SURE")
        y, signs = data.y, jnp.array([1, -1, 1j, -1j] if jnp.iscomplexobj(data.y) else [1, -1])
        probe = jax.random.choice(jax.random.key(self.seed), signs, y.shape).astype(y.dtype)
        step = (2 * self.sigma / y.size**0.3).astype(y.real.dtype)

        def predict_measurements(y: Array) -> Array:
            return data.operator(_run_solve(solve, eqx.tree_at(lambda data: data.y, data, y)))

        predicted, perturbed = jax.lax.map(predict_measurements, jnp.stack([y, y + step * probe]))
        divergence = (probe.conj() * (perturbed - predicted)).real.mean() / step
        return compute_mse(predicted, y) + self.sigma**2 * (2 * divergence - 1)


def _run_solve(solve: Solve, data: Any) -> Array:
    result = solve(data)
    return jnp.where(result.failed, jnp.nan, result.x) if isinstance(result, Solution) else result


def _require_least_squares(data: Any, name: str) -> None:
    if not isinstance(data, LeastSquares):
        raise InputError(
            f"{name} needs a pj.LeastSquares problem, got {type(data).__name__}; "
            "pass objective=pj.tuning.Truth(truth), or a function (solve, data) -> loss"
        )
