"""Compile a solve whose settings are plain Python values."""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import numpy as np

from pnpjax._arrays import as_inexact


def jit_with_traced_floats[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Compile `function`. Integers and callables are static; floats and arrays are traced."""
    jitted: Callable[..., Result] = eqx.filter_jit(function)

    def convert_float(value: Any) -> Any:
        return as_inexact(value) if isinstance(value, float | np.ndarray) else value

    @functools.wraps(function)
    def call_jitted(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        return jitted(
            *map(convert_float, args),
            **{name: convert_float(value) for name, value in kwargs.items()},
        )

    return call_jitted
