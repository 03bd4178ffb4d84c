"""Random noisy patches from a set of clean images."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from pnpjax.errors import InputError


class NoisyBatch(NamedTuple):
    """Clean patches, the same with white Gaussian noise, and each one's noise level."""

    clean: Float[np.ndarray, "n h w c"]
    noisy: Float[np.ndarray, "n h w c"]
    sigma: Float[np.ndarray, " n"]


class Patches:
    """A batch source for `fit`: square crops, each flipped and rotated at random.

    An image is drawn in proportion to its area. If the images differ in their number of channels,
    each batch keeps to one such number.

    Args:
        images: Arrays of shape (H, W) or (H, W, C).
        size: The side of a patch.
        batch: The number of patches in a batch.

    >>> Patches([np.ones((20, 30))], size=8, batch=4)(np.random.default_rng(0)).shape
    (4, 8, 8, 1)
    """

    def __init__(self, images: Sequence[np.ndarray], *, size: int, batch: int) -> None:
        if len(images) == 0:
            raise InputError("images must not be empty")
        if size < 1 or batch < 1:
            raise InputError(f"size and batch must be positive, got {size} and {batch}")
        for image in images:
            if image.ndim not in (2, 3) or min(image.shape[:2]) < size:
                raise InputError(f"an image of shape {image.shape} holds no {size}×{size} patch")
        self.images = [np.atleast_3d(image) for image in images]
        self.size, self.batch = size, batch
        self._areas = np.array([image.shape[0] * image.shape[1] for image in self.images])
        self._channels = np.array([image.shape[2] for image in self.images])

    def __call__(self, rng: np.random.Generator) -> Float[np.ndarray, "n h w c"]:
        channels = rng.choice(self._channels, p=self._areas / self._areas.sum())
        areas = self._areas * (self._channels == channels)
        indices = rng.choice(len(areas), self.batch, p=areas / areas.sum())
        return np.stack([self._sample_crop(self.images[i], rng) for i in indices], dtype=np.float32)

    def _sample_crop(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        top, left = rng.integers(np.array(image.shape[:2]) - self.size + 1)
        patch = np.rot90(
            image[top : top + self.size, left : left + self.size], int(rng.integers(4))
        )
        return patch[::-1] if rng.integers(2) else patch


class NoisyPatches(Patches):
    """`Patches` with white Gaussian noise, as a `NoisyBatch`.

    Args:
        sigma: The lowest and the highest noise level, in the images' units. They may be equal.

    >>> source = NoisyPatches([np.ones((20, 30))], size=8, batch=2, sigma=(0.25, 0.25))
    >>> source(np.random.default_rng(0)).sigma.tolist()
    [0.25, 0.25]
    """

    def __init__(
        self, images: Sequence[np.ndarray], *, size: int, batch: int, sigma: tuple[float, float]
    ) -> None:
        super().__init__(images, size=size, batch=batch)
        if not 0 < sigma[0] <= sigma[1] < np.inf:
            raise InputError(f"sigma must satisfy 0 < low ≤ high, got {sigma}")
        self.sigma = sigma

    def __call__(self, rng: np.random.Generator) -> NoisyBatch:  # type: ignore[override]
        clean = super().__call__(rng)
        low, high = self.sigma
        # Uniform in √sigma, since the task changes fastest at low noise.
        sigma = rng.uniform(np.sqrt(low), np.sqrt(high), self.batch).astype(np.float32) ** 2
        noise = rng.standard_normal(clean.shape, np.float32)
        return NoisyBatch(clean, clean + sigma[:, None, None, None] * noise, sigma)
