"""How a `ConstrainedDenoiser` is trained."""

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Float

from pnpjax.denoisers.constrained import ConstrainedDenoiser
from pnpjax.denoisers.ridge_functions import estimate_squared_norm
from pnpjax.training.patches import NoisyBatch

BOUND = 0.99
_RELATIVE_RATES = {"filters": 1.0, "slopes": 5.0, "widths": 1.0}


def _normalize_filters(model: ConstrainedDenoiser) -> ConstrainedDenoiser:
    """The model with ‖W‖² = BOUND on a grid of frequencies: real spectral normalisation.

    With one input channel the norm needs no power iteration. The grid can miss the peak, which
    `with_bound` corrects after training.
    """
    peak = estimate_squared_norm(jnp.moveaxis(model.kernel[:, :, 0], -1, 0))
    return eqx.tree_at(lambda m: m.filters, model, model.filters * jnp.sqrt(BOUND / peak))


def loss(model: ConstrainedDenoiser, batch: NoisyBatch) -> Float[Array, ""]:
    """The squared error of the normalised model, over σ^1.5."""
    model = _normalize_filters(model)
    error = lax.map(lambda pair: model(*pair), (batch.noisy, batch.sigma)) - batch.clean
    return jnp.mean(jnp.mean(error**2, (1, 2, 3)) / batch.sigma**1.5)


def optimizer(schedule: optax.Schedule) -> optax.GradientTransformation:
    """Adam, with a rate for each kind of weight."""
    return optax.multi_transform(
        {
            name: optax.chain(optax.adam(schedule), optax.scale(factor))
            for name, factor in _RELATIVE_RATES.items()
        },
        lambda model: jax.tree.map_with_path(lambda path, _: path[0].name, model),
    )


def project(model: ConstrainedDenoiser) -> ConstrainedDenoiser:
    """The model with slopes of at most 1 and a non-negative potential."""
    return eqx.tree_at(lambda m: m.slopes, model, model.slopes.clip(-1, 1)).clip_potential()


def finish(model: ConstrainedDenoiser) -> ConstrainedDenoiser:
    """The model that the loss saw, with a proven bound of `BOUND`."""
    return _normalize_filters(model).clip_potential().with_bound(BOUND)
