"""Block compressed sensing in one call."""

import math

import numpy as np
from jaxtyping import ArrayLike, Float

from pnpjax.denoisers.noise_model import NoiseModel
from pnpjax.errors import InputError
from pnpjax.estimation.blocks import find_block_grid, fit_decoder
from pnpjax.operators.base import as_shape
from pnpjax.restoration import (
    DEFAULTS,
    Method,
    PreparedJob,
    Scaling,
    compute_peak,
    define_job,
    load_prior,
)
from pnpjax.restoration.blocks import BlocksLayout, BlocksProblem
from pnpjax.tasks.inputs import as_real_array, require_finite, validate_nonnegative

Matrix = Float[np.ndarray, "m n"]
Measurements = Float[np.ndarray, "blocks m c"]

MAX_SIDE = 64
_TILE_MARGIN = 16


@define_job
def reconstruct_blocks(
    y: ArrayLike,
    matrix: ArrayLike,
    *,
    shape: tuple[int, ...] | None = None,
    sigma: float | None = None,
    method: Method = "auto",
) -> PreparedJob:
    """Estimate an image from y = Φx + noise for each square block x, flattened row by row.

    Args:
        y: (blocks, m) or (blocks, m, C), with the blocks in reading order.
        matrix: Φ, (m, side²), for a side of at most 64.
        shape: The image's (H, W). By default it is the arrangement of whole blocks in which they
            join best.
        sigma: The noise level in the units of `y`, instead of the estimate.
        method: `"auto"`, or a denoiser as for `denoise`.

    Example:
        >>> import pnpjax as pj
        >>> x = np.add.outer(np.arange(16.0), np.arange(24.0))
        >>> matrix = np.random.default_rng(0).standard_normal((32, 64))
        >>> y = pj.operators.Blocks(matrix, x.shape)(x)
        >>> pj.reconstruct("blocks", y, matrix, method="tv").shape
        (16, 24)
    """
    sigma = None if sigma is None else validate_nonnegative(sigma, "sigma")
    y, phi = as_real_array(y, "measurements"), _validate_matrix(matrix)
    blocks, side = _validate_measurements(y, len(phi)), math.isqrt(phi.shape[1])
    grid = None if shape is None else _validate_grid(shape, side, len(blocks))
    name, denoiser = load_prior(method)

    gain = compute_peak(phi) * np.linalg.norm(phi / compute_peak(phi)) / len(phi) ** 0.5
    phi, peak = phi / gain, compute_peak(blocks)
    decoder, level = fit_decoder(phi, blocks / peak, None if sigma is None else sigma / peak)
    linear = decoder @ blocks
    grid = grid or find_block_grid(linear.reshape(len(blocks), side, side, -1))
    shape = (grid[0] * side, grid[1] * side) if shape is None else as_shape(shape)[:2]
    layout = BlocksLayout(grid, shape, is_transposed=y.shape[1] != len(phi))
    problem = BlocksProblem(
        layout.split(y)[0],
        Scaling.from_image(linear),
        NoiseModel(level * peak),
        phi.astype(y.dtype),
        decoder.astype(y.dtype),
        np.asarray(gain),
        margin=math.ceil(_TILE_MARGIN / side),
    )
    solve = DEFAULTS["blocks"].build_solve(denoiser, problem.unit_sigma)
    report = {
        "method": name,
        "shape": shape,
        "block": side,
        "ratio": len(phi) / side**2,
        "sigma_estimated": sigma is None,
        "steps": solve.steps,
    }
    return PreparedJob(y, [(problem, solve)], report, layout)


def _validate_matrix(matrix: ArrayLike) -> Matrix:
    phi = as_real_array(matrix, "matrix")
    require_finite(phi, "matrix")
    if phi.ndim != 2 or math.isqrt(phi.shape[1]) ** 2 != phi.shape[1] or len(phi) > phi.shape[1]:
        raise InputError(f"the matrix must have shape (m, side²) with m ≤ side², not {phi.shape}")
    if phi.shape[1] > MAX_SIDE**2:
        raise InputError(f"blocks of {phi.shape[1]} pixels are past the limit of {MAX_SIDE}²")
    if not phi.any():
        raise InputError("the matrix is zero")
    return phi.astype(float)


def _validate_measurements(y: np.ndarray, count: int) -> Measurements:
    require_finite(y, "array of measurements")
    if y.ndim not in (2, 3) or count not in y.shape[:2]:
        raise InputError(
            f"the matrix has {count} rows, so the measurements must have shape (blocks, {count}) "
            f"or (blocks, {count}, C), not {y.shape}"
        )
    return np.atleast_3d(y if y.shape[1] == count else y.swapaxes(0, 1)).astype(float)


def _validate_grid(shape: tuple[int, ...], side: int, count: int) -> tuple[int, ...]:
    grid = tuple(math.ceil(length / side) for length in as_shape(shape)[:2])
    if len(grid) != 2 or math.prod(grid) != count:
        raise InputError(
            f"an image of shape {shape} does not have the {count} blocks of {side}×{side} that "
            "were measured"
        )
    return grid
