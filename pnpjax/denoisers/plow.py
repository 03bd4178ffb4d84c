"""The patch-based locally optimal Wiener filter."""

import functools
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from pnpjax._arrays import Scalar, as_inexact, matmul
from pnpjax._module import Module
from pnpjax.denoisers.inputs import validate_denoiser_inputs
from pnpjax.denoisers.noise_units import apply_at_unit_noise
from pnpjax.denoisers.patch_averaging import (
    Plane,
    Rows,
    average_patches,
    extract_rows,
    map_decorrelated_channels,
    sample_corners,
)
from pnpjax.errors import InputError
from pnpjax.linalg.patches import Search, match_patches, take_patches

Centers = Float[Array, "clusters pixels"]

_SAMPLE_COUNT = 12_000
_KMEANS_STEPS = 8
_MIN_VARIANCE = 1e-2  # relative to the noise variance
_PREFILTER_VARIANCE = 0.7  # likewise; underestimating the noise preserves weak detail


class PLOW(Module):
    """PLOW, for grayscale and color images, differentiable in the image and in `sigma`.

    Patches are clustered by k-means on their steering kernels, which describe local geometry. Each
    cluster has a mean m and a covariance C of clean patches. A patch with similar patches yⱼ, at
    mean squared distances dⱼ, is estimated by

        m + E Σⱼ wⱼ (yⱼ − m),    E = (C⁻¹ + Σⱼ wⱼ I)⁻¹,    wⱼ = exp(−dⱼ / (bandwidth·σ²)) / σ²,

    and each pixel averages its estimates with the weights 1 / diag(E). The filter runs twice: the
    result of the first pass supplies the clusters and the distances of the second.

    Chatterjee and Milanfar, "Patch-based near-optimal image denoising" (2012). Here reference
    patches lie on a grid, groups have a fixed size, and the kernels use unregularized gradient
    covariances. The gradient treats the clusters, their eigenvectors and the matches as constants.
    Channels are decorrelated as in `BM3D`.

    Args:
        bandwidth: Larger values give similar patches more weight.
        side: The side of a patch.
        cluster_count: The number of geometric clusters.
        search: The block-matching settings.

    Example:
        >>> noise = 0.1 * jax.random.normal(jax.random.key(0), (32, 32))
        >>> bool(PLOW(side=5, cluster_count=2)(noise, 0.1).std() < 0.04)
        True
    """

    bandwidth: Scalar = eqx.field(default=0.5, converter=as_inexact)
    side: int = eqx.field(default=9, static=True)
    cluster_count: int = eqx.field(default=20, static=True)
    search: Search = eqx.field(default=Search(step=2, radius=12, count=10), static=True)

    def __check_init__(self) -> None:
        if self.side < 2 or self.cluster_count < 1:
            raise InputError(
                f"side must be at least 2 and cluster_count at least 1, got {self.side} and "
                f"{self.cluster_count}"
            )

    def __call__(self, x: Float[ArrayLike, "h w *c"], sigma: Scalar) -> Float[Array, "h w *c"]:
        return _apply_plow(self, *validate_denoiser_inputs(x, sigma))


class Clusters(NamedTuple):
    """A Gaussian model of the clean patches in each cluster."""

    means: Float[Array, "clusters pixels"]
    eigenvectors: Float[Array, "clusters pixels pixels"]
    variances: Float[Array, "clusters pixels"]


def filter_rows(
    clusters: Clusters, labels: Int[Array, " patches"], rows: Rows, precisions: Array
) -> tuple[Rows, Rows]:
    """Return each row's posterior mean and variances, given the precision of its white noise."""
    means, vectors, variances = (field[labels] for field in clusters)
    errors = variances / (1 + precisions[:, None] * variances)
    coefficients = precisions[:, None] * errors * jnp.sum((rows - means)[..., None] * vectors, 1)
    estimates = means + jnp.sum(vectors * coefficients[:, None], 2)
    return estimates, jnp.sum(vectors**2 * errors[:, None], 2)


@jax.jit
def _apply_plow(model: PLOW, x: Array, sigma: Array) -> Array:
    # For each pass: the noise variance in the pilot, and that assumed in the noisy image.
    variances = jnp.array([[1, _PREFILTER_VARIANCE], [0, 1]], x.dtype)

    def denoise_plane(noisy: Plane) -> Plane:
        def run_pass(pilot: Plane, variances: Array) -> tuple[Plane, None]:
            return _filter_plane(model, noisy, pilot, *variances), None

        return lax.scan(run_pass, noisy, variances)[0]

    denoise = functools.partial(map_decorrelated_channels, denoise_plane)
    return apply_at_unit_noise(denoise, x, sigma, model.side)


def _filter_plane(
    model: PLOW, noisy: Plane, pilot: Plane, pilot_variance: Array, variance: Array
) -> Plane:
    side, bandwidth = model.side, jnp.asarray(model.bandwidth, noisy.dtype)
    tensors = _estimate_gradient_covariances(lax.stop_gradient(pilot))
    samples = sample_corners(noisy.shape, side, _SAMPLE_COUNT)
    features = _compute_kernels(tensors, samples, side)
    centers = _run_kmeans(features, model.cluster_count)
    labels = _find_nearest_center(features, centers)
    clusters = _fit_clusters(
        extract_rows(pilot, samples, side), labels, len(centers), pilot_variance
    )

    def estimate_batch(groups: Array) -> tuple[Array, Rows, Array]:
        rows, guides = (extract_rows(image, groups, side) for image in (noisy, pilot))
        weights = jnp.exp(-jnp.mean((guides - guides[:, :1]) ** 2, 2) / bandwidth)
        averages = jnp.sum(weights[..., None] * rows, 1) / weights.sum(1, keepdims=True)
        labels = _find_nearest_center(_compute_kernels(tensors, groups[:, 0], side), centers)
        estimates, errors = filter_rows(clusters, labels, averages, weights.sum(1) / variance)
        return groups[:, 0], estimates, 1 / errors

    groups = match_patches(pilot, (side, side), model.search)
    row_count = -(-(len(noisy) - side) // model.search.step) + 1
    batches = groups.reshape(row_count, -1, *groups.shape[1:])
    return average_patches(estimate_batch, batches, noisy, side)


def _estimate_gradient_covariances(image: Plane) -> Float[Array, "h w 3"]:
    """Return the entries (rr, rc, cc) of the mean outer product of the gradient in 5×5 windows."""
    padded = jnp.pad(image, 3, "edge")
    down, across = padded[2:, 1:-1] - padded[:-2, 1:-1], padded[1:-1, 2:] - padded[1:-1, :-2]
    products = jnp.stack([down * down, down * across, across * across], 2) / 4
    return lax.reduce_window(products, 0.0, lax.add, (5, 5, 1), (1, 1, 1), "VALID") / 25


def _compute_kernels(tensors: Array, corners: Array, side: int) -> Rows:
    """Return the square root of each patch's normalized steering kernel exp(−dᵀCd / 2)."""
    rows, columns = np.indices((side, side)) - side // 2
    monomials = np.stack([rows**2, 2 * rows * columns, columns**2], 2).astype(tensors.dtype)
    exponents = -jnp.sum(take_patches(tensors, corners, (side, side)) * monomials, 3) / 2
    return jnp.sqrt(jax.nn.softmax(exponents.reshape(len(corners), -1)))


def _find_nearest_center(features: Rows, centers: Centers) -> Int[Array, " patches"]:
    return jnp.argmax(2 * matmul(features, centers.T) - jnp.sum(centers**2, 1), 1)


def _run_kmeans(features: Rows, count: int) -> Centers:
    """Return the centers, initialized with the first rows, which are a random sample."""

    def update_centers(_: Array, centers: Centers) -> Centers:
        labels = _find_nearest_center(features, centers)
        members = jax.nn.one_hot(labels, len(centers), dtype=features.dtype)
        sizes = members.sum(0)[:, None]
        return jnp.where(sizes > 0, matmul(members.T, features) / sizes, centers)

    return lax.fori_loop(0, _KMEANS_STEPS, update_centers, features[:count])


def _fit_clusters(rows: Rows, labels: Array, count: int, noise_variance: Array) -> Clusters:
    pooled_variance = rows.var()

    def fit_cluster(label: Array) -> Clusters:
        is_member = (labels == label)[:, None]
        weights = is_member.astype(rows.dtype) / jnp.maximum(is_member.sum(), 1)
        mean = jnp.sum(weights * rows, 0)
        covariance = matmul((weights * (rows - mean)).T, rows - mean)
        vectors = jnp.linalg.eigh(lax.stop_gradient(covariance))[1]
        variances = jnp.sum(vectors * matmul(covariance, vectors), 0)
        # Too few samples give a rank-deficient covariance, so use the pooled variance as a floor.
        is_sampled = is_member.sum() >= 2 * rows.shape[1]
        variances = jnp.where(is_sampled, variances, jnp.maximum(variances, pooled_variance))
        return Clusters(mean, vectors, jnp.maximum(variances - noise_variance, _MIN_VARIANCE))

    return lax.map(fit_cluster, jnp.arange(count))
