"""Training a prior through the HQS solve of `pj.deblur`, on random problems."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from pnpjax._arrays import Shape
from pnpjax._module import Module
from pnpjax.fidelity import LeastSquares
from pnpjax.operators import Blur, LinearOperator, blur_and_downsample
from pnpjax.solvers.annealed import HQSDefaults, solve_gradient_tikhonov
from pnpjax.training.kernels import perturb_psf, sample_psf
from pnpjax.training.photos import PackedImages, sample_patch
from pnpjax.training.sampler import ScalarSampler

_SCHEDULE = HQSDefaults()
NOISE_RANGE = 0.8 / 255, 26 / 255
_CG_STEPS = 2  # for an unknown border, whose preconditioner leaves only the corners
_MIN_ERROR = 1.5 / 255  # below it, a photograph's own noise dominates


class BlurFamily(Module):
    """Random problems y = (psf ⊛ x)[::factor, ::factor] + noise.

    Args:
        psf: The instrument's kernel, which sums to 1. None draws Gaussian, Moffat, defocus and
            camera-shake kernels.
        factor: The downsampling factor. Above 1, the blur is periodic.
        boundary: `"unknown"` or `"periodic"`, as in `Blur`.

    >>> import numpy as np
    >>> BlurFamily(np.ones((5, 5)) / 25).make_operator(np.ones((5, 5)), (64, 64, 3)).output_shape
    (60, 60, 3)
    """

    psf: Float[Any, "kh kw"] | None = None
    factor: int = eqx.field(static=True, default=1)
    boundary: str = eqx.field(static=True, default="unknown")

    def sample_psf(self, key: PRNGKeyArray) -> Array:
        """The kernel that the solver is given."""
        if self.psf is not None:
            return jnp.asarray(self.psf, jnp.float32)
        if self.factor == 1:
            return sample_psf(key, 3.5, motion_probability=0.55)
        return sample_psf(key, 0.8 + 0.7 * self.factor, motion_probability=0.05)

    def make_operator(self, psf: Any, shape: Shape) -> LinearOperator:
        """The operator whose input has this `shape`."""
        if self.factor > 1:
            return blur_and_downsample(psf, shape, self.factor)
        if self.boundary == "periodic":
            return Blur(psf, shape)
        frame = (side - taps + 1 for side, taps in zip(shape[:2], psf.shape, strict=True))
        return Blur(psf, (*frame, *shape[2:]), "unknown")


class ProblemBatch(NamedTuple):
    """Simulated problems. `noise_level` is the level that the solver is told."""

    clean: Float[Array, "n h w c"]
    is_gray: Bool[Array, " n"]
    operator: LinearOperator
    y: Float[Array, "n rows columns c"]
    noise_level: Float[Array, " n"]


def sample_problem(
    key: PRNGKeyArray,
    images: PackedImages,
    family: BlurFamily,
    size: int,
    channels: int = 3,
    sigma: tuple[float, float] = NOISE_RANGE,
) -> ProblemBatch:
    """One problem, with no batch axis: its kernel and noise level may be inexact."""
    patch_key, psf_key, error_key, scalar_key, noise_key = jax.random.split(key, 5)
    clean, is_gray = sample_patch(patch_key, images, size, 0.6 if channels == 3 else 1)
    clean, sampler, psf = (
        clean[..., :channels],
        ScalarSampler(scalar_key),
        family.sample_psf(psf_key),
    )
    noise_free_probability = 0.06 if family.factor == 1 else 0.25
    level = sampler.choose(noise_free_probability, _SCHEDULE.min_noise, sampler.log_uniform(*sigma))
    blurred = family.make_operator(perturb_psf(error_key, psf, level), clean.shape).apply(clean)

    noise = jax.random.normal(noise_key, blurred.shape, jnp.float32)
    noise = jnp.where(is_gray, noise[..., :1], noise)
    tap = sampler.choose(0.12, sampler.uniform(0, 0.35), 0)  # neighbors correlate by up to 0.56
    for axis in (0, 1):
        neighbors = jnp.roll(noise, 1, axis) + jnp.roll(noise, -1, axis)
        noise = (noise + tap * neighbors) / jnp.sqrt(1 + 2 * tap**2)
    intensity = jnp.clip(blurred, 0, 4) + 0.05
    noise *= sampler.choose(0.12, jnp.sqrt(intensity / intensity.mean()), 1)
    assumed_level = level * sampler.choose(0.85, sampler.log_uniform(0.9, 1.11), 1)
    assumed_level *= sampler.choose(0.15, sampler.log_uniform(0.7, 1.4), 1)
    operator = family.make_operator(psf, clean.shape)
    return ProblemBatch(clean, is_gray, operator, blurred + level * noise, assumed_level)


def solve_problems(denoiser: Any, batch: ProblemBatch, log_factors: Any = (0, 0, 0)) -> Array:
    """The solve of `pj.deblur`, with the denoiser applied to the whole batch at once.

    exp(`log_factors`) multiplies the schedule's `first_sigma`, `first_weight` and `last_weight`.
    """
    factors, level = jnp.exp(jnp.asarray(log_factors, jnp.float32)), batch.noise_level
    names = "first_sigma", "first_weight", "last_weight"
    scaled = {name: factors[i] * getattr(_SCHEDULE, name) for i, name in enumerate(names)}

    def make_schedule(noise: Array) -> tuple[Array, Array]:
        schedule = _SCHEDULE._replace(**scaled).build_solve(denoiser, noise).make_schedule()
        return jnp.sqrt(schedule["lam"] / schedule["rho"]), schedule["rho"]

    sigmas, rhos = jax.vmap(make_schedule, out_axes=1)(level)

    @jax.vmap
    def solve_data_step(operator: LinearOperator, y: Array, v: Array, rho: Array) -> Array:
        return operator.data_step(y, _CG_STEPS)(v, rho, v)

    def run_step(x: Array, parameters: tuple[Array, Array]) -> tuple[Array, None]:
        sigma, rho = parameters
        z = solve_data_step(batch.operator, batch.y, x, rho)
        return denoiser.batched(z, sigma, batch.is_gray), None

    x0 = jax.lax.stop_gradient(jax.vmap(_compute_start)(batch.operator, batch.y, level))
    return jax.lax.scan(run_step, x0, (sigmas, rhos))[0]


def _compute_start(operator: LinearOperator, y: Array, noise_level: Array) -> Array:
    if not isinstance(operator, Blur):
        return operator.initial_guess(y)
    return solve_gradient_tikhonov(LeastSquares(operator, y, cg_steps=_CG_STEPS), noise_level)


def compute_errors(x: Array, batch: ProblemBatch) -> Float[Array, " n"]:
    """The mean squared error of each estimate, inside the observed frame."""
    error = x - batch.clean
    if isinstance(batch.operator, Blur):
        error = jax.vmap(Blur.crop)(batch.operator, error)
    return jnp.mean(error**2, (1, 2, 3))


def compute_solver_loss(denoiser: Any, batch: ProblemBatch, log_factors: Any = (0, 0, 0)) -> Array:
    """The mean logarithm of the squared error after the solve, so each problem's decibels count."""
    errors = compute_errors(solve_problems(denoiser, batch, log_factors), batch)
    return jnp.mean(jnp.log(errors + _MIN_ERROR**2))


class SolverLoss(Module):
    """A loss for `fit` whose batch is a vector of seeds: the problems are sampled on the device.

    It is mean log(‖x̂ − x‖² / pixels + ε²), where x̂ is the result of the solve of `pj.deblur` with
    the model as its prior. After Zhang et al., "Deep unfolding network for image super-resolution",
    CVPR 2020.

    Args:
        images: Clean images in about [0, 1], from `pack_images`.
        family: The forward models.
        size: The side of a patch, including the border outside the frame.
        channels: 3 to train on gray and RGB patches, or 1 for gray alone.
        sigma: The lowest and the highest noise level.

    >>> import numpy as np, pnpjax as pj
    >>> family = BlurFamily(np.ones((3, 3)) / 9, boundary="periodic")
    >>> loss = SolverLoss(pj.training.pack_images([np.eye(8)]), family, size=8)
    >>> jax.eval_shape(loss, pj.load_denoiser("restoration"), np.arange(2)).shape
    ()
    """

    images: PackedImages
    family: BlurFamily
    size: int = eqx.field(static=True)
    channels: int = eqx.field(static=True, default=1)
    sigma: tuple[float, float] = eqx.field(static=True, default=NOISE_RANGE)

    def sample_batch(self, seeds: Int[Array, " n"]) -> ProblemBatch:
        """The problems that these seeds determine."""
        arguments = self.images, self.family, self.size, self.channels, self.sigma
        return jax.vmap(lambda seed: sample_problem(jax.random.key(seed), *arguments))(seeds)

    def __call__(self, denoiser: Any, seeds: Int[Array, " n"]) -> Float[Array, ""]:
        return compute_solver_loss(denoiser, self.sample_batch(seeds))
