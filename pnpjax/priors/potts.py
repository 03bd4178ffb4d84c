"""The discrete prior: a few intensity levels, with a Potts penalty on the class labels."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from pnpjax._arrays import Scalar, Signal, as_inexact, safe_divide
from pnpjax.errors import InputError
from pnpjax.prox.term import Term

_NEIGHBOR_WEIGHTS = np.array([[1, 2, 1], [2, 0, 2], [1, 2, 1]]) / 12
_BIN_COUNT = 256


class Potts(Term):
    """g(x) = Σ wᵢⱼ [xᵢ ≠ xⱼ] for a grayscale image that takes only a few values.

    The sum is over pairs of adjacent pixels, with w = 1/6 along rows and columns and 1/12 along
    diagonals. The prox is a maximum a posteriori segmentation by iterated conditional modes (Besag,
    1986), which finds a local minimum. This is the discrete prior of Venkatakrishnan, Bouman and
    Wohlberg, "Plug-and-play priors for model based reconstruction" (2013). The gradient treats the
    labels as constants, so it is zero in `t`.

    Args:
        levels: The values that x may take, or their number. Given a number, they start at the
            optimal quantization of the histogram, and each sweep sets them to the class means.
        steps: The number of sweeps over the image.

    Example:
        >>> Potts([0.0, 1.0]).prox(jnp.array([[0.1, 0.6, 0.0, 0.9, 1.2]]), 1.0).tolist()
        [[0.0, 0.0, 0.0, 1.0, 1.0]]
    """

    levels: Float[Array, " classes"] | None
    class_count: int = eqx.field(static=True)
    steps: int = eqx.field(static=True)

    def __init__(self, levels: int | ArrayLike | list[float] = 6, *, steps: int = 10) -> None:
        values = jnp.asarray(levels) if np.ndim(levels) else None
        is_count = isinstance(levels, int | np.integer) and 1 <= levels <= _BIN_COUNT
        if not (is_count or (values is not None and values.ndim == 1 and values.size)):
            raise InputError(
                f"levels must be a count from 1 to {_BIN_COUNT} or a list of values, got {levels}"
            )
        if steps < 1:
            raise InputError(f"steps must be positive, got {steps}")
        self.levels, self.steps = None if values is None else as_inexact(values), steps
        self.class_count = np.asarray(levels).item() if values is None else len(values)

    def value(self, x: Signal) -> Float[Array, ""]:
        """The penalty on the boundaries of `x`. The number of its levels is not checked."""
        _validate_image(x)
        pairs = zip(_list_neighbors(x), _list_neighbors(jnp.ones_like(x)), strict=True)
        differences = [(neighbor != x) * is_inside for neighbor, is_inside in pairs]
        return _sum_weighted(differences).sum() / 2

    def prox(self, v: Signal, t: Scalar) -> Signal:
        _validate_image(v)
        return _segment_image(self, v, jnp.asarray(t, v.dtype))


@jax.jit
def _segment_image(prior: Potts, v: Array, t: Array) -> Array:
    rows, columns = jnp.indices(v.shape)
    colors = 2 * (rows % 2) + columns % 2  # pixels of one color are never adjacent

    def run_sweep(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        labels, levels = state
        costs = (v[..., None] - levels) ** 2 / 2

        def update_labels(color: Array, labels: Array) -> Array:
            members = jax.nn.one_hot(labels, prior.class_count, dtype=v.dtype)
            best = jnp.argmin(costs - t * _sum_weighted(_list_neighbors(members)), 2)
            return jnp.where(colors == color, best, labels)

        labels = lax.fori_loop(0, 4, update_labels, labels)
        if prior.levels is None:
            members = jax.nn.one_hot(labels, prior.class_count, dtype=v.dtype)
            sizes, sums = members.sum((0, 1)), jnp.sum(members * v[..., None], (0, 1))
            levels = jnp.where(sizes > 0, safe_divide(sums, sizes), levels)
        return labels, levels

    if prior.levels is None:
        levels = _quantize_histogram(lax.stop_gradient(v), prior.class_count)
    else:
        levels = prior.levels.astype(v.dtype)
    start = abs(v[..., None] - levels).argmin(2), levels
    labels, levels = lax.fori_loop(0, prior.steps, run_sweep, start)
    return levels[labels]


def _quantize_histogram(v: Array, count: int) -> Float[Array, " count"]:
    """Return the class means of multilevel Otsu thresholding, found by dynamic programming."""
    low, span = v.min(), jnp.ptp(v)
    values = safe_divide(v - low, span).ravel()
    bins = jnp.minimum((values * _BIN_COUNT).astype(int), _BIN_COUNT - 1)
    moments = jax.ops.segment_sum(jnp.stack([jnp.ones_like(values), values], 1), bins, _BIN_COUNT)
    cumulative = jnp.pad(moments.cumsum(0), ((1, 0), (0, 0))).T
    sizes, sums = cumulative[:, None] - cumulative[..., None]  # of the bins from row to column
    means = safe_divide(sums, sizes)
    gains = jnp.where(sizes >= 0, sums * means, -jnp.inf)

    def add_class(best: Array, _: None) -> tuple[Array, Int[Array, " edges"]]:
        totals = best[:, None] + gains
        return totals.max(0), totals.argmax(0)

    def trace_back(stop: Array, starts: Array) -> tuple[Array, Array]:
        return starts[stop], means[starts[stop], stop]

    initial = jnp.full(_BIN_COUNT + 1, -jnp.inf, v.dtype).at[0].set(0)
    starts = lax.scan(add_class, initial, length=count)[1]
    stop = jnp.asarray(_BIN_COUNT, starts.dtype)
    return low + span * lax.scan(trace_back, stop, starts, reverse=True)[1]


def _list_neighbors(x: Array) -> list[Array]:
    """Return `x` shifted to each position of a 3×3 window, with zero padding."""
    padded = jnp.pad(x, [(1, 1), (1, 1)] + [(0, 0)] * (x.ndim - 2))
    return [padded[i : i + x.shape[0], j : j + x.shape[1]] for i, j in np.ndindex(3, 3)]


def _sum_weighted(neighbors: list[Array]) -> Array:
    weights = _NEIGHBOR_WEIGHTS.ravel().tolist()
    return jnp.asarray(sum(w * neighbor for w, neighbor in zip(weights, neighbors, strict=True)))


def _validate_image(x: Signal) -> None:
    if x.ndim != 2 or jnp.iscomplexobj(x):
        raise InputError(f"Potts takes a real (H, W) image, got {x.dtype} of shape {x.shape}")
