"""Denoising a hyperspectral or multispectral cube in one call."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import ArrayLike

from pnpjax._threads import limit_blas_threads
from pnpjax.errors import InputError
from pnpjax.hyperspectral.band_noise import Levels
from pnpjax.hyperspectral.scene import Cube
from pnpjax.restoration.cubes import restore_cube
from pnpjax.restoration.report import Report
from pnpjax.tasks.cube_methods import resolve_cube_method
from pnpjax.tasks.inputs import as_real_array, require_channels_last
from pnpjax.tasks.large_inputs import as_real_grid
from pnpjax.tiling.windowed import Windowed


def denoise_cube(
    cube: ArrayLike,
    *,
    method: str | Path | Callable[..., Any] = "auto",
    sigma: ArrayLike | None = None,
) -> Cube:
    """Remove noise from a cube of any size, and keep the features that stand above it.

    The noise may differ between bands, depend on the signal, and be correlated.

    The result is a float array in the units of `cube`, unclipped. Scaling a band scales it, but
    under `"bm4d"`, `"llrt"`, `"lrtdtv"` and `"smds-net"` that holds only of the whole cube.
    Values that are NaN, infinite or masked count as missing and are NaN in the result. Constant
    bands and padding are returned unchanged, as is a band or a pixel that is over 10% missing.

    Args:
        cube: (rows, columns, bands), of any real type.
        method: `"auto"` repairs impulses, stripes and dead lines, and runs STAR-Net, or
            STAR-Net-S where they are many. Others are `"star-net"`, `"star-net-s"`, their ADMM
            models `"star"` and `"star-s"`, a `STARNet` or its file, and the comparison methods
            `"bm3d"` (band by band), `"bm4d"`, `"llrt"`, `"lrtdtv"`, `"ngmeet"`, `"smds-net"` and
            `"rcild"`.
            Any other method of `denoise`, or a denoiser, runs inside FastHyDe; `"fasthyde"` takes
            the default denoiser, and `"fasthyde-bm3d"` BM3D.
        sigma: The noise's standard deviation, for all bands or for each. By default, estimated.

    >>> rng = np.random.default_rng(0)
    >>> clean = rng.random((30, 30, 2)) @ rng.random((2, 40))
    >>> noisy = clean + 0.1 * rng.standard_normal(clean.shape)
    >>> bool(np.std(denoise_cube(noisy) - clean) < 0.03)
    True
    """
    return np.asarray(denoise_cube_with_report(cube, method=method, sigma=sigma)[0])


def denoise_cube_with_report(
    cube: ArrayLike | Windowed,
    *,
    method: str | Path | Callable[..., Any] = "auto",
    sigma: ArrayLike | None = None,
) -> tuple[Any, Report]:
    """`denoise_cube`, and a report of the noise model, the rank and what was repaired.

    It reads a `Windowed` cube by windows, and within `spilling_to` its result is one too.
    """
    name, cube_method = resolve_cube_method(method)
    values = as_real_grid(cube, "cube")
    if values.ndim != 3:
        raise InputError(f"the cube must have shape (rows, columns, bands), not {values.shape}")
    require_channels_last(values.shape, "cube")
    levels = None if sigma is None else _validate_levels(sigma, values.shape[2])
    with limit_blas_threads():
        result, report = restore_cube(values, cube_method, levels)
    return result, Report(method=name) | report


def _validate_levels(sigma: ArrayLike, band_count: int) -> Levels:
    levels = as_real_array(sigma, "noise level")
    if levels.shape not in ((), (band_count,)) or not np.all(np.isfinite(levels) & (levels >= 0)):
        raise InputError(f"sigma must be 1 or {band_count} finite, non-negative numbers")
    return np.broadcast_to(levels.astype(float), band_count)
