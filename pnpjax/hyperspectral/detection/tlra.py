"""TLRA and PnP-TLRA: a cube as a combination of its own background, plus anomalies and noise."""

from typing import Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import Scalar, as_inexact, matmul, norm, safe_divide, safe_sqrt
from pnpjax._callables import as_pytree
from pnpjax.errors import InputError, require_choice
from pnpjax.hyperspectral.compilation import jit_with_traced_floats
from pnpjax.hyperspectral.detection.tensor_pca import RobustPCAState, robust_pca, shrink_slices
from pnpjax.hyperspectral.detection.tubes import Mask, fill_with_mean, tube_norms
from pnpjax.hyperspectral.lagrangian import compute_augmentation, make_geometric_schedule
from pnpjax.linalg.spectral import Slope, adjoint
from pnpjax.linalg.tensor import Slices, Tensor, as_tensor, from_slices, to_slices
from pnpjax.priors import Denoiser
from pnpjax.prox import group_l0, group_l1
from pnpjax.solvers.driver import Record, Schedule, Solver, expand_schedule, iterate
from pnpjax.solvers.solution import Solution

Coefficients = Float[Array, "atoms columns depth"]
Penalty = Literal["l0", "l1"]

MAX_SIGMA = 75 / 255  # the most noise that published denoisers are trained for


class TLRAState(NamedTuple):
    """The background `x` = A ∗ J, the coefficients J, E, N, and the two multipliers."""

    x: Tensor
    coefficients: Coefficients
    anomalies: Tensor
    noise: Tensor
    dual: Tensor
    coefficient_dual: Coefficients


class TLRA(Solver):
    """The ADMM step of `tlra`, for any dictionary A of shape (rows, atoms, depth)."""

    cube: Tensor
    valid: Mask
    upper: Slices
    lower: Slices
    denoiser: Denoiser | None
    slope: Slope | None
    penalty: Penalty = eqx.field(static=True)
    pivot: int | None = eqx.field(static=True)

    def __init__(
        self,
        cube: ArrayLike,
        dictionary: ArrayLike,
        denoiser: Denoiser | None = None,
        *,
        penalty: Penalty = "l0",
        pivot: int | None = 5,
        slope: Slope | None = None,
        valid: ArrayLike | None = None,
    ) -> None:
        require_choice("penalty", penalty, ("l0", "l1"))
        self.cube, self.valid = fill_with_mean(cube, valid)
        dictionary = as_tensor(dictionary)
        rows, atoms, depth = dictionary.shape
        if (rows, depth) != self.cube.shape[::2]:
            raise InputError(
                f"a dictionary of shape {dictionary.shape} must have the rows and depth of the "
                f"cube, {self.cube.shape}"
            )
        # With [A; I] = [upper; lower] R, the inverse of AᴴA + I is lower lowerᴴ. Forming that
        # matrix itself would square its condition number, beyond single precision.
        slices = to_slices(dictionary)
        identity = jnp.broadcast_to(jnp.eye(atoms, dtype=slices.dtype), (len(slices), atoms, atoms))
        factor = jnp.linalg.qr(jnp.concatenate([slices, identity], 1))[0]
        self.upper, self.lower = factor[:, :rows], factor[:, rows:]
        self.denoiser = None if denoiser is None else as_pytree(denoiser)
        self.penalty, self.pivot, self.slope = penalty, pivot, slope

    @eqx.filter_jit
    def init(self, background: Tensor | None = None) -> TLRAState:
        """Start from the coefficients that represent `background`, or from zeros."""
        zeros = jnp.zeros_like(self.cube)
        none = jnp.zeros((self.lower.shape[1], *zeros.shape[1:]), zeros.dtype)
        x, coefficients = self._fit_coefficients(zeros if background is None else background, none)
        return TLRAState(x, coefficients, zeros, zeros, zeros, none)

    def step(
        self, state: TLRAState, /, *, lam: Scalar, mu: Scalar, tau: Scalar, rho: Scalar
    ) -> tuple[TLRAState, Record]:
        """Update the prior's copy Z of the coefficients, then E and N, J and the multipliers."""
        z, prior = self._apply_prior(state.coefficients - state.coefficient_dual / rho, tau / rho)
        target = self.cube + state.dual / rho
        residual, valid = target - state.x, self.valid[..., None]
        if self.penalty == "l0":  # the exact minimiser over E and N together
            kept = group_l0(residual, lam * (rho + 2 * mu) / (2 * mu * rho), axis=-1)
            anomalies = jnp.where(valid, kept, residual)
            noise = (residual - anomalies) * rho / (rho + 2 * mu)
            sizes = tube_norms(anomalies) > 0
        else:
            anomalies = jnp.where(valid, group_l1(residual, lam / rho, axis=-1), residual)
            noise, sizes = state.noise, tube_norms(anomalies)
        x, coefficients = self._fit_coefficients(
            target - anomalies - noise, z + state.coefficient_dual / rho
        )

        gap, split = self.cube - x - anomalies - noise, z - coefficients
        dual, coefficient_dual = state.dual + rho * gap, state.coefficient_dual + rho * split
        objective = tau * prior + lam * jnp.sum(self.valid * sizes) + mu * jnp.sum(noise**2)
        constraints = compute_augmentation(gap, dual, rho) + compute_augmentation(
            split, coefficient_dual, rho
        )
        record = {
            "residual": norm(jnp.stack([norm(gap), norm(split)])),
            "data_residual": norm(gap),
            "split_residual": norm(split),
            "lagrangian": objective + constraints,
        }
        return TLRAState(x, coefficients, anomalies, noise, dual, coefficient_dual), record

    def _fit_coefficients(
        self, background: Tensor, coefficients: Coefficients
    ) -> tuple[Tensor, Coefficients]:
        """A ∗ J and J, where J minimises ‖A ∗ J − background‖² + ‖J − coefficients‖²."""
        projected = matmul(adjoint(self.upper), to_slices(background))
        projected += matmul(adjoint(self.lower), to_slices(coefficients))
        depth = background.shape[2]
        return (
            from_slices(matmul(self.upper, projected), depth),
            from_slices(matmul(self.lower, projected), depth),
        )

    def _apply_prior(self, v: Tensor, t: Scalar) -> tuple[Tensor, Float[Array, ""]]:
        """The prox of `t` times the prior, and the prior's value: zero if it is implicit."""
        depth, denoiser = v.shape[2], self.denoiser
        if denoiser is None:
            slices, prior = shrink_slices(to_slices(v), depth, t, self.pivot, self.slope)
            return from_slices(slices, depth), prior
        sigma = jnp.minimum(safe_sqrt(jnp.asarray(t, v.dtype)), MAX_SIGMA)

        def apply_denoiser(image: Array) -> Array:
            low, span = image.min(), jnp.ptp(image)
            return low + span * denoiser(safe_divide(image - low, span), sigma)

        images = jax.lax.map(apply_denoiser, jnp.moveaxis(v, -1, 0))
        return jnp.moveaxis(images, 0, -1), jnp.zeros((), v.dtype)


@jit_with_traced_floats
def tlra(
    cube: ArrayLike,
    denoiser: Denoiser | None = None,
    *,
    lam: Schedule | None = None,
    mu: Schedule = 0.1,
    tau: Schedule | None = None,
    rho: Schedule | None = None,
    steps: int | None = None,
    penalty: Penalty = "l0",
    pivot: int | None = 5,
    slope: Slope | None = None,
    background: Solution[RobustPCAState] | None = None,
    valid: ArrayLike | None = None,
) -> Solution[TLRAState]:
    """Minimise tau φ(Z) + lam ‖E‖_F,0 + mu ‖N‖² subject to cube = A ∗ Z + E + N.

    φ is the weighted tensor nuclear norm (TLRA) or the prior implicit in a denoiser (PnP-TLRA),
    ‖E‖_F,0 counts anomalous pixels, and the dictionary A is the low-rank part of the cube.
    `x` is A ∗ Z, and `tube_norms(cube - x)` is the anomaly score. See Liu, Feng, Xiu, Zeng and
    Zhang, "Tensor low-rank approximation via plug-and-play priors for anomaly detection in
    remote sensing images" (2025).

    Args:
        cube: Feature images in [0, 1], of about 100 × 100 pixels for the defaults to suit.
        denoiser: A gray denoiser `(x, sigma) -> x`. It gets each slice of Z, scaled to [0, 1].
        lam: The penalty for an anomalous pixel; by default, that which flags about 5%.
            Under "l0" the result is piecewise constant in `lam`, so its gradient is zero.
        mu: The weight of the noise.
        tau: The weight of the prior: 1, or 0.002 with a denoiser.
        rho: ADMM's penalty; by default 0.1, growing by a fifth at each step, or by half with a
            denoiser.
        steps: The number of iterations: 30, or 10 with a denoiser.
        penalty: "l1" sums the norms of E's tubes and drops N; `lam` then defaults to 0.05.
        pivot: The weights of the nuclear norm, as in `pj.prox.svt`.
        slope: The derivative of a concave penalty that weights it, likewise.
        background: The result of `robust_pca` on the cube, if its defaults do not suit.
        valid: False at pixels to ignore.

    Example:
        >>> import numpy as np
        >>> cube = np.random.default_rng(0).normal(0.5, 0.05, (40, 40, 2))
        >>> cube[4, 7] = 1
        >>> np.argwhere(tube_norms(cube - tlra(cube).x) > 0.5).tolist()
        [[4, 7]]
    """
    cube, valid = fill_with_mean(cube, valid)
    if background is None:
        background = robust_pca(cube, pivot=pivot, slope=slope, valid=valid)
    dictionary, basis = background.x, background.state.basis
    if denoiser is None and basis is not None:
        # Z never leaves the row space of A, where its norm is the same: a few atoms are exact.
        dictionary = from_slices(matmul(to_slices(dictionary), basis), cube.shape[2])
    solver = TLRA(
        cube, dictionary, denoiser, penalty=penalty, pivot=pivot, slope=slope, valid=valid
    )

    default_tau, growth, default_steps = (1.0, 1.2, 30) if denoiser is None else (2e-3, 1.5, 10)
    steps = default_steps if steps is None else steps
    if lam is None and penalty == "l0":
        misfit = jnp.where(valid, tube_norms(cube - background.x), jnp.nan)
        lam = expand_schedule("mu", mu, steps) * jnp.nanquantile(misfit, 0.95) ** 2
    params = {
        "lam": 0.05 if lam is None else lam,
        "mu": mu,
        "tau": default_tau if tau is None else tau,
        "rho": make_geometric_schedule(0.1, growth, steps) if rho is None else rho,
    }
    # From zeros, the l0 step would call every pixel an anomaly and never recover.
    return iterate(solver, solver.init(background.x), params, steps=steps)


def unit_range(images: Tensor) -> Tensor:
    """Each image stretched to [0, 1], as the default weights of `tlra` expect."""
    images = as_inexact(images)
    images = images - images.min((0, 1))
    return safe_divide(images, images.max((0, 1)))
