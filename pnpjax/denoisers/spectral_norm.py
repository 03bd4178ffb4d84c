"""Operator norms of convolutions: exact on one grid, bounded on all, or tracked in training.

Kernels are HWIO, with stride 1. At each frequency ω a convolution acts as a small matrix M(ω)
between channels, and its norm is the largest singular value of any of them. The norm of the kernel
reshaped to a matrix, which stock spectral normalisation uses, is smaller, and bounds nothing.
"""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import HIGHEST, as_inexact, norm, safe_divide
from pnpjax._threads import limit_blas_threads
from pnpjax.errors import InputError
from pnpjax.linalg.correlation import correlate

Kernel = Float[ArrayLike, "kh kw inputs outputs"]

_CHUNK_VALUES = 2**20
_NOISE_FRACTION = 0.01  # the fraction of noise that each call adds to the power iteration's vector
_ROUNDING = 1e-9  # far above the relative error of a double-precision eigenvalue


def conv_norm(kernel: Kernel, shape: tuple[int, int]) -> float:
    """The exact norm of the periodic convolution on images of this `shape`.

    Another shape can have a larger norm: `conv_norm_bound` covers them all. Sedghi, Gupta and
    Long, "The singular values of convolutional layers" (2019).

    Example:
        >>> round(conv_norm(np.full((3, 3, 1, 1), 1 / 3), (8, 8)), 6)
        3.0
    """
    rows, columns = shape
    if rows < 1 or columns < 1:
        raise InputError(f"shape must be two positive sizes, not {shape}")
    return float(
        _compute_gains(
            _validate_kernel(kernel), _list_grid_points(rows, columns // 2 + 1) / shape
        ).max()
    )


def conv_norm_bound(kernel: Kernel, tol: float = 1e-3) -> float:
    """A guaranteed bound on the norm, for every image size, with zero or periodic padding.

    It exceeds the supremum over all frequencies by a factor of at most 1 + `tol`.

    Up to a phase, M(ω) is a sum of waves whose rates along the two axes are at most
    n = ((kh − 1)/2, (kw − 1)/2). So at an offset δ from its peak, ‖M‖ is still at least cos(n·|δ|)
    times the peak (the Bernstein-Szegő inequality). That bounds the peak from the centers of a
    grid of cells, and rules out cells that cannot hold it. The others are split until the bound
    is tight.

    Example:
        >>> difference = np.array([1.0, -1.0]).reshape(2, 1, 1, 1)
        >>> round(conv_norm(difference, (3, 3)), 2), round(conv_norm_bound(difference), 2)
        (1.73, 2.0)
    """
    if not 1e-6 <= tol < np.inf:
        raise InputError(f"tol must be at least 1e-6, not {tol}")
    weights = _validate_kernel(kernel)
    degree = np.array(weights.shape[:2]) - 1
    cells = np.maximum(4 * degree, 1)
    width = 1 / cells  # in cycles per pixel
    # A real kernel has the same gain at ω and −ω, so half of the frequencies are enough.
    centers = (_list_grid_points(cells[0], -(-cells[1] // 2)) + 0.5) * width
    while True:
        gains = _compute_gains(weights, centers)
        min_gain_ratio = np.cos(np.pi * degree @ width / 2) * (1 - _ROUNDING)
        if min_gain_ratio * (1 + tol) >= 1 or gains.max() == 0:
            return float(gains.max() / min_gain_ratio)
        axis = np.argmax(degree * width)
        width[axis] /= 2
        kept, shift = centers[gains >= gains.max() * min_gain_ratio], np.eye(2)[axis] * width / 2
        centers = np.concatenate([kept - shift, kept + shift])


def spectral_normalize(
    kernel: Kernel, vector: Float[Array, "h w inputs"], steps: int = 1
) -> tuple[Float[Array, "kh kw inputs outputs"], Float[Array, "h w inputs"]]:
    """Real spectral normalisation: `kernel` over its norm as a convolution, and the next `vector`.

    Call it in the loss, and carry `vector` from step to step as `fit`'s `auxiliary`. It starts as
    noise, and `steps` power iterations move it towards the top singular vector. They estimate
    the norm from below, which certifies nothing: divide the trained kernel by `conv_norm_bound`.
    Ryu, Liu, Wang, Chen, Wang and Yin, "Plug-and-play methods provably converge with properly
    trained denoisers" (2019).

    Example:
        >>> import jax
        >>> vector = jax.random.normal(jax.random.key(0), (16, 16, 1))
        >>> kernel, vector = spectral_normalize(jnp.ones((3, 3, 1, 1)), vector, steps=100)
        >>> round(float(kernel.sum()), 2)
        1.0
    """
    weights = as_inexact(kernel)
    if weights.ndim != 4 or vector.ndim != 3 or vector.shape[2] != weights.shape[2]:
        raise InputError(f"an HWIO kernel {weights.shape} cannot act on a vector {vector.shape}")

    # Periodic, since zero padding on so small an image would hide part of the norm.
    after = [*((0, side - 1) for side in weights.shape[:2]), (0, 0)]
    before = [padding[::-1] for padding in after]
    fixed = lax.stop_gradient(weights)

    def apply_convolution(weights: Array, x: Array, padding: list = after) -> Array:
        return correlate(jnp.pad(x, padding, "wrap")[None], weights, "VALID", HIGHEST)[0]

    def apply_power_step(_: int, x: Array) -> Array:
        back = apply_convolution(fixed[::-1, ::-1].mT, apply_convolution(fixed, x), before)
        return jnp.where(norm(back) > 0, safe_divide(back, norm(back)), x)

    # Without noise, a frequency with zero amplitude stays zero, and its gain is never measured.
    noise = np.random.default_rng(0).standard_normal(vector.shape)
    vector += _NOISE_FRACTION * norm(vector) * (noise / np.linalg.norm(noise))
    vector = lax.stop_gradient(
        lax.fori_loop(0, steps, apply_power_step, vector.astype(weights.dtype))
    )
    return safe_divide(weights * norm(vector), norm(apply_convolution(weights, vector))), vector


def _validate_kernel(kernel: Kernel) -> np.ndarray:
    weights = np.asarray(kernel)
    if weights.ndim != 4 or not weights.size or np.iscomplexobj(weights):
        raise InputError(f"a kernel is a real HWIO array, not {weights.dtype} {weights.shape}")
    if not np.isfinite(weights).all():
        raise InputError("the kernel contains NaN or infinite values")
    return weights.astype(np.float64)


def _list_grid_points(rows: int, columns: int) -> np.ndarray:
    return np.indices((rows, columns)).reshape(2, -1).T


def _compute_gains(
    kernel: np.ndarray, frequencies: Float[np.ndarray, "n 2"]
) -> Float[np.ndarray, " n"]:
    """‖M(ω)‖ at each frequency, given in cycles per pixel."""
    if kernel.shape[2] > kernel.shape[3]:
        kernel = kernel.swapaxes(2, 3)
    taps = _list_grid_points(*kernel.shape[:2])
    flat = kernel.reshape(len(taps), -1)
    chunks = min(-(-len(frequencies) * sum(flat.shape) // _CHUNK_VALUES), len(frequencies))
    largest = []
    with limit_blas_threads():
        for chunk in np.array_split(frequencies, chunks):
            matrices = (np.exp(-2j * np.pi * (chunk @ taps.T)) @ flat).reshape(
                -1, *kernel.shape[2:]
            )
            largest.append(np.linalg.eigvalsh(matrices @ matrices.conj().mT)[:, -1])
    return np.sqrt(np.concatenate(largest))
