"""Validation for `deblur` with `spatial_dims=3`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import ArrayLike

from pnpjax.errors import InputError
from pnpjax.estimation.volume_psf import clean_volume_psf
from pnpjax.operators.differences import validate_spacing
from pnpjax.restoration import Method, PreparedJob, Report
from pnpjax.restoration.volume import VolumeChannels, plan_volume_deblurring
from pnpjax.tasks.inputs import as_real_array, require_finite

_MIN_SIDE, _MIN_DEPTH = 8, 2


def prepare_volume_deblur(
    y: ArrayLike,
    psf: ArrayLike,
    method: Method,
    name: str,
    lam: float | None,
    sigma: float | None,
    spacing: Sequence[float] | None = None,
) -> PreparedJob:
    """`prepare_deblur` for (H, W, D) or (H, W, D, C), with a valid `method`, `lam` and `sigma`."""
    if name in ("convergent", "self-regularized"):
        raise InputError(f"method={name!r} needs spatial_dims=2; use auto, tv or tikhonov")
    volume, kernels = as_real_array(y, "volume"), as_real_array(psf, "PSF")
    if (
        volume.ndim not in (3, 4)
        or np.less(volume.shape[:3], (_MIN_SIDE,) * 2 + (_MIN_DEPTH,)).any()
    ):
        raise InputError(
            f"with spatial_dims=3, y must be (H, W, D) or (H, W, D, C) with H, W ≥ {_MIN_SIDE} and "
            f"D ≥ {_MIN_DEPTH}, got shape {volume.shape}"
        )
    if kernels.ndim < 3 or kernels.shape[3:] not in ((), volume.shape[3:]):
        raise InputError(
            f"with spatial_dims=3, the PSF must be (kh, kw, kd), or (kh, kw, kd, C) for one per "
            f"channel; got {kernels.shape} for y of shape {volume.shape}"
        )
    require_finite(volume, "volume")
    require_finite(kernels, "PSF")
    lengths = np.ones(3) if spacing is None else np.array(validate_spacing(spacing, 3), float)

    layout, plans = VolumeChannels(), []
    for index, part in enumerate(layout.split(volume)):
        raw: Any = kernels[..., index] if kernels.ndim == 4 else kernels
        kernel, psf_report = clean_volume_psf(raw, part.shape)
        problem, solve, report = plan_volume_deblurring(
            part, kernel.astype(part.dtype), method, lam, sigma, lengths
        )
        plans.append((problem, solve, report | {"psf": psf_report}))
    report = Report.stack([report for *_, report in plans]) | {"method": name, "spatial_dims": 3}
    return PreparedJob(volume, [(problem, solve) for problem, solve, _ in plans], report, layout)
