"""FastHyDe: an image denoiser on each image of a cube's signal subspace."""

import numpy as np
from jaxtyping import ArrayLike

from pnpjax.hyperspectral.band_noise import band_noise
from pnpjax.hyperspectral.scene import Cube, convert_to_float
from pnpjax.hyperspectral.subspace import find_subspace
from pnpjax.priors import Denoiser


def fasthyde(cube: ArrayLike, denoiser: Denoiser, *, rank: int | None = None) -> Cube:
    """Whiten the bands, project on the signal subspace, and denoise each of its images alone.

    Zhuang and Bioucas-Dias, "Fast hyperspectral image denoising and inpainting based on low-rank
    and sparse representations" (2018), here with the mean removed and the levels of `band_noise`.
    `pj.denoise_cube` adds checks, tiles and `refine`.

    Args:
        cube: Finite values, (rows, columns, bands).
        denoiser: Any gray denoiser `(x, sigma) -> x`. It sees images in [0, 1].
        rank: The subspace's dimension. By default, all that stands above the noise.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> clean = rng.random((40, 40, 2)) @ rng.random((2, 50))
        >>> noisy = clean + 0.1 * rng.standard_normal(clean.shape)
        >>> bool(np.std(fasthyde(noisy, lambda x, sigma: x) - clean) < 0.03)
        True
    """
    cube = convert_to_float(cube)
    sigma = band_noise(cube)
    subspace = find_subspace(cube, np.where(sigma > 0, sigma, 1))
    basis = subspace.axes[:, : rank or subspace.rank()]
    images = denoise_images(denoiser, subspace.whiten(cube) @ basis)
    return subspace.restore(images @ basis.T, cube.dtype)


def denoise_images(denoiser: Denoiser, images: Cube) -> Cube:
    """Denoise each image, of unit noise, after mapping it to [0, 1]."""

    def denoise_image(image: np.ndarray) -> np.ndarray:
        low, span = image.min(), max(np.ptp(image), np.float32(5))
        return low + span * np.asarray(denoiser((image - low) / span, 1 / span))

    return np.stack([denoise_image(image) for image in np.moveaxis(images, 2, 0)], 2)
