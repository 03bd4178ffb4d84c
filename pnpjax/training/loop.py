"""The one training loop, for any pytree of weights."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import equinox as eqx
import jax
import numpy as np
import optax
from jax.experimental import multihost_utils
from jaxtyping import PyTree

from pnpjax import parallel
from pnpjax.errors import InputError
from pnpjax.prox.nnx_modules import partition_trainable


class TrainingState[Model](NamedTuple):
    """All that a run needs in order to continue."""

    model: Model
    optimizer_state: optax.OptState
    auxiliary: PyTree
    """What the loss carries from step to step without a gradient, or None."""
    step: int
    """The number of steps done."""


class Progress(NamedTuple):
    """What `fit` reports after a step."""

    step: int
    steps: int
    loss: float
    validation: Any
    """The result of `validate` on the steps where it ran, and otherwise None."""


class StateStore(Protocol):
    """Storage for a run's latest state, such as `pnpjax.io.Checkpoint`."""

    def restore(self, fresh: TrainingState) -> TrainingState:
        """The saved state, or `fresh` if there is none."""
        ...

    def save(self, state: TrainingState) -> None: ...


def fit[Model](
    model: Model,
    loss: Callable[..., Any],
    batches: Callable[[np.random.Generator], PyTree],
    optimizer: optax.GradientTransformation,
    *,
    steps: int,
    seed: int = 0,
    auxiliary: PyTree = None,
    project: Callable[[Model], Model] | None = None,
    validate: Callable[[TrainingState[Model]], Any] | None = None,
    checkpoint: StateStore | None = None,
    every: int = 500,
    on_progress: Callable[[Progress], None] | None = None,
) -> TrainingState[Model]:
    """Minimize the mean of `loss(model, batch)` over the model's floating-point arrays.

    The batch of step k depends on `(seed, k)` alone. So a run that resumes from its checkpoint
    ends with the same bits as one that never stopped, given the same machine and libraries.
    If a mesh is set, each of its devices takes a shard of the batch's first axis.

    Args:
        model: Any pytree: a Flax NNX or Equinox module, Linen variables, a dict. NNX batch
            statistics and random state are updated by the forward pass, not by the optimizer.
        loss: `(model, batch) -> scalar`. With `auxiliary`, it is
            `(model, auxiliary, batch) -> (scalar, auxiliary)`. If it is a pytree, its arrays are
            arguments of the compiled step, so it can hold a data set.
        batches: Draws a batch with the NumPy generator that it is given. Each new shape compiles.
        optimizer: Any Optax transformation.
        steps: The step at which to stop, counting those that a checkpoint already holds.
        seed: Chooses the batches.
        auxiliary: State that takes no gradient, such as batch statistics or singular vectors.
        project: Applied to the model after each update, to keep a constraint.
        validate: Called on the state every `every` steps and at the end.
        checkpoint: Resumed from, if it holds a state, and saved to whenever `validate` is due.
        every: The interval of validation and checkpoints.
        on_progress: Called after each step.

    Raises:
        InputError: If the loss or the weights stop being finite. The checkpoint stays valid.

    >>> import jax.numpy as jnp
    >>> def sample_batch(rng):
    ...     x = rng.standard_normal(32)
    ...     return x, 3 * x
    >>> def compute_loss(slope, batch):
    ...     return jnp.mean((slope * batch[0] - batch[1]) ** 2)
    >>> state = fit(jnp.zeros(()), compute_loss, sample_batch, optax.sgd(0.2), steps=40)
    >>> round(float(state.model), 3)
    3.0
    """
    if steps < 0 or every < 1 or seed < 0:
        raise InputError(f"need steps ≥ 0, every ≥ 1 and seed ≥ 0, not {steps}, {every}, {seed}")
    state = TrainingState(model, optimizer.init(_select_weights(model)), auxiliary, 0)
    if checkpoint is not None:
        state = checkpoint.restore(state)
    if state.step > steps:
        raise InputError(f"the checkpoint is at step {state.step}, which exceeds steps={steps}")
    if jax.process_count() > 1:
        multihost_utils.assert_equal(state.step, "the processes' checkpoints differ in their step")

    loss_arrays, loss_static = eqx.partition(loss, eqx.is_array)

    def evaluate_loss(model: Model, auxiliary: PyTree, loss_arrays: PyTree, batch: PyTree) -> Any:
        trainable, frozen = partition_trainable(model)
        frozen = jax.tree.map(_stop_gradient, frozen)
        model, loss = eqx.combine(trainable, frozen), eqx.combine(loss_arrays, loss_static)
        result = (loss(model, batch), None) if auxiliary is None else loss(model, auxiliary, batch)
        # An NNX module has updated its statistics in place.
        return result[0], (result[1], eqx.filter(partition_trainable(model)[1], eqx.is_array))

    def compute_gradient(shared: PyTree, batch: PyTree) -> Any:
        model, auxiliary, loss_arrays = shared
        differentiate = eqx.filter_value_and_grad(evaluate_loss, has_aux=True)
        return differentiate(model, auxiliary, loss_arrays, batch)

    @eqx.filter_jit
    def run_step(state: TrainingState[Model], loss_arrays: PyTree, batch: PyTree) -> Any:
        model, optimizer_state, auxiliary, _ = state
        shared = model, auxiliary, loss_arrays
        (value, (auxiliary, frozen)), gradient = parallel.on_shares(compute_gradient, shared, batch)
        updates, optimizer_state = optimizer.update(
            gradient, optimizer_state, _select_weights(model)
        )
        model = eqx.combine(frozen, eqx.apply_updates(model, updates))
        return project(model) if project else model, optimizer_state, auxiliary, value

    next_batches = (
        batches(np.random.default_rng([seed, step])) for step in range(state.step, steps)
    )
    batch = next(next_batches, None)
    while state.step < steps:
        *parts, value = run_step(state._replace(step=0), loss_arrays, batch)
        batch = next(next_batches, None)  # drawn while the device is busy with the update
        state = TrainingState(parts[0], parts[1], parts[2], state.step + 1)
        is_due = state.step % every == 0 or state.step == steps
        if not np.isfinite(value) or (is_due and not _is_finite(state.model)):
            raise InputError(
                f"training diverged at step {state.step}; lower the learning rate, "
                "and check that the data are finite"
            )
        if is_due and checkpoint is not None:
            checkpoint.save(state)
        validation = validate(state) if is_due and validate else None
        if on_progress:
            on_progress(Progress(state.step, steps, float(value), validation))
    return state


def _select_weights(model: PyTree) -> PyTree:
    return eqx.filter(model, eqx.is_inexact_array)


def _stop_gradient(leaf: Any) -> Any:
    return jax.lax.stop_gradient(leaf) if eqx.is_inexact_array(leaf) else leaf


def _is_finite(model: PyTree) -> bool:
    return all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(_select_weights(model)))
