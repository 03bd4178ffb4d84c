"""Whether a blurred image is consistent with a blur that wraps around its edges."""

import numpy as np
from jaxtyping import Float

_MIN_SIDE = 48
_COMPARED_ROW_COUNT = 20  # on each side of the seam
_TOLERANCE = 2.0
_MAX_ROW_FLUX = (
    0.3  # with this fraction of the flux in one row, three profiles would explain any spike
)


def has_periodic_boundary(
    y: Float[np.ndarray, "h w *c"], psf: Float[np.ndarray, "rows columns"]
) -> bool:
    """Whether opposite edges of `y` meet with no step that the blur has not softened.

    That holds for an object on an empty sky, and for a blur simulated by FFT. The periodic model
    is then right, and its data step is exact and many times faster.

    Example:
        >>> ramp, psf = np.arange(64.0) * np.ones((64, 1)), np.ones((1, 3)) / 3
        >>> blurred = (np.roll(ramp, 1, 1) + ramp + np.roll(ramp, -1, 1)) / 3
        >>> noise = np.random.default_rng(0).normal(0, 0.1, ramp.shape)
        >>> has_periodic_boundary(ramp + noise, psf), has_periodic_boundary(blurred + noise, psf)
        (False, True)
    """
    if min(y.shape[:2]) < _MIN_SIDE:
        return False
    y = np.atleast_3d(y)
    return _is_seamless_along_rows(y, psf) and _is_seamless_along_rows(y.swapaxes(0, 1), psf.T)


def _is_seamless_along_rows(
    y: Float[np.ndarray, "h w c"], psf: Float[np.ndarray, "rows columns"]
) -> bool:
    # Column by column of the spectrum, a blurred step has the PSF's profile and a raw one is a
    # spike. Keep the part of a spike that profiles centered on it and beside it do not explain.
    profile = np.fft.rfft(np.pad(psf, [(1, 1), (0, 0)]).astype(float), y.shape[1], axis=1)
    shifts = (-1, 0, 1) if psf.sum(axis=1).max() < _MAX_ROW_FLUX else (0,)
    basis = np.stack([np.roll(profile, shift, 0).T for shift in shifts], axis=2)
    length, center, radius = len(profile), len(profile) // 2, _COMPARED_ROW_COUNT
    explained = np.einsum("ws,wsr->wr", basis[:, center], np.linalg.pinv(basis))
    rows = np.arange(-radius - center - 1, radius + length - center)
    steps = np.fft.rfft(np.diff(y.take(rows, 0, mode="wrap"), axis=0), axis=1)
    windows = np.lib.stride_tricks.sliding_window_view(steps, length, axis=0)
    sharp = windows[..., center] - np.einsum("kwcr,wr->kwc", windows, explained)
    power = np.sum(np.abs(sharp) ** 2, axis=2)
    for energy in (power.sum(axis=1), power[:, :8].sum(axis=1)):  # a faint step shows when long
        others = np.r_[energy[: radius - 2], energy[radius + 3 :]]
        if energy[radius] > _TOLERANCE * np.quantile(others, 0.9) + 1e-9:
            return False
    return True
