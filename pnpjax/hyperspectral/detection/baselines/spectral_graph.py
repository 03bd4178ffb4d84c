"""A dictionary of typical spectra, and the graph that links each spectrum to its nearest."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from pnpjax._arrays import matmul
from pnpjax.hyperspectral.components import compute_principal_components
from pnpjax.hyperspectral.scene import convert_to_float

_CLUSTER_ROUNDS = 20


def typical_spectra(
    spectra: ArrayLike, clusters: int = 15, each: int = 20
) -> Float[np.ndarray, "atoms bands"]:
    """From each k-means cluster, the `each` spectra of least Mahalanobis distance from its mean.

    Smaller clusters may be anomalies. They give rows of zeros, so that the shape is fixed.

    Example:
        >>> typical_spectra([[0.0], [1.0], [2.0], [9.0]], clusters=1, each=2).tolist()
        [[2.0], [1.0]]
    """
    from scipy.cluster.vq import vq

    spectra = convert_to_float(spectra)
    atoms = np.zeros((clusters, each, spectra.shape[1]), spectra.dtype)
    each = min(each, len(spectra))
    clusters = min(clusters, len(spectra) // each)  # then at least one is large enough
    centers = np.random.default_rng(0).choice(spectra, clusters, replace=False)
    groups = []
    for _ in range(_CLUSTER_ROUNDS):
        labels = vq(spectra, centers, check_finite=False)[0]
        groups = [spectra[labels == label] for label in np.unique(labels)]
        centers = np.stack([group.mean(0) for group in groups])
    for chosen, group in zip(atoms, groups, strict=False):
        if len(group) >= each:
            distances = np.sum(compute_principal_components([group]).project(group) ** 2, 1)
            chosen[:each] = group[np.argsort(distances)[:each]]
    return atoms.reshape(-1, spectra.shape[1])


class Graph(NamedTuple):
    """Weighted edges from each pixel to its `neighbors`. Each counts in both directions."""

    neighbors: Int[Array, "pixels count"]
    weights: Float[Array, "pixels count"]

    def apply_adjacency(self, x: Float[Array, "pixels depth"]) -> Float[Array, "pixels depth"]:
        """W x, for the symmetric matrix W of weights."""
        total = jnp.zeros_like(x)
        for neighbor, weight in zip(self.neighbors.T, self.weights.T[..., None], strict=True):
            total = total.at[neighbor].add(weight * x) + weight * x[neighbor]
        return total


def build_neighbor_graph(
    spectra: Float[Array, "pixels bands"], valid: Bool[Array, " pixels"], count: int = 5
) -> Graph:
    """Link each valid spectrum to its `count` nearest, with the weight exp(−distance² / 2)."""
    pixels = jnp.arange(len(spectra))
    spectra = spectra - jnp.mean(spectra, 0)
    halves = jnp.where(valid, jnp.sum(spectra**2, 1) / 2, jnp.inf)

    def find_nearest(pixel: Array) -> list[Array]:
        closeness = matmul(spectra, spectra[pixel]) - halves - halves[pixel]
        return list(jax.lax.top_k(jnp.where(pixels == pixel, -jnp.inf, closeness), count))

    closeness, neighbors = jax.lax.map(find_nearest, pixels, batch_size=500)
    mutual = jnp.any(neighbors[neighbors] == pixels[:, None, None], -1)
    return Graph(neighbors, jnp.exp(closeness) * jnp.where(mutual, 0.5, 1))
