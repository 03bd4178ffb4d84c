"""Boolean masks from arrays and image files."""

import numpy as np
from jaxtyping import ArrayLike, Bool, Float

from pnpjax.errors import InputError
from pnpjax.restoration.layout import find_distinct_channels
from pnpjax.tasks.inputs import as_real_array, require_finite

_MAX_GRAY_FRACTION = 0.1  # soft edges and JPEG leave a few values between off and on


def binarize_mask(
    values: ArrayLike, shape: tuple[int, ...], what: str = "mask"
) -> Bool[np.ndarray, "h w c"]:
    """True where a mask of booleans, of 0 and 1 or of 0 and 255 is on, for data of this shape.

    The mask may have a plane for each channel, or be a picture: painted on black, or on a
    transparent layer.

    >>> binarize_mask([[3, 250]], (1, 2, 1))[..., 0].tolist()
    [[False, True]]
    """
    mask = as_real_array(values, what)
    require_finite(mask, what)
    given = mask.shape
    is_picture = mask.ndim == 3 and given[2] in (2, 3, 4)
    if is_picture and (given != shape or len(find_distinct_channels(mask)[0]) < given[2]):
        mask = _flatten_picture(mask)
    if mask.shape not in (shape, shape[:2], (*shape[:2], 1)):
        hint = "; is it transposed?" if given[:2] == shape[1::-1] != shape[:2] else ""
        data = shape[:2] if shape[2] == 1 else shape
        raise InputError(f"the {what} has shape {given} but the measurements {data}{hint}")
    top = mask.max()
    is_on = mask > top / 2
    is_gray = (mask > 0.2 * top) & (mask < 0.8 * top)
    if mask.min() < 0 or is_gray.mean() > _MAX_GRAY_FRACTION:
        raise InputError(f"the {what} must hold zero and one other value, such as 1 or 255")
    return np.broadcast_to(np.atleast_3d(is_on), shape)


def _flatten_picture(picture: Float[np.ndarray, "h w c"]) -> Float[np.ndarray, "h w"]:
    if picture.shape[2] == 3:
        return picture.max(axis=2)
    color, opacity = picture[..., :-1].max(axis=2), picture[..., -1]
    is_visible = opacity > 0
    if is_visible.all() or (is_visible.any() and np.ptp(color[is_visible]) > 0):
        return color * is_visible
    return opacity
