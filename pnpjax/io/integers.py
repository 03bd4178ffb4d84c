"""Storing values as integers, with no wrap-around and no silent rescaling."""

from collections.abc import Sequence

import numpy as np

from pnpjax.errors import InputError

_REMEDY = "write .tif or .npy to keep them, or ask for stretch to rescale them"


def choose_integer_dtype(values: np.ndarray, choices: Sequence[np.dtype]) -> np.dtype:
    """The first of `choices` that suits `values`, when no dtype is specified.

    Integers must fit. Floats may overshoot by the type's whole range, as noise and ringing do,
    but where a tenth of them are well above it, a wider type is taken if there is one.
    """
    low, high = float(values.min()), float(values.max())
    for dtype in choices:
        limits = np.iinfo(dtype)
        margin = limits.max - limits.min if values.dtype.kind == "f" else 0
        overflows = margin and dtype != choices[-1] and np.quantile(values, 0.9) > 1.2 * limits.max
        if limits.min - margin <= low and high <= limits.max + margin and not overflows:
            return dtype
    raise InputError(f"values from {low:.6g} to {high:.6g} do not fit {choices[-1]}; {_REMEDY}")


def require_levels(values: np.ndarray) -> None:
    """Refuse values so small, such as those from 0 to 1, that rounding would erase the image."""
    low, high = float(values.min()), float(values.max())
    # The quantile ignores a few hot pixels; the bound on the maximum admits star fields.
    is_faint = max(-low, high) < 32 and np.quantile(np.abs(values.astype(float)), 0.99) < 4
    if is_faint and np.any(values != np.rint(values)):
        raise InputError(f"values from {low:.3g} to {high:.3g} would be rounded away; {_REMEDY}")


def find_out_of_range(values: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Where `values`, once rounded, lie below the range of `dtype`, and where above."""
    whole, limits = _round_floats(values, dtype), np.iinfo(dtype)
    # As a float, the largest 64-bit integer is itself out of range.
    above = whole >= limits.max + 1 if whole.dtype.kind == "f" else whole > limits.max
    return whole < limits.min, above


def round_to_dtype(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The nearest values of `dtype`."""
    (below, above), limits = find_out_of_range(values, dtype), np.iinfo(dtype)
    result = np.where(below | above, 0, _round_floats(values, dtype)).astype(dtype)
    result[below], result[above] = limits.min, limits.max
    return result


def stretch_to_dtype(values: np.ndarray, low: float, high: float, dtype: np.dtype) -> np.ndarray:
    """`values` mapped linearly, so that `low` to `high` is the whole range of `dtype`."""
    limits = np.iinfo(dtype)
    fraction = (values.astype(np.float64) - low) / (high - low or 1)
    return limits.min + fraction * (limits.max - limits.min)


def _round_floats(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if values.dtype.kind != "f":
        return values
    return np.rint(values.astype(np.promote_types(values.dtype, np.promote_types(dtype, "f"))))
