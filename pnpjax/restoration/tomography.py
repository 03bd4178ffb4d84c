"""The tomography problem: one calibrated slice, on a detector extended about the axis."""

from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pnpjax.denoisers.noise_model import NoiseModel
from pnpjax.estimation.scan_geometry import compute_missing_wedge, plan_extension
from pnpjax.estimation.sinogram import Angles, Scan, Sinogram, estimate_ray_noise
from pnpjax.estimation.stripes import Stripes, estimate_stripes
from pnpjax.estimation.transmission import Calibration
from pnpjax.fidelity import DataTerm, LeastSquares
from pnpjax.operators import Radon
from pnpjax.operators.radon import make_view_filter
from pnpjax.restoration.problem import Problem
from pnpjax.restoration.ray_solve import RayErrors
from pnpjax.restoration.scaling import Scaling, compute_peak

_MAX_SAMPLE_SIDE = 192


class TomographyProblem(Problem):
    """calibration(y) = Ax + stripes + noise. A tile's `y` is extended by `padding` bins.

    Attributes:
        radon: The projector from the solve's grid to the extended detector.
        calibration: The map from `y` to line integrals.
        errors: The weights and error levels of the extended sinogram, normalized.
        stripes: The first estimate of each bin's bias, normalized.
        taper: The factor of each ray in the back-projection that is the start.
        is_signed: Whether the image may be negative.
        is_truncated: Whether the object extends past the detector.
        is_checked: Whether the result should fit `y`. A back-projection need not.
        size: The side of the result.
    """

    radon: Radon
    calibration: Calibration
    errors: RayErrors
    stripes: Stripes
    taper: Any
    is_signed: Any
    is_truncated: Any
    is_checked: Any
    padding: tuple[int, ...] = eqx.field(static=True)
    size: int = eqx.field(static=True)

    @classmethod
    def from_slice(
        cls,
        y: Sinogram,
        weights: Sinogram,
        calibration: Calibration,
        *,
        angles: Angles,
        axis: float,
        size: int,
        sigma: float | None,
        rings: bool,
        is_checked: bool,
    ) -> Self:
        """Estimate a slice's stripes, noise, extent and contrast. The contrast of air is zero."""
        lines = calibration.apply(y)
        peak, scan = compute_peak(lines), Scan.normalize(lines, weights)
        stripes = estimate_stripes(scan.y, axis) if rings else Stripes.make_zero(len(y))
        scan, noise = estimate_ray_noise(scan._replace(y=stripes.subtract(scan.y)), angles)
        noise = noise if sigma is None else sigma / peak
        padding, taper, _, is_truncated = plan_extension(scan, angles, axis, noise)
        side = len(taper)
        if not is_truncated and size < side and scan.is_within_square(size, angles, axis, noise):
            side = size
        radon = Radon(
            angles, (side, side), detectors=len(taper), axis=np.float32(axis + padding[0])
        )
        taper = np.float32(taper)
        extended = np.pad(np.float32(scan.y), [padding, (0, 0)], "edge")
        contrast = _estimate_contrast(radon, angles, taper * extended, side == size < len(y))
        unit = contrast or 1.0
        errors = RayErrors(
            np.pad(np.float32(scan.weights), [padding, (0, 0)]),
            *np.float32([noise / unit, stripes.level / unit, compute_missing_wedge(angles)]),
        )
        return cls(  # pyright: ignore[reportCallIssue]
            *(y, Scaling(0.0, peak * contrast), NoiseModel(peak * noise), radon, calibration),
            *(errors, Stripes(*(np.float32(value / unit) for value in stripes)), taper),
            *(*np.array([scan.is_signed(noise), is_truncated, is_checked]), padding, size),
            margin=None,
        )

    def summarize(self) -> dict[str, Any]:
        """Return the report's entries about this slice."""
        return {
            "truncated": self.is_truncated,
            "offset": self.calibration.offset,
            "stripes": float(self.stripes.level) * self.scaling.contrast,
        }

    def build_operator(self) -> Radon:
        return self.radon

    def build_data_term(self) -> DataTerm:
        return LeastSquares(self.radon, self._extend(self.y - self.stripes.spikes))

    def compute_start(self, data: DataTerm) -> Array:
        extended = self.taper * self._extend(self.stripes.subtract(self.y))
        is_square = self.radon.input_shape[0] == self.size < len(self.y)
        x = self.radon.filtered_back_projection(extended, "hamming")
        offsets = jnp.arange(len(x)) - len(x) // 2
        return x if is_square else x * _is_in_circle(offsets[:, None], offsets, len(x))

    def extract_image(self, x: Any) -> Array:
        image = jnp.pad(x.image, max(self.size - len(x.image), 0))
        first = len(image) // 2 - self.size // 2
        return image[first : first + self.size, first : first + self.size]

    def compute_levels(self, data: DataTerm, x: Any) -> dict[str, Float[Array, ""]]:
        return {"sigma": x.noise, "residual": x.residual}

    def normalize(self) -> Any:
        return self.scaling.normalize(self.calibration.apply(self.y)).astype(np.float32)

    @property
    def model_error(self) -> float:
        return self.errors.model_error if self.is_checked else np.inf

    def _extend(self, y: Array) -> Array:
        return jnp.pad(y, [self.padding, (0, 0)], "edge")


def _is_in_circle(rows: Any, columns: Any, side: int) -> Any:
    """Whether all views cover the pixels at these offsets from the axis."""
    return 4 * (rows**2 + columns**2) <= side**2


def _estimate_contrast(radon: Radon, angles: Angles, y: Sinogram, is_square: bool) -> float:
    """The 99.9% quantile of a smoothed back-projection's magnitude, at a sample of the pixels.

    It interpolates in NumPy, since `radon` would compile for longer than this takes.
    """
    side, (length, response) = radon.input_shape[0], make_view_filter(len(y), "hamming")
    response *= np.exp(-2 * (np.pi * np.fft.rfftfreq(length)) ** 2)  # a Gaussian of width 1
    views = np.fft.irfft(np.fft.rfft(y.T, length) * response, length)[:, : len(y)]
    offsets = np.arange(0, side, -(-side // _MAX_SAMPLE_SIDE)) - side // 2
    rows, bins, x = offsets[:, None], np.arange(len(y)) - np.asarray(radon.axis), 0.0
    weighted = np.asarray(radon.view_weights)[:, None] * views
    for view, angle in zip(weighted, np.deg2rad(angles), strict=True):
        x += np.interp(offsets * np.cos(angle) - rows * np.sin(angle), bins, view, 0, 0)
    magnitudes = np.abs(x) * (is_square | _is_in_circle(rows, offsets, side))
    return float(np.quantile(magnitudes, 0.999)) or float(magnitudes.max())
