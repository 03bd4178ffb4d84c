"""Checks that the one-call jobs share."""

from typing import Any

import jax.core
import numpy as np
from jaxtyping import ArrayLike, Float

from pnpjax.errors import InputError
from pnpjax.io.guards import require_size

_MAX_COLOR_CHANNELS = 4


def require_concrete(value: Any, name: str) -> None:
    """Raise `InputError` if `value` is traced, since estimation needs concrete values."""
    if isinstance(value, jax.core.Tracer):
        raise InputError(
            f"{name} is traced, but a one-call job cannot run under jit, vmap or grad; call "
            "pj.prepare_deblur, pj.prepare_denoise or pj.prepare_reconstruct outside the "
            "transform, and transform the function that it returns"
        )


def as_real_array(values: ArrayLike, what: str) -> Float[np.ndarray, "..."]:
    """`values` as a native float array: float64 if it came as that, otherwise float32."""
    require_concrete(values, f"the {what}")
    if np.ma.is_masked(values):
        values = np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise InputError(f"the {what} must hold real numbers, not {array.dtype.name}")
    if array.size == 0:
        raise InputError(f"the {what} is empty: its shape is {array.shape}")
    is_double = array.dtype.kind == "f" and array.dtype.itemsize >= 8
    return array.astype(np.float64 if is_double else np.float32, copy=False)


def require_finite(array: np.ndarray, what: str) -> None:
    """Raise `InputError`, with the count and the first index, if any value is NaN or infinite."""
    bad = ~np.isfinite(array)
    if bad.any():
        first = tuple(int(i) for i in np.unravel_index(bad.argmax(), bad.shape))
        raise InputError(
            f"the {what} holds {bad.sum()} NaN or infinite value(s), the first at index {first}"
        )


def require_channels_last(shape: tuple[int, ...], what: str) -> None:
    """Refuse the (C, H, W) of PyTorch and rasterio, which would pass for a strip of W channels."""
    if len(shape) == 3 and shape[0] <= _MAX_COLOR_CHANNELS < min(shape[1:]):
        raise InputError(
            f"the {what} has shape {shape}, but channels must come last: use "
            "np.moveaxis(array, 0, -1), or read the file with --layout bands-first"
        )


def require_result_size(shape: tuple[int, ...], what: str = "result") -> None:
    """Refuse a job whose float32 result would pass the limit on arrays."""
    try:
        require_size(shape, 4)
    except InputError as error:
        raise InputError(f"the {what} is too large: {error}") from None


def validate_image(values: ArrayLike, what: str = "image") -> Float[np.ndarray, "h w *c"]:
    """A finite (H, W) or (H, W, C) float array, or an `InputError` that says what is wrong."""
    image = as_real_array(values, what)
    if image.ndim not in (2, 3):
        raise InputError(f"the {what} must have shape (H, W) or (H, W, C), not {image.shape}")
    require_channels_last(image.shape, what)
    require_finite(image, what)
    return image


def validate_nonnegative(value: float, what: str) -> float:
    """A finite number that is not negative, such as a noise level or a weight."""
    require_concrete(value, what)
    if np.ndim(value) != 0 or not np.isfinite(value) or value < 0:
        raise InputError(f"{what} must be a finite number, zero or more, not {value}")
    return float(value)
