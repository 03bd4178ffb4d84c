"""Optical flow: the velocity field of each frame, and warping by it."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from pnpjax._arrays import matmul
from pnpjax.priors.separable_filters import (
    blur_gaussian,
    make_gaussian_matrix,
    upsample_lanczos,
    upsample_linear,
)

Frames = Float[Array, "t h w"]
Velocity = Float[Array, "t 2 rows columns"]  # pixels a frame, down and across, on a coarser grid

SCALES = np.array([6, 3.5, 2, 1.3, 0.8], np.float32)  # in pixels, from coarse to fine

_CELL_SIZE = 4  # pixels for each velocity
_WINDOW = 3.0
_SMOOTHNESS_WEIGHT = 2e-4  # of the difference from neighboring velocities
_OUTLIER_THRESHOLD = 0.04  # larger differences, as at occlusions, count for less
_SWEEP_COUNT = 10


def make_zero_velocity(frames: Frames) -> Velocity:
    """No motion."""
    return jnp.zeros(
        (len(frames), 2, *(-(-n // _CELL_SIZE) for n in frames.shape[1:])), frames.dtype
    )


def warp_frames(
    frames: Frames, velocity: Velocity, offsets: Int[Array, " k"]
) -> tuple[Float[Array, "k t h w"], Bool[Array, "k t h w"]]:
    """For each offset, frame t + offset warped onto frame t, and the mask of its valid pixels."""
    count, height, width = frames.shape
    # Linear interpolation of the frames themselves would blur them a little more at each step.
    fine, speeds = upsample_lanczos(frames), upsample_linear(velocity, (height, width))

    def warp_offset(offset: Array) -> tuple[Array, Array]:
        other = jnp.arange(count)[:, None, None] + offset
        rows = 2 * (jnp.arange(height)[:, None] + offset * speeds[:, 0])
        columns = 2 * (jnp.arange(width) + offset * speeds[:, 1])
        inside = (abs(rows - height + 1) < height) & (abs(columns - width + 1) < width)
        exists = (other >= 0) & (other < count)
        return _interpolate_bilinear(fine, other.clip(0, count - 1), rows, columns), inside & exists

    return lax.map(warp_offset, offsets)


def _interpolate_bilinear(frames: Frames, times: Array, rows: Array, columns: Array) -> Array:
    """Linear interpolation within frames. `map_coordinates` is slower to compile and to run."""
    _, height, width = frames.shape
    top, left = rows.astype(int).clip(0, height - 2), columns.astype(int).clip(0, width - 2)
    down, across = (rows - top).clip(0, 1), (columns - left).clip(0, 1)

    def interpolate_row(first: Array) -> Array:
        a, b = (frames.ravel().at[first + k].get(mode="promise_in_bounds") for k in (0, 1))
        return a + across * (b - a)

    corner = (times * height + top) * width + left
    upper, lower = interpolate_row(corner), interpolate_row(corner + width)
    return upper + down * (lower - upper)


def refine_velocity(velocity: Velocity, frames: Frames, level: Int[Array, ""]) -> Velocity:
    """A Gauss-Newton step that fits each frame, in about [0, 1], to its two neighbors.

    It sees the frames blurred by `SCALES[level]`, and corrects errors of about that size. Bruhn,
    Weickert and Schnörr, "Lucas/Kanade meets Horn/Schunck" (2005).
    """
    frames, offsets = blur_gaussian(frames, SCALES, width_index=level), jnp.array([-1, 1])
    others, is_valid = warp_frames(frames, velocity, offsets)
    down, across = jnp.gradient((frames + others) / 2, axis=(2, 3))
    speeds = upsample_linear(velocity, frames.shape[1:])
    change = offsets[:, None, None, None] * (others - frames)
    target = down * speeds[:, 0] + across * speeds[:, 1] - change
    weights = is_valid * lax.rsqrt(1 + (change / _OUTLIER_THRESHOLD) ** 2)
    pairs = [(down, down), (down, across), (across, across), (down, target), (across, target)]
    moments = jnp.stack([sum(weights * p * q) for p, q in pairs])
    moments = blur_gaussian(
        moments, np.maximum(_WINDOW, 1.5 * SCALES), velocity.shape[2:], width_index=level
    )
    # Speeds change slowly, so neighbouring frames share their normal equations.
    pooling = make_gaussian_matrix(len(frames), len(frames), 1.0)
    a, b, c, p, q = matmul(pooling, moments.reshape(5, len(frames), -1)).reshape(moments.shape)
    smoothness = jnp.asarray(_SMOOTHNESS_WEIGHT / np.maximum(SCALES, 1))[level]
    a, c = a + smoothness, c + smoothness

    def run_jacobi_sweep(_: int, velocity: Velocity) -> Velocity:
        near = smoothness * blur_gaussian(velocity, 1.0)
        first, second = p + near[:, 0], q + near[:, 1]
        solution = jnp.stack([c * first - b * second, a * second - b * first], 1)
        return solution / jnp.maximum(a * c - b * b, smoothness**2)[:, None]

    return lax.fori_loop(0, _SWEEP_COUNT, run_jacobi_sweep, velocity)
