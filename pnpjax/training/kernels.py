"""Random point spread functions, and the errors of measured ones."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from pnpjax._arrays import matmul
from pnpjax.training.sampler import ScalarSampler

PSF_SIZE = 31
_OFFSETS = np.arange(PSF_SIZE, dtype=np.float32) - PSF_SIZE // 2
_PATH_TIMES = np.linspace(0, 1, 128, dtype=np.float32)[:, None]
_PATH_MODES = np.arange(1, 9, dtype=np.float32)


def sample_psf(
    key: PRNGKeyArray, max_width: float, motion_probability: float
) -> Float[Array, "k k"]:
    """A Gaussian, Moffat, disk, box or camera-shake kernel that sums to 1; a few have a ghost."""
    sampler, rows, columns = ScalarSampler(key), _OFFSETS[:, None], _OFFSETS[None]
    angle, width = sampler.uniform(0, np.pi), sampler.uniform(0.3, max_width)
    aspect = sampler.choose(0.6, 1, sampler.uniform(0.3, 1))
    # A kernel of even size, such as the one of a sensor's pixels, is centered between two taps.
    shift = sampler.choose(0.25, 0.5, 0)
    along = (rows - shift) * jnp.cos(angle) + (columns - shift) * jnp.sin(angle)
    across = (columns - shift) * jnp.cos(angle) - (rows - shift) * jnp.sin(angle)
    squared = (along / width) ** 2 + (across / jnp.maximum(width * aspect, 0.3)) ** 2
    smooth = sampler.choose(
        0.8, jnp.exp(-squared / 2), (1 + squared / 2) ** -sampler.uniform(1.5, 4)
    )
    radial = jnp.hypot(rows - shift, columns - shift)
    distance = sampler.choose(0.6, radial, jnp.maximum(abs(rows - shift), abs(columns - shift)))
    defocus = jnp.clip(sampler.uniform(0.8, 1.8 * max_width) + 0.5 - distance, 0, 1)
    optical = sampler.choose(0.7, smooth, defocus)
    psf = sampler.choose(motion_probability, _sample_motion(sampler), optical)
    ghost = jnp.roll(psf, sampler.uniform(-7, 7, 2).astype(int), (0, 1))
    psf += sampler.choose(0.04, sampler.uniform(0, 0.4), 0) * ghost
    return psf / psf.sum()


def _sample_motion(sampler: ScalarSampler) -> Float[Array, "k k"]:
    """The trace of a smooth random path; a few are straight."""
    decay = sampler.choose(0.15, 8, sampler.uniform(0.7, 2))
    basis = np.cos(np.pi * _PATH_TIMES * _PATH_MODES) / _PATH_MODES**decay
    path = jnp.stack([(basis * sampler.uniform(-1, 1, len(_PATH_MODES))).sum(1) for _ in range(2)])
    uniform_motion = _PATH_TIMES.T * sampler.uniform(-1, 1, 2)[:, None]
    path = sampler.choose(0.1, uniform_motion, path)
    path -= (path.max(1, keepdims=True) + path.min(1, keepdims=True)) / 2
    path *= sampler.uniform(2, PSF_SIZE // 2 - 1) / abs(path).max()
    taps = jnp.exp(-(((_OFFSETS - path[..., None]) / sampler.uniform(0.35, 0.8)) ** 2) / 2)
    taps /= taps.sum(-1, keepdims=True)
    return matmul(taps[0].T, taps[1])


def perturb_psf(key: PRNGKeyArray, psf: Array, noise_level: Array) -> Array:
    """The true kernel behind a measured one: in 30% of draws, of another width and with noise.

    The error of the blurred image is up to about `noise_level`, for an image in [0, 1].
    """
    scalar_key, noise_key = jax.random.split(key)
    sampler, padded = ScalarSampler(scalar_key), jnp.pad(psf, 1, "edge")
    laplacian = (
        padded[2:, 1:-1] + padded[:-2, 1:-1] + padded[1:-1, 2:] + padded[1:-1, :-2] - 4 * psf
    )
    noise = jax.random.normal(noise_key, psf.shape, psf.dtype) * jnp.sqrt(abs(psf) + 1e-4)
    error = sampler.uniform(-10, 10) * laplacian + sampler.uniform(0, 4) * noise
    true_psf = psf + sampler.choose(0.3, jnp.minimum(noise_level, 0.02), 0) * error
    return true_psf / true_psf.sum()
