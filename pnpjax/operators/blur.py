"""Blur by a point spread function."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from pnpjax._arrays import Shape, as_inexact, get_concrete_values
from pnpjax.errors import InputError, require_choice
from pnpjax.operators import fourier
from pnpjax.operators.base import Bounds, DataStep, Identity, LinearOperator, Signal, as_shape
from pnpjax.operators.border import FramedConvolution
from pnpjax.operators.convolution import Convolution
from pnpjax.operators.sampling import Crop, Downsample


class Blur(LinearOperator):
    """Convolution: (Ax)[i] = Σⱼ psf[j] · x[i + center − j], with the center at index `k // 2`.

    With `boundary="periodic"` the image wraps around and the data step is exact. A photograph
    does not wrap: light from outside the frame leaks into it. `boundary="unknown"` solves for
    that border too, so its input is larger than `shape`; `crop` cuts a result back to the frame
    (Almeida and Figueiredo, "Deconvolving images with unknown boundaries", 2013).

    Args:
        psf: The kernel, used as given: (kh, kw), or (kh, kw, C) for one per channel.
        shape: The shape of the blurred image, (H, W) or (H, W, C).
        boundary: `"periodic"` or `"unknown"`.
        spatial_dims: 3 for a volume, (H, W, D) or (H, W, D, C), with a kernel (kh, kw, kd) or
            (kh, kw, kd, C).
        extent: With an unknown boundary, the sides of a blurred image that was padded with zeros
            at its far edges, up to `shape`. Images of different sizes then share one program.

    Example:
        >>> A = Blur(jnp.ones((5, 5)) / 25, (60, 60), boundary="unknown")
        >>> A.input_shape, A(jnp.ones(A.input_shape)).shape
        ((64, 64), (60, 60))
    """

    psf: Float[Array, "..."]
    extent: Int[Any, " axes"] | None
    input_shape: Shape = eqx.field(static=True)
    output_shape: Shape = eqx.field(static=True)
    spatial_dims: int = eqx.field(static=True)

    def __init__(
        self,
        psf: ArrayLike,
        shape: Shape,
        boundary: str = "periodic",
        *,
        spatial_dims: int = 2,
        extent: Int[Any, " axes"] | None = None,
    ) -> None:
        require_choice("boundary", boundary, ("periodic", "unknown"))
        if extent is not None and boundary == "periodic":
            raise InputError('extent needs boundary="unknown"')
        self.psf, self.spatial_dims, shape = as_inexact(psf), spatial_dims, as_shape(shape)
        _check_psf(self.psf, shape, spatial_dims)
        self.input_shape, self.output_shape, self.extent = shape, shape, extent
        if boundary == "unknown":
            sides = compute_grid_sides(self.psf.shape[:spatial_dims], shape[:spatial_dims])
            self.input_shape = (*sides, *shape[spatial_dims:])

    @property
    def convolution(self) -> Convolution:
        """The periodic convolution on the input's grid."""
        shape, dims = self.input_shape, self.spatial_dims
        return Convolution(fourier.transfer_function(self.psf, shape, dims), shape, dims)

    @property
    def frame(self) -> LinearOperator:
        """The operator that keeps the observed part of the input's grid."""
        if self.input_shape == self.output_shape and self.extent is None:
            return Identity(self.input_shape)
        corner = tuple((size - 1) // 2 for size in self.psf.shape[: self.spatial_dims])
        return Crop(self.input_shape, self.output_shape, corner, self.extent)

    def crop(self, x: ArrayLike) -> Signal:
        """The part of an estimate that lies inside the frame."""
        return self.frame(x)

    def prepare(self) -> LinearOperator:
        frame, convolution = self.frame, self.convolution
        return FramedConvolution(frame, convolution) if isinstance(frame, Crop) else convolution

    def apply(self, x: Signal) -> Signal:
        return self.prepare().apply(x)

    def apply_adjoint(self, y: Signal) -> Signal:
        return self.prepare().apply_adjoint(y)

    def initial_guess(self, y: Signal) -> Signal:
        return self.prepare().initial_guess(y)

    def spectrum_bounds(self) -> Bounds | None:
        return self.prepare().spectrum_bounds()

    def data_step(self, y: Signal, cg_steps: int | None = None) -> DataStep:
        return self.prepare().data_step(y, cg_steps)


def compute_grid_sides(psf_sides: Shape, frame_sides: Shape) -> Shape:
    """The sides of the periodic grid that holds a frame and its unknown border."""
    pairs = zip(psf_sides, frame_sides, strict=True)
    return tuple(fourier.fast_length(side + taps - 1) for taps, side in pairs)


def blur_and_downsample(
    psf: ArrayLike, shape: Shape, factor: int, boundary: str = "periodic"
) -> LinearOperator:
    """Ax = (psf ⊛ x)[::factor, ::factor] on a fine grid of this `shape`: super-resolution.

    Example:
        >>> blur_and_downsample(jnp.ones((3, 3)) / 9, (12, 12), 3).output_shape
        (4, 4)
    """
    return Downsample(shape, factor) @ Blur(psf, shape, boundary)


def gaussian_psf(size: int, width: float) -> Float[Array, "size size"]:
    """exp(−r² / 2 width²) about index `size // 2`, scaled to sum to 1. Differentiable in `width`.

    Example:
        >>> gaussian_psf(9, 1.6).shape
        (9, 9)
    """
    profile = jnp.exp(-0.5 * ((jnp.arange(size) - size // 2) / width) ** 2)
    return jnp.outer(profile, profile) / profile.sum() ** 2


def _check_psf(psf: Array, shape: Shape, dims: int) -> None:
    if dims not in (2, 3):
        raise InputError(f"spatial_dims must be 2 or 3, got {dims!r}")
    if len(shape) not in (dims, dims + 1):
        axes = "H, W" if dims == 2 else "H, W, D"
        raise InputError(f"with spatial_dims={dims}, shape is ({axes}) or ({axes}, C), not {shape}")
    if psf.ndim < dims or psf.shape[dims:] not in ((), shape[dims:]):
        raise InputError(
            f"a PSF of shape {psf.shape} does not fit shape {shape} with spatial_dims={dims}"
        )
    if any(psf.shape[axis] > shape[axis] for axis in range(dims)):
        raise InputError(f"the PSF, {psf.shape[:dims]}, is larger than the image, {shape[:dims]}")
    values = get_concrete_values(psf)
    if values is not None and not np.isfinite(values).all():
        raise InputError("the PSF contains NaN or infinite values")
