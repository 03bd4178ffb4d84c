"""A prior for video, from a denoiser for images."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from pnpjax._arrays import Scalar
from pnpjax.priors import optical_flow
from pnpjax.priors.cycled import Cycled
from pnpjax.priors.optical_flow import SCALES, Frames, Velocity, warp_frames
from pnpjax.priors.separable_filters import blur_gaussian, upsample_linear
from pnpjax.prox.term import Denoiser, PlugAndPlay

Video = Float[Array, "h w t"]
Mismatch = Float[Array, "k t rows columns"]  # on the grid of the velocity

_OFFSETS = np.array([-2, -1, 1, 2])
_OFFSET_WEIGHTS = np.float32([0.5, 1.5, 1.5, 0.5])  # relative to the frame's own
_STEPS_PER_PASS = 3  # of the search for motion and of the denoiser, which take most of the time
_DECAY = 0.85  # of the denoiser's last correction, at each step that reuses it
_WINDOW, _WIDE_WINDOW = 4.0, 10.0
_MAX_MISMATCH = 0.55  # of two frames' detail; it is 0 if they agree and 1 if they are unrelated
_MIN_ENERGY = 1e-4
_TOLERANCE = 0.36, 0.32  # a·σᵇ is the difference between frames that halves a weight
_BRIGHTNESS_GAIN = 0.9
_STRICT_TOLERANCE, _STRICT_RESIDUAL_NOISE = 0.35, 1.1  # the first is a factor of the tolerance
_RESIDUAL_NOISE = 0.6  # the share of sigma that averaging leaves to the denoiser


class _WarmState(NamedTuple):
    step: Array
    estimate: Frames
    velocity: Velocity
    mismatch: Mismatch
    correction: Video


class MotionCompensated(PlugAndPlay):
    """Averages each frame with its neighbours along the motion, and then denoises it.

    The motion is found in the solver's own estimate, which must be in about [0, 1] and must show
    it from the start. A neighbour counts only where it matches, so at occlusions and cuts this is
    the denoiser alone. Buades, Lisani and Miladinović, "Patch-based video denoising with optical
    flow estimation" (2016), also align frames before they denoise.

    The denoiser runs at the first step and each third after it. Those between reuse its correction.
    If `is_strict`, it runs at every step, and only a neighbor that is nearly equal is averaged.
    """

    is_strict: Bool[ArrayLike, ""] = False

    def warm_start(self, x: Video) -> _WarmState:
        frames = jnp.moveaxis(x, 2, 0)
        velocity = optical_flow.make_zero_velocity(frames)
        mismatch = jnp.zeros((len(_OFFSETS), len(frames), *velocity.shape[2:]), x.dtype)
        return _WarmState(jnp.zeros((), int), frames, velocity, mismatch, jnp.zeros_like(x))

    def warm_prox(self, v: Video, t: Scalar, warm: _WarmState) -> tuple[Video, Any]:
        is_due = warm.step % _STEPS_PER_PASS == 0
        velocity, mismatch = lax.cond(
            is_due, _estimate_motion, lambda w: (w.velocity, w.mismatch), warm
        )
        frames = jnp.moveaxis(v, 2, 0)
        others, is_valid = warp_frames(frames, velocity, jnp.asarray(_OFFSETS))
        # A change of brightness is not noise, so part of each local mean difference is kept.
        differences, grid = is_valid * (others - frames), velocity.shape[2:]
        local_means = upsample_linear(blur_gaussian(differences, _WINDOW, grid), v.shape[:2])
        differences -= _BRIGHTNESS_GAIN * local_means
        tolerance = _TOLERANCE[0] * t ** (_TOLERANCE[1] / 2)
        tolerance *= jnp.where(self.is_strict, _STRICT_TOLERANCE, 1)
        distance = blur_gaussian(differences**2, _WINDOW, grid) / tolerance**2 + mismatch
        weights = _OFFSET_WEIGHTS[:, None, None, None] / (1 + distance**3)
        weights = is_valid * upsample_linear(weights, v.shape[:2])
        mean = jnp.moveaxis(frames + sum(weights * differences) / (1 + sum(weights)), 0, 2)

        def denoise_frames() -> Video:
            pass_count = jnp.where(self.is_strict, warm.step, warm.step // _STEPS_PER_PASS)
            variance = t * jnp.where(self.is_strict, _STRICT_RESIDUAL_NOISE, _RESIDUAL_NOISE) ** 2
            return Cycled(FrameByFrame(self.denoiser)).warm_prox(mean, variance, pass_count)[0]

        x = lax.cond(
            is_due | self.is_strict, denoise_frames, lambda: mean + _DECAY * warm.correction
        )
        return x, _WarmState(warm.step + 1, jnp.moveaxis(x, 2, 0), velocity, mismatch, x - mean)


class FrameByFrame(eqx.Module):
    """Applies a denoiser to each frame of (H, W, T) as a gray image."""

    denoiser: Denoiser

    def __call__(self, x: Video, sigma: Array) -> Video:
        frames = lax.map(lambda frame: self.denoiser(frame, sigma), jnp.moveaxis(x, 2, 0))
        return jnp.moveaxis(frames, 0, 2)


def _estimate_motion(warm: _WarmState) -> tuple[Velocity, Mismatch]:
    """The motion in the last estimate, and the mismatch of its warped frames."""

    def refine_if_due(level: Array, velocity: Velocity) -> Velocity:
        # A loop with a traced first index would have no reverse derivative.
        return lax.cond(
            (warm.step == 0) | (level == len(SCALES) - 1),  # later searches need only the finest
            lambda: optical_flow.refine_velocity(velocity, warm.estimate, level),
            lambda: velocity,
        )

    velocity = lax.fori_loop(0, len(SCALES), refine_if_due, warm.velocity)
    detail = blur_gaussian(warm.estimate, 1.0) - blur_gaussian(warm.estimate, _WINDOW)
    others, is_valid = warp_frames(detail, velocity, jnp.asarray(_OFFSETS))
    grid = velocity.shape[2:]
    error = blur_gaussian(is_valid * (others - detail) ** 2, _WIDE_WINDOW, grid)
    energy = blur_gaussian(is_valid * (others**2 + detail**2), _WIDE_WINDOW, grid) + _MIN_ENERGY
    return velocity, error / energy / _MAX_MISMATCH**2
