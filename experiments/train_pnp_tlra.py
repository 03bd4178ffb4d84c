"""Fit the weights and the prior of `method="pnp-tlra"`. Each step replaces the packaged file.

    python experiments/train_pnp_tlra.py [fit] [select]

`fit` descends the gradient on simulated targets, in the 100×100 AVIRIS scenes on which STAR-Net is
trained. Their own anomalies are excluded from the loss. The component weights that it finds lower
the AUC on real targets, so `OVERRIDES` replaces them with values chosen on seven labeled scenes.

`select` chooses two more values from `GRID`, by the mean AUC of the 15 labeled scenes, and
cross-validates that choice by leaving out one scene.
"""

import json
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from anomaly_scenes import NAMES, Case, add_noise, load_scene, mix_material, perturb_spectrum
from scipy import ndimage

from pnpjax.hyperspectral import prepare_scene
from pnpjax.hyperspectral.detection import pnp_tlra
from pnpjax.linalg.cosines import build_dct_matrix

BACKGROUNDS = ["airport-1", "airport-3", "beach-3", "urban-1", "urban-3", "urban-5"]
EXAMPLE_COUNT, TARGET_PIXELS = 48, 96
OVERRIDES = {"exponents": [0.1, 0.4, 0.6]}
GRID = [
    {"log_dictionary_lam": np.log(np.float32(lam)), "log_min_sigma": np.log(np.float32(sigma))}
    for lam in (0.075, 0.083, 0.092)
    for sigma in (0.03, 0.087)
]


def simulate_case(name: str, rng: np.random.Generator) -> Case:
    """Add eight blurred targets: the mean spectrum, brightened and perturbed."""
    case = load_scene(name)
    cube, truth = np.ascontiguousarray(case.cube[..., ::3]), np.zeros_like(case.truth)
    for row, column in rng.integers(2, 92, (8, 2)):
        target = np.zeros_like(truth)
        target[row : row + rng.integers(1, 6), column : column + rng.integers(1, 6)] = True
        brightness = np.exp(rng.uniform(0.1, 0.8))
        material = perturb_spectrum(brightness * cube.mean((0, 1)), 0.1, rng)
        abundance = ndimage.gaussian_filter(target * rng.uniform(0.6, 1), 0.5)
        cube, truth = mix_material(cube, material, abundance, rng), truth | target
    case = Case(cube, truth, truth | ~case.truth)
    # A third of the bands at this level has the noise of all bands at 0.03.
    return add_noise(case, rng, 0.017) if rng.random() < 0.3 else case


def extract_features(case: Case) -> pnp_tlra.Features:
    scene = prepare_scene(case.cube)[0]
    rank = scene.components.estimate_rank()
    is_used = np.arange(16) < rank
    variances = np.float32(scene.components.variances[:16] / scene.components.variances[0])
    return pnp_tlra.extract_features(scene.images(scene.components, 16) * is_used, variances)


@jax.jit
def score_features(parameters: dict, features: pnp_tlra.Features) -> jax.Array:
    valid = jnp.ones(features.images.shape[:2], bool)
    return pnp_tlra.score_features(parameters, features, valid, 5, None)


def prepare_example(case: Case, rng: np.random.Generator) -> tuple:
    targets = rng.choice(np.flatnonzero(case.truth), TARGET_PIXELS)
    return extract_features(case), targets, (case.counted & ~case.truth).ravel()


def compute_loss(parameters: dict, example: tuple) -> jax.Array:
    """A smooth approximation of 1 − AUC."""
    features, targets, is_background = example
    scores = jnp.log(score_features(parameters, features).ravel() + 1e-9)
    margins = (scores - scores[targets, None]) / (0.25 * scores.std())
    return jnp.mean(jax.nn.sigmoid(margins), where=is_background)


def train_parameters(step_count: int) -> None:
    rng = np.random.default_rng(0)
    names = np.resize(BACKGROUNDS, EXAMPLE_COUNT)
    examples = [prepare_example(simulate_case(name, rng), rng) for name in names]
    parameters = {
        "filters": np.kron(build_dct_matrix(3), build_dct_matrix(3))[1:],
        "log_thresholds": np.full(8, np.log(2)),
        "log_min_sigma": np.log(0.1),
        "exponents": np.zeros(3),
        "log_dictionary_lam": np.log(0.06),
        "log_mu": np.log(0.1),
        "log_tau": np.log(2e-3),
    }
    parameters = jax.tree.map(lambda value: np.asarray(value, np.float32), parameters)
    rates = dict.fromkeys(parameters, 1.0) | {"filters": 0.25, "exponents": 0.25}
    optimizer = optax.chain(
        optax.zero_nans(),
        optax.clip_by_global_norm(0.05),
        optax.adam(optax.cosine_decay_schedule(0.06, 3 * step_count)),
    )

    @jax.jit
    def run_step(parameters: dict, state: optax.OptState, example: tuple) -> tuple:
        loss, gradients = jax.value_and_grad(compute_loss)(parameters, example)
        updates, state = optimizer.update(gradients, state)
        return (
            jax.tree.map(lambda p, u, rate: p + rate * u, parameters, updates, rates),
            state,
            loss,
        )

    state, losses = optimizer.init(parameters), []
    for step in range(step_count):
        parameters, state, loss = run_step(parameters, state, examples[step % EXAMPLE_COUNT])
        losses.append(float(loss))
        if (step + 1) % EXAMPLE_COUNT == 0:
            print(f"step {step + 1}: loss {np.mean(losses[-EXAMPLE_COUNT:]):.4f}", flush=True)
            save_parameters(parameters | OVERRIDES)


def select_parameters() -> None:
    parameters, rows = json.loads(pnp_tlra.PARAMETER_FILE.read_text()), []
    parameters = {name: np.asarray(value, np.float32) for name, value in parameters.items()}
    for case in map(load_scene, NAMES):
        features = extract_features(case)
        rows.append([case.compute_auc(score_features(parameters | p, features)) for p in GRID])
    areas = np.array(rows)
    best, folds = areas.mean(0).argmax(), (areas.sum(0) - areas).argmax(1)
    print("Mean AUC of each setting:", areas.mean(0).round(4), "Chosen:", best)
    print(f"Leave one scene out: {areas[range(len(NAMES)), folds].mean():.4f}")
    save_parameters(parameters | GRID[best])


def save_parameters(parameters: dict) -> None:
    stored = {
        name: np.asarray(value, float).round(4).tolist() for name, value in parameters.items()
    }
    Path(str(pnp_tlra.PARAMETER_FILE)).write_text(json.dumps(stored) + "\n")


if __name__ == "__main__":
    steps = {"fit": lambda: train_parameters(EXAMPLE_COUNT), "select": select_parameters}
    for name in sys.argv[1:] or steps:
        steps[name]()
