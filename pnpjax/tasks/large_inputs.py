"""The checks of `inputs`, for an array that may be `Windowed`."""

import numpy as np
from jaxtyping import ArrayLike

from pnpjax.errors import InputError
from pnpjax.tasks.inputs import as_real_array, require_channels_last, validate_image
from pnpjax.tiling.windowed import Grid, Windowed, mapped, strips


def as_real_grid(values: ArrayLike | Windowed, what: str) -> Grid:
    """`as_real_array`, of each window as it is read."""
    return mapped(lambda part: as_real_array(part, what), values)  # pyright: ignore[reportArgumentType]


def validate_grid(values: ArrayLike | Windowed) -> Grid:
    """`validate_image`, a strip at a time."""
    if not isinstance(values, Windowed):
        return validate_image(values)
    require_channels_last(values.shape, "image")
    image = as_real_grid(values, "image")
    for rows in strips(image, "Surveying"):
        if not (finite := np.isfinite(image[rows])).all():
            row, *rest = np.argwhere(~finite)[0].tolist()
            first = (rows.start + row, *rest)
            raise InputError(f"the image holds NaN or infinite values, the first at index {first}")
    return image
