"""Coil sensitivities from the fully sampled center of k-space."""

import numpy as np
from jaxtyping import ArrayLike, Bool, Complex

from pnpjax.errors import InputError

_MIN_CALIBRATION, _MAX_CALIBRATION, _KERNEL = 8, 32, 6  # sides, in samples
_MIN_SINGULAR_VALUE = 0.02  # of the largest
_POWER_ITERATIONS = 12


def estimate_sensitivities(kspace: ArrayLike) -> Complex[np.ndarray, "h w coils"]:
    """Estimate coil sensitivities of unit norm at each pixel, by ESPIRiT.

    They are the dominant eigenvectors of the projection onto the span of the calibration patches.
    Their common phase is that of the low-resolution image, so the image left to find is nearly
    real. Uecker et al., "ESPIRiT: an eigenvalue approach to autocalibrating parallel MRI" (2014).

    Args:
        kspace: (H, W, coils), with the zero frequency at [0, 0] and zero where nothing was
            measured. At least the central 8 × 8 frequencies must be measured.

    Example:
        >>> coils = np.random.default_rng(0).random((16, 16, 1)) * [3, 4j]
        >>> maps = estimate_sensitivities(np.fft.fft2(coils, axes=(0, 1)))
        >>> round(float(maps[5, 5, 1].imag), 2)
        0.8
    """
    from scipy import fft

    kspace = np.asarray(kspace)
    shape, coil_count = kspace.shape[:2], kspace.shape[2]
    rows, columns = find_calibration_region(np.any(kspace != 0, axis=2))
    region = np.ix_(rows, columns)
    center = (kspace[region] / abs(kspace).max()).astype(complex)
    side = min(_KERNEL, min(center.shape[:2]) // 2)
    patches = np.lib.stride_tricks.sliding_window_view(center, (side, side), (0, 1))
    patches = patches.reshape(-1, coil_count * side**2)
    _, values, vectors = np.linalg.svd(patches, full_matrices=False)
    kernels = vectors[values > _MIN_SINGULAR_VALUE * values[0]]

    # The projection, averaged over a patch's positions, is a convolution between coils.
    projection = (kernels.T @ kernels.conj()).reshape((coil_count, side, side) * 2)
    lags = np.zeros((2 * side - 1, 2 * side - 1, coil_count, coil_count), np.complex64)
    for row, column in np.ndindex(side, side):
        window = np.s_[
            side - 1 - row : 2 * side - 1 - row, side - 1 - column : 2 * side - 1 - column
        ]
        lags[window] += projection[..., row, column].transpose(1, 2, 0, 3) / side**2
    down, across = (
        np.exp(2j * np.pi * np.outer(np.arange(n), np.arange(1 - side, side)) / n) for n in shape
    )
    lags = np.einsum("wb,abcd->awcd", across, lags).astype(np.complex64)

    smooth = np.zeros(kspace.shape, np.complex64)
    smooth[region] = (
        center * np.outer(*(np.hanning(n + 2)[1:-1] for n in center.shape[:2]))[..., None]
    )
    maps = np.asarray(fft.ifft2(smooth, axes=(0, 1)))
    for phases, row_maps in zip(down.astype(np.complex64), maps, strict=True):
        matrices, vector = np.tensordot(phases, lags, 1), row_maps
        for _ in range(
            _POWER_ITERATIONS
        ):  # they keep the start's phase: the matrices are Hermitian
            vector = np.matvec(matrices, vector)
            vector /= np.linalg.norm(vector, axis=1, keepdims=True) + 1e-30
        row_maps[:] = vector
    return maps


def find_calibration_region(sampled: Bool[np.ndarray, "h w"]) -> tuple[np.ndarray, np.ndarray]:
    """Return the signed frequencies of a fully sampled rectangle about [0, 0], for each axis."""
    bounds = np.array([[0, 1], [0, 1]])
    for _ in range(_MAX_CALIBRATION // 2):
        for axis, end in np.ndindex(2, 2):
            grown = bounds.copy()
            grown[axis, end] += 2 * end - 1
            fits = np.ptp(grown[axis]) <= min(_MAX_CALIBRATION, sampled.shape[axis])
            if fits and sampled[np.ix_(np.arange(*grown[0]), np.arange(*grown[1]))].all():
                bounds = grown
    sides = np.ptp(bounds, axis=1)
    if sides.min() < _MIN_CALIBRATION:
        raise InputError(
            f"coils=True needs a fully sampled center of at least {_MIN_CALIBRATION} × "
            f"{_MIN_CALIBRATION} frequencies to estimate sensitivities, got {sides[0]} × {sides[1]}"
        )
    return np.arange(*bounds[0]), np.arange(*bounds[1])
