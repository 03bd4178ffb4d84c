"""Video from coded exposures in one call."""

import numpy as np
from jaxtyping import ArrayLike, Float

from pnpjax.errors import InputError
from pnpjax.restoration import Method, PreparedJob, define_job
from pnpjax.restoration.slices import Slices
from pnpjax.restoration.snapshot import SnapshotProblem
from pnpjax.restoration.video_solve import METHODS, resolve_video_method
from pnpjax.tasks.inputs import (
    as_real_array,
    require_finite,
    require_result_size,
    validate_nonnegative,
)

__all__ = ["METHODS", "reconstruct_snapshot"]

MIN_SIDE, MAX_FRAMES = 8, 64


@define_job
def reconstruct_snapshot(
    y: ArrayLike, mask: ArrayLike, *, sigma: float | None = None, method: Method = "auto"
) -> PreparedJob:
    """Estimate the frames x_b of a grey video from y = Σ_b mask_b ⊙ x_b + noise.

    Args:
        y: One exposure, (H, W), or (H, W, exposures), whose frames then follow one another.
        mask: What share of each frame reaches the sensor, (H, W, frames), for up to 64 frames.
            Whole numbers, such as 0 and 255, are divided by the largest.
        sigma: The noise level in the units of `y`, instead of the estimate.
        method: `"auto"`; `"tv"` for GAP-TV; `"fastdvdnet"`, `"video-bm4d"`, `"wnnm-tv"` or
            `"wnnm-bm4d"`; or a denoiser for gray images, as for `denoise`.

    Example:
        >>> import pnpjax as pj
        >>> mask = np.random.default_rng(0).random((16, 16, 2)) < 0.5
        >>> y = np.sum(mask * [10, 30], axis=2)
        >>> pj.reconstruct("snapshot", y, mask, method="tv").mean((0, 1)).round().tolist()
        [10.0, 30.0]
    """
    sigma = None if sigma is None else validate_nonnegative(sigma, "sigma")
    y, layout = _validate_exposures(y), Slices()
    codes = _validate_mask(mask, y.shape)
    name, build_solve = resolve_video_method(method)
    problems = SnapshotProblem.from_exposures(layout.split(y), codes, sigma)
    solves = [(problem, build_solve(problem.unit_sigma)) for problem in problems]
    report = {
        "method": name,
        "frames": codes.shape[2],
        "exposures": len(problems),
        "sigma": np.median([problem.noise.level for problem in problems]),
        "sigma_estimated": sigma is None,
        "steps": solves[0][1].steps,
    }
    return PreparedJob(y, solves, report, layout)


def _validate_exposures(values: ArrayLike) -> Float[np.ndarray, "h w *exposures"]:
    y = as_real_array(values, "exposure")
    if y.ndim not in (2, 3) or min(y.shape[:2]) < MIN_SIDE:
        raise InputError(
            f"the exposure must have shape (H, W) or (H, W, exposures), with sides of at least "
            f"{MIN_SIDE}, not {y.shape}"
        )
    require_finite(y, "exposure")
    return y


def _validate_mask(mask: ArrayLike, shape: tuple[int, ...]) -> Float[np.ndarray, "h w frames"]:
    codes, (height, width) = as_real_array(mask, "mask"), shape[:2]
    if codes.ndim == 3 and codes.shape[1:] == (height, width) != codes.shape[:2]:
        codes = np.moveaxis(codes, 0, 2)
    if codes.ndim != 3 or codes.shape[:2] != (height, width):
        raise InputError(
            f"the exposure has {height} rows and {width} columns, so the mask must have shape "
            f"({height}, {width}, frames), not {codes.shape}"
        )
    if codes.shape[2] > MAX_FRAMES:
        raise InputError(f"the mask has {codes.shape[2]} frames, and the limit is {MAX_FRAMES}")
    require_result_size((*codes.shape, *shape[2:]), "video")
    require_finite(codes, "mask")
    if not (is_exposed := codes.any(axis=(0, 1))).all():
        raise InputError(f"the mask is zero throughout frame {is_exposed.argmin()}")
    is_integer = codes.min() >= 0 and not np.any(codes % 1)
    return codes / codes.max() if is_integer else codes
