"""The `read_input` functions of the image kinds: a file's values, and the result's metadata."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from pnpjax.errors import InputError
from pnpjax.io import Raster, read_raster
from pnpjax.tasks.inputs import as_real_array
from pnpjax.tiling.gaps import fill_gaps

Input = tuple[Any, Raster | None]


def read_array(path: str, ndim: int = 2) -> np.ndarray:
    """A mask, a matrix or a PSF, with its alpha channel, and with zero for no-data."""
    source = read_raster(path, ndim=ndim)
    return source.holding(np.where(source.missing(), 0, source.array)).with_alpha()


def read_measurements(source: Raster, options: dict[str, Any], target: Path) -> Input:
    """The default: the values with NaN for no-data. The result takes no metadata."""
    return source.with_nan() if source.marks_gaps else source.array, None


def read_image(source: Raster, options: dict[str, Any], target: Path) -> Input:
    """The values with no-data filled by reflection. The result takes the source's metadata."""
    image = as_real_array(source.array, "image")
    return fill_gaps(image, source.missing()) if source.marks_gaps else image, source


def read_image_with_gaps(source: Raster, options: dict[str, Any], target: Path) -> Input:
    """The values with NaN for no-data and, without a mask, for transparent pixels."""
    values, alpha = source.with_nan(), source.alpha
    if alpha is not None and options["mask"] is None and options["holes"] is None:
        values[alpha == 0] = np.nan
        alpha = np.where(alpha == 0, alpha.max(), alpha)
    is_gap = source.missing() | ~np.isfinite(source.array)
    array = np.where(is_gap, source.array.flat[is_gap.argmin()], source.array)
    return values, dataclasses.replace(source, array=array, alpha=alpha, masked=None)


def read_coarse_image(source: Raster, options: dict[str, Any], target: Path) -> Input:
    """`read_image`, with the metadata of the fine grid. It reads `psf` if that names a file."""
    is_file = bool(Path(options["psf"]).suffix)
    if is_file:
        options["psf"] = read_array(options["psf"])
    like = _upsample_raster(source, options["factor"], is_centered=not is_file)
    return read_image(source, options, target)[0], like


def _upsample_raster(source: Raster, factor: int, *, is_centered: bool) -> Raster:
    """The raster on a grid `factor` times finer. A FITS header and RPCs do not carry over.

    A coarse pixel's center is that of the fine pixels that it covers if `is_centered`, or else
    that of the first of them.
    """
    from pnpjax.tasks.reconstruction.super_resolution import compute_fine_shape

    if source.array.ndim not in (2, 3):
        raise InputError(f"an image has shape (H, W) or (H, W, C), not {source.array.shape}")
    compute_fine_shape(source.array.shape, factor)

    def repeat_pixels(array: Any) -> Any:
        return None if array is None else array.repeat(factor, axis=0).repeat(factor, axis=1)

    arrays = {name: repeat_pixels(getattr(source, name)) for name in ("array", "alpha", "masked")}
    fine = _refine_georeference(source.georeference, factor, 0 if is_centered else (factor - 1) / 2)
    spacing = {
        axis: step / (factor if axis in "XY" else 1) for axis, step in source.spacing.items()
    }
    metadata = {
        "georeference": fine,
        "spacing": spacing,
        "fits_header": None,
        "fits_extensions": (),
    }
    return dataclasses.replace(source, **arrays, **metadata)


def _refine_georeference(georeference: Any, factor: int, shift: float) -> dict[str, Any]:
    fine = {name: value for name, value in georeference.items() if name != "rpcs"}
    if coarse := fine.get("transform"):
        a, b, c, d, e, f = coarse[:6]
        a, b, d, e = (entry / factor for entry in (a, b, d, e))
        fine["transform"] = type(coarse)(a, b, c + shift * (a + b), d, e, f + shift * (d + e))
    if points := fine.get("gcps"):
        fine["gcps"] = [
            type(p)(factor * p.row - shift, factor * p.col - shift, p.x, p.y, p.z, p.id, p.info)
            for p in points
        ]
    return fine
