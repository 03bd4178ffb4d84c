"""The loss of a set of parameters, averaged over one or more problems."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, PyTree

from pnpjax import parallel
from pnpjax._arrays import as_inexact, get_concrete_values
from pnpjax._callables import as_pytree
from pnpjax.errors import InputError
from pnpjax.solvers import Solution
from pnpjax.tuning.objectives import Loss, Objective, Withheld

Params = dict[str, PyTree]
TunableSolve = Callable[..., Solution | Array]
Objectives = Objective | Sequence[Objective] | None


class MeanLoss(eqx.Module):
    """`params -> mean of objective(solve(·, **params), data)` over the problems."""

    solve: TunableSolve
    groups: list[list[tuple[Objective, Any]]]  # problems of one shape compile once

    def __init__(self, solve: TunableSolve, data: Any, objective: Objectives) -> None:
        problems = data if isinstance(data, list) else [data]
        objective = Withheld() if objective is None else objective
        objectives = objective if isinstance(objective, Sequence) else [objective] * len(problems)
        if not problems or len(objectives) != len(problems):
            raise InputError(
                f"got {len(problems)} problems and {len(objectives)} objectives; expected at "
                "least one problem, and either one objective or one per problem"
            )
        if not all(callable(objective) for objective in objectives):
            raise InputError(
                "objective must be callable, such as pj.tuning.Truth(truth), Withheld() or "
                "SURE(sigma)"
            )
        groups: dict[Any, list] = {}
        for pair in zip(map(as_pytree, objectives), problems, strict=True):
            leaves, structure = jax.tree.flatten(pair)
            signature = tuple((v.shape, v.dtype) if eqx.is_array(v) else v for v in leaves)
            groups.setdefault((structure, signature), []).append(pair)
        self.solve, self.groups = as_pytree(solve), list(groups.values())

    def __call__(self, params: Params) -> Loss:
        return jnp.concatenate([self._map_group(group, params) for group in self.groups]).mean()

    def _map_group(self, group: list[tuple[Objective, Any]], params: Params) -> Array:
        arrays, static = eqx.partition(group, eqx.is_array)
        compute_loss = Partial(_compute_loss, self.solve, params, static[0])
        if len(group) == 1:
            return compute_loss(arrays[0])[None]
        return parallel.map(compute_loss, jax.tree.map(lambda *leaves: jnp.stack(leaves), *arrays))


def _compute_loss(solve: TunableSolve, params: Params, static: PyTree, arrays: PyTree) -> Loss:
    objective, data = eqx.combine(arrays, static)
    return objective(lambda data: solve(data, **params), data)


def convert_params(params: Mapping[str, Any]) -> Params:
    """Convert each number and list of numbers to a floating-point array. Modules pass through."""
    if not isinstance(params, Mapping) or not params:
        raise InputError(f'parameters must be a dict such as {{"lam": ...}}, got {params!r}')
    return jax.tree.map(
        lambda value: value if callable(value) else as_inexact(jnp.asarray(value)),
        dict(params),
        is_leaf=lambda node: callable(node) or type(node) in (list, tuple, range),
    )


def require_finite_loss(loss: Loss, context: str) -> None:
    """Raise `InputError` if `loss` is concrete and not finite."""
    if get_concrete_values(loss) is not None and not jnp.isfinite(loss):
        raise InputError(f"the solve diverged, or its loss or gradient was not finite, {context}")
