"""The snapshot video solves: total variation, followed by the stages of a method.

Levels are fractions of the video's range, and lengths are in pixels.
"""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from pnpjax._arrays import Scalar
from pnpjax._callables import as_pytree
from pnpjax._module import Module
from pnpjax.denoisers import BM4D, WNNM
from pnpjax.fidelity import DataTerm
from pnpjax.models import load_fastdvdnet
from pnpjax.priors import TV
from pnpjax.priors.separable_filters import blur_gaussian
from pnpjax.priors.video import MotionCompensated, Video
from pnpjax.restoration import methods
from pnpjax.restoration.defaults import DEFAULTS
from pnpjax.solvers import admm
from pnpjax.solvers.annealed import AnnealedADMM

# The denoiser of (H, W, frames) and the row of defaults of each stage.
_BM4D_STAGE = lambda: BM4D(second=None), "snapshot-bm4d"
_WNNM_STAGE = lambda: WNNM(steps=1), "snapshot-wnnm"
_VIDEO_METHODS = {
    "tv": [],
    "fastdvdnet": [(load_fastdvdnet, "snapshot-video")],
    "video-bm4d": [_BM4D_STAGE],
    "wnnm-tv": [_WNNM_STAGE],
    "wnnm-bm4d": [_BM4D_STAGE, _WNNM_STAGE],
}
METHODS = tuple(dict.fromkeys(["auto", *_VIDEO_METHODS, *methods.METHODS]))

_TV_STEPS, _TV_THRESHOLDS, _TV_DELTA = 40, (0.1, 0.05), 0.02
_TV_WEIGHT = 0.15  # lam over the noise
_WINDOW = 4.0
_MAX_SMOOTH_TEXTURE, _MAX_ARTIFACT_ENERGY = 0.016, 0.01
_MAX_ARTIFACT_DOMINANCE = 25.0  # artifact energy over texture energy, which unrelated frames exceed
_MAX_ARTIFACT_RATIO, _SELECTION_POWER = 1.5, 6.0
_MAX_STILL_ERROR = 0.08  # the squared distance to the still image, over the artifact energy


class VideoSolve(Module):
    """Total variation, which is cheap and shows the motion, and then each of `stages`.

    The first is the mean of one estimate for each entry of `joint`: with separate edges in each
    frame if that is false, and with shared edges if it is true.
    """

    tv_weight: Scalar
    stages: tuple[Any, ...]
    joint: tuple[bool, ...] = eqx.field(static=True)

    @property
    def steps(self) -> int:
        """The number of steps of the method's own stages."""
        return sum(stage.steps for stage in self.stages) or _TV_STEPS

    def __call__(self, data: DataTerm, start: Video) -> Video:
        rho = self.tv_weight / np.geomspace(*_TV_THRESHOLDS, _TV_STEPS, dtype=np.float32)
        x = jnp.zeros_like(start)
        for joint in self.joint:
            prior = TV(joint=joint, delta=_TV_DELTA, inner_steps=3)
            lam = self.tv_weight * (start.shape[2] ** 0.5 if joint else 1)
            x += admm(data, prior, lam=lam, rho=rho, steps=_TV_STEPS, x0=start).x / len(self.joint)
        for stage in self.stages:
            x = stage(data, x)
        return x


class _MotionStage(Module):
    """A solve with `MotionCompensated`, corrected where optical flow fails.

    The flow misses a fast object before a flat background, and averaging then leaves the mask's
    pattern in it. Such a scene is solved again with `is_strict`, which loses texture and so is used
    only where it is cleaner. The flow also finds motion in the errors of a still texture, for which
    the exposure divided by the masks' sum is exact.
    """

    solve: AnnealedADMM

    @property
    def steps(self) -> int:
        return self.solve.steps

    def __call__(self, data: Any, start: Video) -> Video:
        def update_estimate(index: Array, x: Video) -> Video:
            is_first, artifacts = index == 0, _compute_artifact_energy(x)

            def solve_and_blend() -> Video:
                solve = eqx.tree_at(lambda solve: solve.prior.is_strict, self.solve, ~is_first)
                other = solve(data, start)
                weight = _select_above(
                    artifacts / _compute_artifact_energy(other), _MAX_ARTIFACT_RATIO
                )
                return x + jnp.where(is_first, 1, weight) * (other - x)

            limit = jnp.maximum(_MAX_SMOOTH_TEXTURE**2, artifacts / _MAX_ARTIFACT_DOMINANCE)
            is_smooth = jnp.mean(_compute_texture_energy(x) < limit) > 0.5
            has_failed = is_smooth & (artifacts.max() > _MAX_ARTIFACT_ENERGY)
            return lax.cond(is_first | has_failed, solve_and_blend, lambda: x)

        x = lax.fori_loop(0, 2, update_estimate, start)  # a loop compiles the solve once
        change = data.operator.is_exposed[..., None] * (data.initial_guess() - x)
        error = blur_gaussian(jnp.mean(change**2, 2), _WINDOW) + 1e-12
        return x + _select_above(_compute_artifact_energy(x) / error, 1 / _MAX_STILL_ERROR) * change


def resolve_video_method(method: methods.Method) -> tuple[str, Callable[[float], VideoSolve]]:
    """Return the name of `method`, and a function from the normalized noise level to its solve."""
    name = methods.get_method_name(method, METHODS)
    is_video_method = isinstance(method, str) and name in _VIDEO_METHODS
    if is_video_method:
        priors = [(load(), row) for load, row in _VIDEO_METHODS[name]]
    else:
        name, denoiser = methods.resolve_denoiser(method)
        priors = [(MotionCompensated(as_pytree(denoiser)), "snapshot")]

    def build_solve(noise: float) -> VideoSolve:
        stages = tuple(DEFAULTS[row].build_solve(prior, noise) for prior, row in priors)
        tv_weight = np.float32(_TV_WEIGHT * max(noise, DEFAULTS["snapshot"].min_noise))
        if is_video_method:
            return VideoSolve(tv_weight, stages, (False, True))
        return VideoSolve(tv_weight, (_MotionStage(*stages),), (False,))

    return name, build_solve


def _select_above(ratio: Float[Array, "h w"], threshold: float) -> Float[Array, "h w 1"]:
    """A smooth step from 0 to 1 at `ratio` = `threshold`."""
    return lax.logistic(_SELECTION_POWER * jnp.log(ratio / threshold))[..., None]


def _compute_texture_energy(x: Video) -> Float[Array, "h w"]:
    """The local band-pass energy, at its minimum over the frames."""
    frames = jnp.moveaxis(x, 2, 0)
    detail = blur_gaussian(frames, 1.0) - blur_gaussian(frames, _WINDOW)
    return blur_gaussian(detail**2, _WINDOW).min(axis=0)


def _compute_artifact_energy(x: Video) -> Float[Array, "h w"]:
    """The local energy at the highest frequencies, where a mask's pattern exceeds any texture."""
    frames = jnp.pad(jnp.moveaxis(x, 2, 0), [(0, 0), (1, 1), (1, 1)], "reflect")
    detail = jnp.diff(jnp.diff(frames, 2, axis=1), 2, axis=2)
    return blur_gaussian(jnp.mean(detail**2, axis=0), _WINDOW) + 1e-7
