"""Tikhonov deconvolution with an unknown, non-periodic boundary."""

import equinox as eqx
from jaxtyping import Array, Float

from pnpjax._arrays import Scalar, as_inexact
from pnpjax.deconvolution.filters import (
    Image,
    ImageLike,
    PsfLike,
    make_blur,
    tikhonov_filter,
    validate_lam,
)
from pnpjax.deconvolution.noise_model import estimate
from pnpjax.errors import InputError
from pnpjax.operators import Blur, fourier

CG_STEPS = 20


def tikhonov(
    y: ImageLike,
    psf: PsfLike,
    lam: Scalar | None = None,
    *,
    smoother: str = "laplacian",
    steps: int = CG_STEPS,
    spatial_dims: int = 2,
) -> Image:
    """Minimize ½‖crop(Hx) − y‖² + ½λ‖Cx‖² on a grid that extends beyond the frame, and crop.

    Reeves, "Fast image restoration without boundary artifacts" (2005).

    Args:
        y: The blurred image.
        psf: The kernel, or one per channel, with its origin at `shape // 2`.
        lam: The weight λ. By default `estimate` chooses it, for the Laplacian only.
        smoother: C, as in `tikhonov_filter`.
        steps: Steps of preconditioned conjugate gradients, from `padded_tikhonov`.
        spatial_dims: 2 for an image, 3 for a volume.

    Example:
        >>> import jax.numpy as jnp
        >>> tikhonov(jnp.ones((20, 30, 3)), jnp.ones((5, 5)) / 25).shape
        (20, 30, 3)
    """
    y = as_inexact(y)
    blur = make_blur(y, psf, spatial_dims, "unknown")
    if lam is None and smoother != "laplacian":
        raise InputError(f"smoother={smoother!r} requires lam; choose_lam can select it")
    weight = estimate(y, blur.psf, spatial_dims=spatial_dims).lam if lam is None else lam
    return blur.crop(tikhonov_beyond_frame(blur, y, validate_lam(weight, y), smoother, steps))


def padded_tikhonov(
    blur: Blur, y: ImageLike, lam: Scalar, *, smoother: str = "laplacian"
) -> Float[Array, "..."]:
    """The Tikhonov filter on the input grid of `blur`, with ramps in the unobserved border of `y`.

    It costs one FFT solve, and is a good start for any solver with an unknown boundary.

    Example:
        >>> import jax.numpy as jnp
        >>> blur = Blur(jnp.ones((5, 5)) / 25, (60, 60), boundary="unknown")
        >>> padded_tikhonov(blur, jnp.ones((60, 60)), 0.01).shape
        (64, 64)
    """
    padded = blur.frame.initial_guess(as_inexact(y))
    return tikhonov_filter(padded, blur.psf, lam, smoother=smoother, spatial_dims=blur.spatial_dims)


@eqx.filter_jit
def tikhonov_beyond_frame(
    blur: Blur, y: Array, lam: Array, smoother: str = "laplacian", steps: int = CG_STEPS
) -> Array:
    """The solution of `tikhonov` on the whole input grid of `blur`."""
    start = padded_tikhonov(blur, y, lam, smoother=smoother)
    penalty = lam * fourier.smoother_spectrum(smoother, start.shape, start.dtype, blur.spatial_dims)
    return blur.data_step(y, steps)(0 * start, penalty, start)
