"""From a noise model to the per-measurement weights and constraints of a data term."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Float

from pnpjax.denoisers.impulses import filter_median
from pnpjax.denoisers.noise_model import NoiseModel
from pnpjax.estimation import find_outliers
from pnpjax.restoration.scaling import compute_peak

_MIN_LINE_FRACTION = 0.25


class Defects(NamedTuple):
    """How the measurements depart from white Gaussian noise.

    Attributes:
        repaired: The image with each outlier replaced by its 3×3 median, for estimators.
        weights: The `weights` of a `Problem`, or `None` if all are 1.
        clipping: The `clipping` of a `Problem`, or `None` if nothing is clipped.
    """

    repaired: Float[np.ndarray, "h w c"]
    weights: Float[np.ndarray, "h w c"] | None
    clipping: np.ndarray | None

    @property
    def fields(self) -> dict[str, Any]:
        """The keyword arguments of `Problem`."""
        return {"weights": self.weights, "clipping": self.clipping}

    @property
    def report(self) -> dict[str, int]:
        """The numbers of rejected and of clipped values."""
        return {
            "rejected": 0 if self.weights is None else int(np.sum(self.weights == 0)),
            "clipped": 0 if self.clipping is None else int(np.count_nonzero(self.clipping)),
        }


def find_defects(
    y: Float[np.ndarray, "h w c"], noise: NoiseModel, psf: ArrayLike | None = None
) -> Defects:
    """The inverse-variance weights, outliers and clipped values of `y` under `noise`."""
    peak = compute_peak(y)
    image, relative_noise = np.asarray(y / peak, np.float32), noise.rescale(peak)
    is_outlier = find_outliers(image, relative_noise, psf)
    # Beside an edge a single defect is undetectable, but the rest of its line identifies it.
    min_fraction = _MIN_LINE_FRACTION + is_outlier.mean()
    is_bad_column, is_bad_row = (
        is_outlier.mean(axis, keepdims=True) > min_fraction for axis in (0, 1)
    )
    is_outlier = is_outlier | is_bad_column | is_bad_row
    repaired, weights = y, None
    if is_outlier.any() or np.any(noise.gain):
        median = filter_median(image)
        repaired = np.where(is_outlier, peak * median.astype(y.dtype), y)
        weights = np.where(noise.gain > 0, relative_noise.compute_weights(median), 1) * ~is_outlier
        weights = weights.astype(np.float32)
    is_low, is_high = noise.find_clipped(y)
    clipping = (is_high.astype(np.int8) - is_low) * ~is_outlier
    return Defects(repaired, weights, clipping if clipping.any() else None)
