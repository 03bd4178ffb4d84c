"""PnP-TLRA on weighted components, with a small prior that was fitted through `tlra`."""

import functools
import json
from importlib import resources
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from pnpjax._arrays import Scalar, safe_divide
from pnpjax._module import Module
from pnpjax.denoisers.noise_level import estimate_sigma
from pnpjax.hyperspectral.detection.tensor_pca import robust_pca
from pnpjax.hyperspectral.detection.tlra import MAX_SIGMA, tlra, unit_range
from pnpjax.hyperspectral.detection.tubes import Mask, tube_norms
from pnpjax.linalg.tensor import Tensor
from pnpjax.priors import Denoiser

Image = Float[Array, "rows columns"]
Parameters = dict[str, Array]

PARAMETER_FILE = resources.files("pnpjax") / "weights" / "pnp-tlra.json"


class Features(NamedTuple):
    """Component images in [0, 1]. Per image: noise level, range and variance, before scaling."""

    images: Tensor
    sigmas: Float[Array, " depth"]
    spans: Float[Array, " depth"]
    variances: Float[Array, " depth"]


class FilterPrior(Module):
    """A denoiser that shrinks the responses of a bank of 3×3 filters, by Wiener-like gains."""

    filters: Float[Array, "count 9"]
    log_thresholds: Float[Array, " count"]

    def __call__(self, x: Image, sigma: Scalar) -> Image:
        filters = self.filters - self.filters.mean(1, keepdims=True)
        responses = jnp.tensordot(filters, _stack_shifts(x), 1, precision="highest")
        noise = (sigma * jnp.exp(self.log_thresholds))[:, None, None] ** 2
        removed = responses * noise / (noise + responses**2 + 1e-12)
        taps = jnp.tensordot(filters.T, removed, 1, precision="highest")
        rows, columns = x.shape
        padded = jnp.pad(taps, [(0, 0), (1, 1), (1, 1)])
        starts = [(2 - tap // 3, 2 - tap % 3) for tap in range(9)]
        parts = (padded[k, i : i + rows, j : j + columns] for k, (i, j) in enumerate(starts))
        return x - sum(parts) / 9


def _stack_shifts(x: Image) -> Float[Array, "9 rows columns"]:
    (rows, columns), padded = x.shape, jnp.pad(x, 1, "edge")
    return jnp.stack([padded[i : i + rows, j : j + columns] for i in range(3) for j in range(3)])


@functools.cache
def load_parameters() -> dict[str, np.ndarray]:
    """The result of `experiments/train_pnp_tlra.py`."""
    stored = json.loads(PARAMETER_FILE.read_text())
    return {name: np.asarray(value, np.float32) for name, value in stored.items()}


@jax.jit
def extract_features(images: Tensor, variances: Array) -> Features:
    """The features of component `images` at unit variance. Images of zeros are ignored."""
    sigmas = estimate_sigma(images, per_channel=True)
    return Features(unit_range(images), sigmas, jnp.ptp(images, (0, 1)), variances)


def score_features(
    parameters: Parameters, features: Features, valid: Mask, pivot: int, denoiser: Denoiser | None
) -> Image:
    """‖X − A ∗ Z‖ at each pixel, where X holds the denoised and weighted `features`.

    `denoiser` is the prior of both the component images and Z; by default, the fitted one.
    """
    p = parameters
    prior = FilterPrior(p["filters"], p["log_thresholds"]) if denoiser is None else denoiser
    sigmas = safe_divide(jnp.hypot(features.sigmas, jnp.exp(p["log_min_sigma"])), features.spans)
    planes = jnp.moveaxis(features.images, 2, 0), jnp.minimum(sigmas, MAX_SIGMA)
    cube = jnp.moveaxis(jax.lax.map(lambda pair: prior(*pair), planes), 0, 2)
    # Each image's weight is a product of powers of its variance, its range and its signal fraction.
    terms = [
        features.variances + 1e-9,
        features.spans + 1e-9,
        1.05 - jnp.minimum(features.sigmas, 1),
    ]
    logits = jnp.sum(p["exponents"][:, None] * jnp.log(jnp.stack(terms)), 0)
    is_used = features.spans > 0
    cube *= jnp.sqrt(jax.nn.softmax(2 * logits, where=is_used) * is_used.sum() + 1e-12)
    background = robust_pca(cube, lam=jnp.exp(p["log_dictionary_lam"]), pivot=pivot, valid=valid)
    mu, tau = jnp.exp(p["log_mu"]), jnp.exp(p["log_tau"])
    return tube_norms(
        cube - tlra(cube, prior, background=background, valid=valid, mu=mu, tau=tau).x
    )
