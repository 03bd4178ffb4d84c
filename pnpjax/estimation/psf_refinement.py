"""Semi-blind estimation: the parameters of a PSF that best explain an image's local spectra."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import expm
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array, ArrayLike, Float, PyTree

from pnpjax._arrays import as_inexact, matmul
from pnpjax.errors import InputError
from pnpjax.estimation.patch_spectra import PatchSpectra
from pnpjax.estimation.volume_psf import crop_center

_MAX_SIDE, _MIN_SIDE = 384, 32
_SEARCH_OFFSETS = np.linspace(-0.6, 0.6, 17)  # relative changes, tried before the gradient steps
_MAX_GRADIENT_STEPS = 15
_SUBPIXELS = 4
_MIN_PATCH_SIDE, _MAX_PATCH_SIDE = 36, 96
_PATCH_SIDE_PER_WIDTH = 14  # the width is the initial kernel's largest standard deviation


class RefinedPSF(NamedTuple):
    """The result of `refine_psf`.

    Attributes:
        psf: The refined kernel, with a sum of 1.
        params: The refined parameters. For an array PSF, the 2×2 matrix that maps offsets
            (row, column) in the given kernel to offsets in the refined one.
    """

    psf: Float[np.ndarray, "rows columns"]
    params: PyTree


def refine_psf(
    y: ArrayLike, psf: ArrayLike | Callable[[Any], Array], params: PyTree = None
) -> RefinedPSF:
    """Correct an approximate PSF from the blurred image alone, with no ground truth.

    It maximizes Whittle's likelihood of the spectra |H|²·S + σ² of the image's patches, where the
    sharp power S is a mixture of power laws, from isotropic texture to straight edges. A search
    over ±60% of each parameter is followed by L-BFGS. Blur that was already in the scene counts as
    part of the PSF. Whittle, "The analysis of multiple stationary time series" (1953).

    Args:
        y: The blurred image, (H, W) or (H, W, C). Its central 384×384 pixels are used.
        psf: A differentiable function from `params` to a kernel of fixed shape; or an array, such
            as a measured PSF, which is stretched, sheared and rotated about `shape // 2`.
        params: The start, for a function: a number or any pytree of floats.

    Example:
        >>> import pnpjax as pj
        >>> scene = np.random.default_rng(0).normal(size=(64, 64)).cumsum(0).cumsum(1)
        >>> y = pj.operators.Blur(np.ones((1, 5)) / 5, scene.shape)(scene)
        >>> refine_psf(y, np.ones((1, 7))).params.shape
        (2, 2)
    """
    from scipy import optimize

    image = crop_center(np.atleast_3d(as_inexact(y)).mean(2), _MAX_SIDE)
    if np.ndim(y) not in (2, 3) or min(image.shape) < _MIN_SIDE or not np.isfinite(image).all():
        raise InputError(
            f"y must be a finite (H, W) or (H, W, C) image with H, W ≥ {_MIN_SIDE} to refine a "
            f"PSF, got shape {np.shape(y)}"
        )
    if callable(psf) == (params is None):
        raise InputError("pass params with a PSF function, and no params with a PSF array")
    family = _Parametric(psf, params) if callable(psf) else _Warped(np.asarray(psf, np.float32))
    best = np.zeros(family.directions.shape[1] + 1)  # the last is the log of the noise's gain
    start = np.asarray(_build_kernel(family, jnp.float32(best[:-1])))
    if start.ndim != 2 or np.greater(start.shape, image.shape).any():
        raise InputError(f"the PSF must be 2-D and fit in {image.shape}, got shape {start.shape}")

    if np.ptp(image):
        width = np.linalg.eigvalsh(_compute_covariance(start))[-1] ** 0.5
        side = np.clip(_PATCH_SIDE_PER_WIDTH * width, _MIN_PATCH_SIDE, _MAX_PATCH_SIDE)
        side = min(max(int(side), max(start.shape) // 2 + 2), *image.shape) // 2 * 2
        spectra = PatchSpectra.from_image(image / np.ptp(image), side)

        def evaluate_loss(offsets: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = _compute_loss_and_gradient(np.float32(offsets), family, spectra)
            return float(np.nan_to_num(value, nan=np.inf)), np.nan_to_num(np.array(gradient, float))

        for direction in np.pad(family.directions, [(0, 0), (0, 1)]):
            candidates = best + _SEARCH_OFFSETS[:, None] * direction
            losses = [_compute_loss(np.float32(offsets), family, spectra) for offsets in candidates]
            best = candidates[np.nan_to_num(losses, nan=np.inf).argmin()]
        bounds = [*np.transpose([best - 0.2, best + 0.2])[:-1], (-5, 2)]
        options = {"maxiter": _MAX_GRADIENT_STEPS, "maxfun": 2 * _MAX_GRADIENT_STEPS}
        best = optimize.minimize(evaluate_loss, best, jac=True, bounds=bounds, options=options).x
    offsets = jnp.float32(best[:-1])
    kernel, refined = jax.device_get((_build_kernel(family, offsets), family.get_params(offsets)))
    return RefinedPSF(kernel / kernel.sum(), refined)


class _Parametric(eqx.Module):
    """function(params · (1 + offsets)); a parameter of zero changes by its offset."""

    function: Callable[[Any], Array]
    params: PyTree = eqx.field(converter=lambda tree: jax.tree.map(as_inexact, tree))

    @property
    def directions(self) -> np.ndarray:
        return np.eye(ravel_pytree(self.params)[0].size)

    def get_params(self, offsets: Array) -> PyTree:
        start, unravel = ravel_pytree(self.params)
        return unravel(start + jnp.where(start == 0, 1, start) * offsets)

    def __call__(self, offsets: Array) -> Array:
        return self.function(self.get_params(offsets))


class _Warped(eqx.Module):
    """A kernel under the linear map exp(offsets), in the frame of the kernel's principal axes."""

    kernel: Array
    axes: Array

    def __init__(self, kernel: np.ndarray) -> None:
        if kernel.ndim != 2 or not kernel.sum() > 0:
            raise InputError(f"the PSF must be 2-D with a positive sum, got shape {kernel.shape}")
        axes = np.linalg.eigh(_compute_covariance(kernel))[1]
        self.kernel, self.axes = jnp.asarray(kernel), jnp.float32(axes)

    @property
    def directions(self) -> np.ndarray:
        """Both axes together, the long axis, the short axis, and a rotation."""
        return np.array([[1, 0, 0, 1], [0, 0, 0, 1], [1, 0, 0, 0], [0, 0.5, -0.5, 0]])

    def get_params(self, offsets: Array) -> Array:
        return matmul(matmul(self.axes, expm(offsets.reshape(2, 2))), self.axes.T)

    def __call__(self, offsets: Array) -> Array:
        # Each pixel is the mean of its subpixels, so zero offsets reproduce the kernel exactly.
        n, radius = _SUBPIXELS, max(self.kernel.shape) * 7 // 8 + 1
        steps = (jnp.arange((2 * radius + 1) * n) + 0.5) / n - radius - 0.5
        points = jnp.stack(jnp.meshgrid(steps, steps, indexing="ij")).reshape(2, -1)
        origin = np.array(self.kernel.shape)[:, None] // 2
        sources = (matmul(self.get_params(-offsets), points) + origin + 0.5) * n - 0.5
        values = map_coordinates(self.kernel.repeat(n, 0).repeat(n, 1), list(sources), order=1)
        return values.reshape(2 * radius + 1, n, 2 * radius + 1, n).mean((1, 3))


def _compute_covariance(kernel: np.ndarray) -> Float[np.ndarray, "2 2"]:
    points = np.indices(kernel.shape).reshape(2, -1)
    return np.cov(points, aweights=np.maximum(kernel, 0).ravel(), ddof=0)


@eqx.filter_jit
def _build_kernel(family: Any, offsets: Array) -> Array:
    return family(offsets)


@eqx.filter_jit
def _compute_loss(offsets: Any, family: Any, spectra: PatchSpectra) -> Array:
    return spectra.compute_loss(family(offsets[:-1]), jnp.exp(offsets[-1]))


_compute_loss_and_gradient = eqx.filter_jit(jax.value_and_grad(_compute_loss))
