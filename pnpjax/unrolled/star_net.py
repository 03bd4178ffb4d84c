"""STAR-Net and STAR-Net-S: a few sweeps of STAR's ADMM, each with parameters of its own."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from pnpjax._arrays import as_inexact, cast_to_precision_of, matmul
from pnpjax._module import Module
from pnpjax.errors import InputError
from pnpjax.linalg.spectral import Values
from pnpjax.solvers.driver import iterate
from pnpjax.unrolled.star import STAR, Cube, Weights, init_outliers
from pnpjax.unrolled.star_blocks import (
    SIDE,
    Blocks,
    Dictionary,
    multiply_channels,
    multiply_pixels,
    to_block_order,
)

_HIDDEN_WIDTH = 24
_THRESHOLD_CUTOFF = 30.0  # in noise levels: above it thresholds decay to zero, for any weights
_MAX_STEPS = 64
# Adam's steps have one size for all parameters, so these act as per-group learning rates.
_SCALAR_GAIN, _MATRIX_GAIN, _ANGLE_GAIN = 2.0, 0.15, 0.1


class LearnedWeights(Weights):
    """Weights between 0 and 1 that fall where there is signal, as in reweighted ℓ1 methods."""

    arrays: dict[str, Array]

    def weigh_codes(self, target: Blocks, pilot: Blocks) -> Array:
        """Use the magnitudes of the same atom in all channels, and of the block's other atoms."""
        p = self.arrays
        target_energy, pilot_energy = jnp.log(1 + target**2), jnp.log(1 + 4 * pilot**2)
        summary = multiply_pixels(target_energy, p["read_target"]) + multiply_pixels(
            pilot_energy, p["read_pilot"]
        )
        summary = multiply_channels(p["mix"], _MATRIX_GAIN * summary) + p["hidden_bias"][:, None]
        logits = multiply_channels(p["target"], target_energy) + multiply_channels(
            p["pilot"], pilot_energy
        )
        logits += multiply_pixels(jax.nn.relu(summary), _MATRIX_GAIN * p["write"])
        bias = p["channel_bias"][:, None, None] + p["atom_bias"]
        return jax.nn.sigmoid(bias - logits) / (1 + (target / _THRESHOLD_CUTOFF) ** 2)

    def weigh_singular_values(self, values: Values) -> Array:
        return 1 / (1 + (values / _to_positive(self.arrays["knee"])) ** 2)

    def weigh_outliers(self, residual: Cube, sparse: Cube) -> Array:
        knees = _to_positive(self.arrays["outlier_knees"])
        return 1 / (1 + (residual / knees[0]) ** 2 + (sparse / knees[1]) ** 2)

    def weigh_pixels(self) -> Array:
        taper = jnp.exp(self.arrays["taper"])
        return to_block_order(jnp.outer(taper, taper))


class STARNet(Module):
    """`star` unrolled, with learned dictionaries and each stage's own λ, β, γ₁, γ₂, μ and weights.

    It takes a cube with noise of unit variance and no mean, of any size and number of bands.
    `pj.denoise_cube` whitens the cube first, and `pj.io.load_cube_network` gives trained weights.
    The dictionaries stay orthogonal and every threshold decays, so for any weights, a
    component far above the noise passes almost unchanged. Liu, Jin, Xiu, Zhang and Liu,
    "STAR-Net: an interpretable model-aided network for remote sensing image denoising" (2026).

    Args:
        steps: The number of sweeps, which the paper calls stages.
        robust: Whether to have the outliers S, as STAR-Net-S does.
        key: Seeds the initial weights.

    Example:
        >>> noise = jax.random.normal(jax.random.key(0), (12, 12, 4))
        >>> bool(STARNet(steps=2)(noise, jnp.eye(4)).std() < 0.5)
        True
    """

    scalars: dict[str, Float[Array, " steps"]]
    weights: dict[str, Array]
    turns: dict[str, Array]
    steps: int = eqx.field(static=True)
    robust: bool = eqx.field(static=True)

    def __init__(
        self, *, steps: int = 6, robust: bool = False, key: PRNGKeyArray | None = None
    ) -> None:
        if not 1 <= steps <= _MAX_STEPS:
            raise InputError(f"steps must be in [1, {_MAX_STEPS}], got {steps}")
        self.steps, self.robust = int(steps), bool(robust)
        key = jax.random.key(0) if key is None else key
        random = jax.random.normal(key, (3, steps, SIDE**2, _HIDDEN_WIDTH))

        def make_logs(first: Any, middle: Any, last: Any) -> np.ndarray:
            return np.log([first, *[middle] * (steps - 2), last][:steps]) / _SCALAR_GAIN

        def repeat_per_stage(value: ArrayLike) -> np.ndarray:
            return np.stack([value] * steps)

        scalars = {
            "lam": make_logs(0.2, 0.2, 8.0),
            "beta_over_lam": make_logs(0.7, 0.3, 0.4),
            "code_threshold": make_logs(2.0, 1.3, 1.0),
            "rank_threshold": make_logs(12.0, 3.0, 4.0),
            "dual_step": make_logs(0.2, 0.3, 0.5),
            "inertia": make_logs(300.0, 300.0, 300.0),
        }
        weights = {
            "read_target": 0.3 * random[0],
            "read_pilot": 0.3 * random[1],
            "write": 0.05 * random[2].mT,
            "mix": repeat_per_stage(np.eye(SIDE)),
            "hidden_bias": repeat_per_stage(np.zeros((SIDE, _HIDDEN_WIDTH))),
            "target": repeat_per_stage(0.3 * np.eye(SIDE) + 0.02),
            "pilot": repeat_per_stage(0.4 * np.eye(SIDE) + 0.02),
            "channel_bias": repeat_per_stage(np.ones(SIDE)),
            "atom_bias": repeat_per_stage(np.zeros(SIDE**2)),
            "knee": make_logs(10.0, 4.0, 4.0),
            "taper": repeat_per_stage(np.log(np.kaiser(SIDE, 2.0))),
        }
        if robust:
            scalars["mu"] = make_logs(6.0, 6.0, 6.0)
            weights["outlier_knees"] = make_logs(*3 * [(5.0, 1.0)])
        sides = {"rows": SIDE - 1, "columns": SIDE - 1, "channels": SIDE}
        turns = {name: np.zeros(n * (n - 1) // 2) for name, n in sides.items()}
        self.scalars, self.weights, self.turns = jax.tree.map(
            lambda leaf: jnp.asarray(leaf, jnp.float32), (scalars, weights, turns)
        )

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, as a weights file stores them."""
        return {"steps": self.steps, "robust": self.robust}

    def __call__(self, cube: ArrayLike, basis: ArrayLike, sparse: ArrayLike | None = None) -> Cube:
        """Denoise `cube`, starting from an orthonormal `basis` and, if robust, the outliers."""
        sparse = None if sparse is None else as_inexact(sparse)
        return _run_stages(self, as_inexact(cube), as_inexact(basis), sparse)

    def dictionary(self) -> Dictionary:
        """Return the rotated DCT dictionary. The constant atom is fixed."""
        start = cast_to_precision_of(self.turns["rows"], Dictionary.from_dct())
        rows = matmul(start.rows, _build_rotation(self.turns["rows"], 1))
        columns = matmul(start.columns, _build_rotation(self.turns["columns"], 1))
        return Dictionary(rows, columns, _build_rotation(self.turns["channels"], 0))

    def schedules(self) -> dict[str, Any]:
        """Return the arguments of `STAR.step`, each with one entry per stage."""
        p = jax.tree.map(_to_positive, self.scalars)
        # The thresholds are what is learned, since they are independent of λ and β.
        ratio = p.pop("beta_over_lam")
        gamma1, gamma2 = p.pop("code_threshold") * (1 + ratio), p.pop("rank_threshold") * ratio
        weights = LearnedWeights(self.weights)
        return p | {
            "beta": ratio * p["lam"],
            "gamma1": gamma1,
            "gamma2": gamma2,
            "weights": weights,
        }

    def with_outliers(self) -> STARNet:
        """Return a STAR-Net-S initialized with this network's parameters."""
        trained = dict(jax.tree.leaves_with_path(self))
        return jax.tree.map_with_path(trained.get, STARNet(steps=self.steps, robust=True))


@jax.jit
def _run_stages(network: STARNet, cube: Cube, basis: Array, sparse: Cube | None) -> Cube:
    network = cast_to_precision_of(cube, network)
    solver = STAR(cube, network.dictionary())
    state = solver.init(basis.astype(cube.dtype), init_outliers(cube, sparse, network.robust))
    return iterate(solver, state, network.schedules(), steps=network.steps).x


def _to_positive(parameter: Array) -> Array:
    return jnp.exp(_SCALAR_GAIN * parameter)


def _build_rotation(angles: Array, fixed: int) -> Float[Array, "9 9"]:
    """Return the Cayley transform of a skew matrix; the first `fixed` axes are unchanged."""
    rows, columns = np.triu_indices(SIDE - fixed, 1)
    identity = jnp.eye(SIDE, dtype=angles.dtype)
    upper = jnp.zeros_like(identity).at[rows + fixed, columns + fixed].set(_ANGLE_GAIN * angles)
    return jnp.linalg.solve(identity - upper + upper.T, identity + upper - upper.T)
