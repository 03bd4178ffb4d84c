"""The layout, mask, noise and symmetry of k-space, estimated from its values.

Results have the zero frequency at [0, 0], and a last axis of slices.
"""

import numpy as np
from jaxtyping import Bool, Complex, Float

from pnpjax.errors import InputError

KSpace = Complex[np.ndarray, "h w *slices"]
Sampled = Bool[np.ndarray, "h w *slices"]

_AXES = (0, 1)
_LOW_FREQUENCY = 0.125  # cycles per pixel
_MIN_ENERGY_RATIO = 2.0  # between the two candidate positions of the zero frequency
_MIN_SEAM_RATIO, _MIN_SPREAD_RATIO = 1.5, 2.5
_LOW_PAIR_COUNT = 64
_ROUNDING_ERROR = 1e-5
_DECAY_EXPONENT = 3  # of an image's power with frequency


def locate_dc(y: KSpace) -> str:
    """`"corner"` or `"centre"`: where the energy is."""
    energy = np.abs(y / np.abs(y).max()) ** 2
    is_low = _compute_radius(y.shape) < _LOW_FREQUENCY
    corner, centre = energy[is_low].sum(), np.fft.ifftshift(energy, _AXES)[is_low].sum()
    if max(corner, centre) <= _MIN_ENERGY_RATIO * min(corner, centre):
        raise InputError(
            "the k-space is strong neither at its centre nor in its corners; pass dc as "
            "centre or corner, to say where the zero frequency is"
        )
    return "corner" if corner > centre else "centre"


def align_mask(y: KSpace, given: Sampled | None, dc: str) -> tuple[Sampled, str]:
    """The measured frequencies of `y`, and where the mask `given` has the zero frequency."""
    has_value = y != 0
    if given is None:
        return has_value, dc
    layouts = {"corner": given, "centre": np.fft.ifftshift(given, _AXES)}
    other = "centre" if dc == "corner" else "corner"
    hits = {name: np.sum(candidate & has_value) for name, candidate in layouts.items()}
    if hits[dc] != hits[other]:
        layout = dc if hits[dc] > hits[other] else other
    else:  # there are values everywhere, but a mask favours low frequencies
        is_low = _compute_radius(y.shape) < _LOW_FREQUENCY
        is_denser = layouts[other][is_low].sum() > 1.25 * layouts[dc][is_low].sum()
        layout = other if is_denser else dc
    if not hits[layout] > 0.6 * given.sum():
        raise InputError(
            "the mask does not fit the k-space, which is zero at many of its samples; it must be "
            "non-zero where a frequency was measured, or be left out"
        )
    return layouts[layout] & has_value, layout


def estimate_origin(y: KSpace) -> str | None:
    """`"corner"` if `ifft2(y)` is the image, `"centre"` if it needs `fftshift`, or else `None`.

    The border of an image is featureless, as around a patient, or discontinuous with the opposite
    border, as in a photograph. Evidence for both layouts is ambiguous.
    """
    from scipy import fft, ndimage

    image = np.linalg.norm(np.asarray(fft.ifft2(y / np.abs(y).max(), axes=_AXES)), axis=2)
    smooth = ndimage.gaussian_filter(image, max(min(image.shape) / 128, 1), mode="wrap")
    seams, spreads = {}, {}
    for name, position in [("corner", 0), ("centre", 1)]:
        rows = [-position * (side // 2) for side in image.shape]
        seams[name] = np.array([_measure_seam(image, rows[0]), _measure_seam(image.T, rows[1])])
        border = np.r_[smooth[rows[0]], smooth[:, rows[1]]]
        spreads[name] = border.std() + 0.02 * smooth.std()
    votes = [
        name
        for name, other in [("corner", "centre"), ("centre", "corner")]
        if np.any(seams[name] > _MIN_SEAM_RATIO * np.maximum(seams[other], 1))
        or _MIN_SPREAD_RATIO * spreads[name] < min(spreads[other], smooth.std())
    ]
    return votes[0] if len(votes) == 1 else None


def estimate_slice_noise(y: KSpace, sampled: Bool[np.ndarray, "h w"]) -> tuple[float, bool]:
    """The RMS noise over the coils of one slice, and whether the image of each is real."""
    peak = float(np.abs(y).max())
    planes = np.moveaxis(np.atleast_3d(y / peak), 2, 0)
    levels, are_real = np.transpose([_estimate_plane_noise(k, sampled) for k in planes])
    return peak * _compute_rms(levels), bool(are_real.all())


def _estimate_plane_noise(
    y: Complex[np.ndarray, "h w"], sampled: Bool[np.ndarray, "h w"]
) -> tuple[float, bool]:
    """The noise in each of the real and imaginary parts, and whether the image is real.

    A real image has y(−k) = conj y(k), so that what differs between the two is pure noise.
    """
    radius = _compute_radius(y.shape)
    values = y[sampled][np.argsort(radius[sampled])]
    bound, floor = _estimate_outer_noise(values, np.sort(radius[sampled]))
    index = np.arange(y.size).reshape(y.shape)
    paired = sampled & _mirror_spectrum(sampled) & (index < _mirror_spectrum(index))
    order = np.argsort(radius[paired])
    differences = np.abs(y - _mirror_spectrum(y).conj())[paired][order] / 2
    if not differences.size:
        return floor, False
    noise, lowest = _compute_rms(differences), slice(_LOW_PAIR_COUNT)
    rounding = _ROUNDING_ERROR * _compute_rms(y[paired][order][lowest])
    is_real = _compute_rms(differences[lowest]) <= 1.4 * min(noise, bound) + rounding
    return (noise, True) if is_real else (min(floor, noise), False)


def _estimate_outer_noise(values: np.ndarray, radii: np.ndarray) -> tuple[float, float]:
    """The level of the highest frequencies, and what is left once the image's decay is removed."""
    if len(values) < 20:
        return 0.0, 0.0
    inner = slice(len(values) * 6 // 10, len(values) * 8 // 10)
    outer = slice(len(values) * 19 // 20, None)
    near, far = (float(np.median(np.abs(values[part]) ** 2)) / np.log(4) for part in (inner, outer))
    decay = max(float(np.median(radii[outer]) / np.median(radii[inner])) ** _DECAY_EXPONENT, 1.5)
    return far**0.5, float(np.clip(far - (near - far) / (decay - 1), far / 2, far)) ** 0.5


def _measure_seam(image: Float[np.ndarray, "h w"], row: int) -> float:
    """The difference between rows `row` − 1 and `row`, over the mean of those nearby."""
    # The square root favors a difference along the whole row over a large one in a few columns.
    jumps = np.sqrt(np.abs(image - np.roll(image, 1, axis=0))).mean(axis=1) ** 2
    nearby = jumps.take(row + np.r_[-6:-1, 2:7], mode="wrap").mean()
    return float(jumps[row] / max(nearby, 0.8 * jumps.mean(), np.finfo(float).tiny))


def _compute_radius(shape: tuple[int, ...]) -> Float[np.ndarray, "h w"]:
    return np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.fftfreq(shape[1]))


def _mirror_spectrum(spectrum: np.ndarray) -> np.ndarray:
    return np.roll(spectrum[::-1, ::-1], 1, _AXES)


def _compute_rms(values: np.ndarray) -> float:
    return float(np.mean(np.abs(values) ** 2)) ** 0.5
