"""The classical filters, for a blur with a periodic boundary."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import (
    Scalar,
    as_inexact,
    cast_to_precision_of,
    get_concrete_values,
    safe_divide,
)
from pnpjax.errors import InputError
from pnpjax.operators import Blur, fourier

Image = Float[Array, "..."]
ImageLike = Float[ArrayLike, "..."]
PsfLike = Float[ArrayLike, "..."]


def inverse_filter(y: ImageLike, psf: PsfLike, *, spatial_dims: int = 2) -> Image:
    """X = Y / H, or zero where H is zero to within rounding. It amplifies any noise.

    Example:
        >>> y = jnp.array([[3.0, 1.0, 0.0, 0.0]])
        >>> abs(inverse_filter(y, jnp.array([[0.0, 0.75, 0.25]]))).round(4).tolist()
        [[4.0, 0.0, 0.0, 0.0]]
    """
    y = as_inexact(y)
    return _apply_filter(make_blur(y, psf, spatial_dims), y, jnp.zeros((), y.dtype))


def wiener_filter(
    y: ImageLike, psf: PsfLike, noise_to_signal: Float[ArrayLike, "..."], *, spatial_dims: int = 2
) -> Image:
    """X = H* Y / (|H|² + N/S), the linear filter of least mean squared error (Wiener, 1949).

    Args:
        y: The blurred image.
        psf: The kernel, or one per channel, with its origin at `shape // 2`.
        noise_to_signal: N/S, the power of the noise over that of the sharp image: a number, or
            one for each frequency, laid out as by `fftn` or `rfftn`.
        spatial_dims: 2 for an image, 3 for a volume.

    Example:
        >>> wiener_filter(jnp.ones((1, 2)), jnp.ones((1, 1)), 3.0).tolist()
        [[0.25, 0.25]]
    """
    y = as_inexact(y)
    blur = make_blur(y, psf, spatial_dims)
    ratio = validate_weight(noise_to_signal, y, "noise_to_signal")
    if ratio.ndim:
        full, channels = y.shape[:spatial_dims], y.shape[spatial_dims:]
        half = (*full[:-1], full[-1] // 2 + 1)
        if ratio.shape not in (full, half, full + channels, half + channels):
            raise InputError(
                f"noise_to_signal must be a number or of shape {full} or {half}, got {ratio.shape}"
            )
        ratio = jnp.expand_dims(ratio[tuple(map(slice, half))], range(ratio.ndim, y.ndim))
    return _apply_filter(blur, y, ratio)


def tikhonov_filter(
    y: ImageLike, psf: PsfLike, lam: Scalar, *, smoother: str = "laplacian", spatial_dims: int = 2
) -> Image:
    """X = H* Y / (|H|² + λ|C|²), which minimizes ½‖Hx − y‖² + ½λ‖Cx‖².

    This is the constrained least squares filter (Hunt, 1973). For a photograph, whose blur is
    not periodic, use `tikhonov`.

    Args:
        y: The blurred image.
        psf: The kernel, or one per channel, with its origin at `shape // 2`.
        lam: The weight λ; `choose_lam` finds one.
        smoother: C: `"laplacian"` (5-point, or 7-point in 3-D), `"gradient"`, or `"identity"`,
            which suits point sources.
        spatial_dims: 2 for an image, 3 for a volume.

    Example:
        >>> tikhonov_filter(jnp.ones((1, 2)), jnp.ones((1, 1)), 1.0, smoother="identity").tolist()
        [[0.5, 0.5]]
    """
    y = as_inexact(y)
    return _apply_tikhonov(make_blur(y, psf, spatial_dims), y, validate_lam(lam, y), smoother)


def make_blur(y: Array, psf: PsfLike, spatial_dims: int = 2, boundary: str = "periodic") -> Blur:
    """Return the blur operator whose output is `y`, in the precision of `y`."""
    psf = as_inexact(psf)
    if jnp.iscomplexobj(y) or jnp.iscomplexobj(psf):
        raise InputError(f"y and psf must be real, got {y.dtype} and {psf.dtype}")
    return Blur(cast_to_precision_of(y, psf), y.shape, boundary, spatial_dims=spatial_dims)


def validate_weight(weight: ArrayLike, y: Array, name: str) -> Array:
    """Cast `weight` to the precision of `y`; raise `InputError` if it is concrete and negative."""
    weight = as_inexact(weight).astype(y.real.dtype)
    values = get_concrete_values(weight)
    if values is not None and (values < 0).any():
        raise InputError(f"{name} must not be negative, got {values.min():g}")
    return weight


def validate_lam(lam: Scalar, y: Array) -> Float[Array, ""]:
    """As `validate_weight`, for a scalar."""
    lam = validate_weight(lam, y, "lam")
    if lam.ndim:
        raise InputError(f"lam must be one number, got shape {lam.shape}; use jax.vmap for several")
    return lam


@eqx.filter_jit
def _apply_tikhonov(blur: Blur, y: Array, lam: Array, smoother: str) -> Array:
    penalty = fourier.smoother_spectrum(smoother, y.shape, y.dtype, blur.spatial_dims)
    return _apply_filter(blur, y, lam * penalty)


@jax.jit
def _apply_filter(blur: Blur, y: Array, penalty: Array) -> Array:
    convolution = blur.convolution
    total = convolution.power + penalty
    max_gain = jnp.abs(blur.psf).sum(range(blur.spatial_dims))
    min_total = (4 * jnp.finfo(y.dtype).eps * max_gain) ** 2
    gain = convolution.transfer.conj() * safe_divide(1, jnp.where(total < min_total, 0, total))
    return convolution.to_image(gain * convolution.to_spectrum(y))
