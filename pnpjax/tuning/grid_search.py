"""Parameter selection by exhaustive grid search."""

import math
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Float

from pnpjax import parallel
from pnpjax.errors import InputError
from pnpjax.tuning.mean_loss import (
    MeanLoss,
    Objectives,
    Params,
    TunableSolve,
    convert_params,
    require_finite_loss,
)
from pnpjax.tuning.objectives import Loss

Axes = list[tuple[str, Any]]


class Sweep(NamedTuple):
    """The result of `sweep`. `pj.plot.tuning` draws it.

    Attributes:
        best: The parameters with the minimum loss.
        loss: That loss.
        params: The grid values, for each name.
        losses: One axis per name, in the order given; NaN where the solve failed.
    """

    best: Params
    loss: Loss
    params: Params
    losses: Float[Array, "..."]


def sweep(
    solve: TunableSolve, data: Any, grid: Mapping[str, Any], objective: Objectives = None
) -> Sweep:
    """Evaluate every combination of values in one compiled loop, sharded if a mesh is set.

    Args:
        solve: `(data, **params) -> Solution` or array.
        data: The problem, or a list of problems over which to average.
        grid: The candidate values for each name. Each may be a number, a schedule or a pytree;
            they are stacked along the first axis.
        objective: `Truth`, `SURE` or by default `Withheld()`; or a list with one per problem.

    Example:
        >>> import pnpjax as pj
        >>> y = jnp.tri(32) + 0.2 * jax.random.normal(jax.random.key(0), (32, 32))
        >>> data = pj.LeastSquares(pj.operators.Identity(y.shape), y)
        >>> def solve(data, lam):
        ...     return pj.admm(data, pj.priors.TV(), lam=lam, rho=1.0, steps=50)
        >>> float(sweep(solve, data, {"lam": [0.001, 0.25, 64.0]}).best["lam"])
        0.25
    """
    arrays = convert_params(grid)
    axes = [(name, arrays[name]) for name in grid]  # JAX would sort a dict's keys
    for name, values in axes:
        lengths = {leaf.shape[:1] for leaf in jax.tree.leaves(values)}
        if len(lengths) != 1 or lengths & {(), (0,)}:
            raise InputError(f"grid[{name!r}] must be a non-empty list or array of values")
    best, loss, losses = _search_grid(MeanLoss(solve, data, objective), axes)
    require_finite_loss(loss, "at every point of the grid")
    return Sweep(best, loss, OrderedDict(axes), losses)


@eqx.filter_jit
def _search_grid(mean_loss: MeanLoss, axes: Axes) -> tuple[Params, Loss, Array]:
    shape = _get_grid_shape(axes)
    losses = parallel.map(Partial(_evaluate_point, mean_loss, axes), jnp.arange(math.prod(shape)))
    best = jnp.where(jnp.isfinite(losses), losses, jnp.inf).argmin()
    return _get_point(axes, best), losses[best], losses.reshape(shape)


def _evaluate_point(mean_loss: MeanLoss, axes: Axes, index: Array) -> Loss:
    return mean_loss(_get_point(axes, index))


def _get_point(axes: Axes, index: Array) -> Params:
    return {
        name: jax.tree.map(lambda leaf, position=position: leaf[position], values)
        for (name, values), position in zip(
            axes, jnp.unravel_index(index, _get_grid_shape(axes)), strict=True
        )
    }


def _get_grid_shape(axes: Axes) -> tuple[int, ...]:
    return tuple(len(jax.tree.leaves(values)[0]) for _, values in axes)
