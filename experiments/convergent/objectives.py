"""The trainable parameters, loss and optimizer of each prior with a potential."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from pnpjax._arrays import HIGHEST, norm
from pnpjax.denoisers.gradient_step import GradientStepDenoiser
from pnpjax.denoisers.ridge import PROX_STEPS, PlanePotential, ProxState, RidgeRegularizer
from pnpjax.denoisers.ridge_functions import Splines, estimate_squared_norm
from pnpjax.denoisers.spectral_norm import conv_norm_bound
from pnpjax.linalg.cosines import build_dct_matrix
from pnpjax.models.weights import load_packaged, load_weights
from pnpjax.solvers import Solver, iterate
from pnpjax.training.muon import muon
from pnpjax.training.photos import sample_patch

FIRST_SLOPE = 40.0  # leaves 1/41 of the noise in flat regions; the prox's cost grows as its root
BACKWARD_STEPS = 35
BORDER = 3  # excluded from the loss, since the filters wrap around the patch


class Objective(NamedTuple):
    """`optimizer` has a learning rate of 1 at its peak, and `export` gives the stored model."""

    parameters: Any
    compute_loss: Callable
    optimizer: optax.GradientTransformation
    project: Callable
    export: Callable
    batch_size: int


class RidgeProx(Solver):
    potential: PlanePotential
    y: jax.Array

    def step(self, state, sigma):
        next_state = self.potential.advance_prox(state, self.y, sigma)
        return next_state, {"residual": norm(next_state.x - state.x)}


def get_frequency_scales(side):
    """Low frequencies take smaller steps, since images have more power there."""
    return np.float32(0.3 + np.hypot(*np.indices((side, side))) / side)


def build_ridge(parameters):
    """The regularizer with ‖W‖ = 1 on a grid of frequencies, and a non-negative potential."""
    count, side, _ = parameters["spectra"].shape
    basis = np.float32(build_dct_matrix(side))
    spectra = (parameters["spectra"] * get_frequency_scales(side)).at[:, 0, 0].set(0)
    filters = jnp.einsum("nkl,ki,lj->nij", spectra, basis, basis, precision=HIGHEST)
    filters /= jnp.sqrt(estimate_squared_norm(filters))
    # The height of each φ's first piece is in units of the noise in its filter's response.
    heights = jnp.exp(parameters["log_heights"]) * jnp.sqrt(jnp.sum(filters**2, (1, 2)))
    slopes = jnp.concatenate([jnp.full((1, count), FIRST_SLOPE), parameters["slopes"]])
    widths = heights * jnp.concatenate([1 / slopes[:1], jnp.exp(parameters["log_widths"])])
    model = eqx.filter_eval_shape(RidgeRegularizer, count, side, len(slopes))
    arrays = filters, *Splines(slopes, widths).clip_below()
    return eqx.tree_at(lambda m: (m.filters, m.slopes, m.widths), model, arrays)


def export_ridge(parameters):
    """`build_ridge` with a proven ‖W‖ < 1."""
    model = jax.jit(build_ridge)(parameters)
    scale = 0.999 / conv_norm_bound(np.moveaxis(model.filters, 0, -1)[:, :, None])
    arrays = scale * model.filters, scale * model.widths
    return eqx.tree_at(lambda m: (m.filters, m.widths), model, arrays)


def extract_ridge_parameters(model):
    """The inverse of `build_ridge`."""
    filters, slopes, widths = map(np.asarray, (model.filters, model.slopes, model.widths))
    basis, heights = build_dct_matrix(filters.shape[1]), widths[0] * slopes[0]
    spectra = basis @ filters @ basis.T / get_frequency_scales(len(basis))
    return {
        "spectra": spectra * len(spectra) ** 0.5 / np.linalg.norm(spectra),
        "log_heights": np.log(heights / np.linalg.norm(filters, axis=(1, 2))),
        "slopes": slopes[1:],
        "log_widths": np.log(widths[1:] / heights),
    }


def compute_ridge_loss(parameters, keys, images, size):
    potential = build_ridge(parameters).build_plane_potential()

    def compute_error(key):
        patch_key, level_key, noise_key = jax.random.split(key, 3)
        clean = sample_patch(patch_key, images, size, gray_fraction=1)[0][..., 0]
        clean -= clean.mean()  # reduces the rounding error of TF32
        sigma = jax.random.uniform(level_key, minval=6 / 255, maxval=32 / 255)
        y = clean + sigma * jax.random.normal(noise_key, clean.shape)
        x = iterate(
            RidgeProx(potential, y),
            ProxState(y, y),
            {"sigma": sigma},
            steps=PROX_STEPS,
            gradient="implicit",
            backward_steps=BACKWARD_STEPS,
            unconverged="truncate",
        ).x
        return jnp.mean((x - clean)[BORDER:-BORDER, BORDER:-BORDER] ** 2) / sigma**1.2

    return jax.vmap(compute_error)(keys).mean()


def make_ridge_objective(side, initial_side, min_slope, height, slope, batch_size, start):
    """The filters start as the cosine basis of `initial_side`, without its constant."""
    cosines, basis = build_dct_matrix(initial_side), build_dct_matrix(side)
    filters = np.einsum("ki,lj->klij", cosines, cosines).reshape(-1, initial_side, initial_side)[1:]
    margin, count = (side - initial_side) // 2, len(filters)
    filters = np.pad(filters, [(0, 0), (margin, margin), (margin, margin)])
    spectra = basis @ filters @ basis.T / get_frequency_scales(side)
    parameters = {
        "spectra": spectra + np.random.default_rng(0).normal(0, 0.003, spectra.shape),
        "log_heights": np.full(count, np.log(height)),
        "slopes": np.tile([[slope], [slope / 10]], count),
        "log_widths": np.tile(np.log([[0.6], [2.5]]), count),
    }
    parameters = extract_ridge_parameters(load_weights(start)) if start else parameters
    rates = {"spectra": 6e-3, "log_heights": 1e-2, "slopes": 1e-2, "log_widths": 1e-2}
    optimizers = {name: optax.adam(rate, b2=0.99) for name, rate in rates.items()}
    return Objective(
        jax.tree.map(jnp.float32, parameters),
        compute_ridge_loss,
        optax.multi_transform(optimizers, {name: name for name in rates}),
        lambda parameters: parameters | {"slopes": parameters["slopes"].clip(min_slope, 10)},
        export_ridge,
        batch_size,
    )


def compute_gradient_step_loss(network, keys, images, size):
    def sample_example(key):
        patch_key, level_key, noise_key = jax.random.split(key, 3)
        clean = sample_patch(patch_key, images, size, gray_fraction=1)[0][..., :1]
        sigma = jax.random.uniform(level_key, minval=1.0, maxval=50**0.5) ** 2 / 255
        return clean, clean + sigma * jax.random.normal(noise_key, clean.shape), sigma

    clean, y, sigma = jax.lax.optimization_barrier(jax.vmap(sample_example)(keys))
    denoised = y - jax.grad(lambda x: jnp.sum((x - network.batched(x, sigma)) ** 2) / 2)(y)
    return jnp.mean(jnp.mean((denoised - clean) ** 2, (1, 2, 3)) / sigma)


def make_gradient_step_objective(start):
    """Fine-tuning of the file `start`, or else of the default network."""
    network = (load_weights(start).network if start else load_packaged("default")).without_colour()
    model = eqx.filter_eval_shape(GradientStepDenoiser, network.widths, network.depths)
    return Objective(
        jax.tree.map(jnp.float32, network),
        compute_gradient_step_loss,
        muon(2e-3, decay=0.03),
        lambda network: network,
        lambda network: eqx.tree_at(lambda m: m.network, model, network),
        batch_size=64,
    )


OBJECTIVES = {
    "convex-ridge": functools.partial(make_ridge_objective, 9, 7, 0.0, 0.95, 0.02, 16),
    "weakly-convex-ridge": functools.partial(make_ridge_objective, 9, 7, -1.0, 1.7, -0.9, 24),
    "gradient-step": make_gradient_step_objective,
}
