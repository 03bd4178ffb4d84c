"""Fit the exponents of the default detector, and cross-validate them by leaving out one scene.

    python experiments/fit_detector.py

The training cases are the 15 labeled scenes and their variants of seeds 1 and 2. Each fold is
scored on the variants of seed 0 of the scene that it left out. The table that is printed first
replaces `EXPONENTS` in `pnpjax/hyperspectral/detection/ensemble.py`.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from anomaly_scenes import NAMES, Case, format_metrics, generate_cases, print_table

from pnpjax.hyperspectral import prepare_scene
from pnpjax.hyperspectral.detection import tile_components
from pnpjax.hyperspectral.detection.features import compute_features

START = {
    "small": {"line": 0.5, "near": 0.2, "far": 0.2, "peak": 0.1, "clutter": -1, "surface": -0.25},
    "rare": {
        "white_line": 0.2,
        "white_far": 0.3,
        "rx": 0.2,
        "surface": -0.3,
        "white_surface": -0.2,
    },
    "faint": {"remainder": 0.6},
}
# For each variant: the weights of its AUC and its average precision, and its training seeds.
TRAINING = {
    "as published": (1, 1, [1]),
    "noise 0.03": (0.2, 0.2, [1]),
    "6 bands": (0.1, 0.1, [1]),
    "1 to 5 px": (0.25, 0, [1]),
    "absorption": (0.1, 0.01, [1]),
    "on road": (0.3, 0.01, [1, 2]),
    "on roof": (0.1, 0.01, [1]),
    "on water": (0.15, 0.01, [1]),
}
TARGET_COUNT, BACKGROUND_COUNT, STEP_COUNT = 32, 384, 70
TEMPERATURE, RIDGE = 0.05, 0.4
FEATURES = [*dict.fromkeys(name for row in START.values() for name in row), "bias"]
INITIAL = np.float32([[row.get(name, 0) for name in FEATURES] for row in START.values()])
IS_FREE = INITIAL != 0
IS_FREE[1:, -1] = True  # only the terms' ratios matter


class Example(NamedTuple):
    """Samples of a case's features, and the numbers of pixels that they represent."""

    targets: np.ndarray
    background: np.ndarray
    target_count: float
    background_counts: np.ndarray


def extract_features(case: Case) -> np.ndarray:
    """The maps of `FEATURES`, on the last axis."""
    tile = tile_components.standardize_tile(prepare_scene(case.cube)[0])
    maps = compute_features(tile_components.compute_tile_components(tile), tile.valid)
    return np.dstack([maps.get(name, np.ones_like(case.truth)) for name in FEATURES])


def sample_example(case: Case, features: np.ndarray, rng: np.random.Generator) -> Example:
    """Background pixels are sampled with a probability that falls with their rank in any term."""
    targets, background = features[case.truth], features[case.counted & ~case.truth]
    ranks = (-background @ INITIAL.T).argsort(0).argsort(0).min(1)
    probabilities = 1 / (ranks + 10)
    probabilities = np.minimum(probabilities / probabilities.sum() * BACKGROUND_COUNT, 1)
    indices = np.flatnonzero(rng.random(len(ranks)) < probabilities)[:BACKGROUND_COUNT]
    counts = np.pad(1 / probabilities[indices], (0, BACKGROUND_COUNT - len(indices)))
    return Example(
        targets[np.resize(rng.permutation(len(targets)), TARGET_COUNT)],
        background[np.resize(indices, BACKGROUND_COUNT)],
        len(targets),
        counts,
    )


def compute_loss(exponents: jax.Array, examples: Example, weights: jax.Array) -> jax.Array:
    """Smoothed 1 − AUC and average precision, with a penalty on each case's large AUC loss."""
    targets, background = ((x @ exponents.T).max(-1) for x in examples[:2])

    def compare_scores(others: jax.Array) -> jax.Array:
        return jax.nn.sigmoid((others[:, None] - targets[..., None]) / TEMPERATURE)

    false_alarms = jnp.vecdot(compare_scores(background), examples.background_counts[:, None])
    hits = 0.5 + compare_scores(targets).mean(-1) * examples.target_count[:, None]
    error = false_alarms.mean(1) / examples.background_counts.sum(1)
    precision = jnp.mean(hits / (hits + false_alarms), 1)
    loss = weights[:, 0] @ (20 * error + 200 * jnp.minimum(error, 0.05) ** 2)
    loss -= weights[:, 1] @ precision
    scale = exponents[0, :4].sum()  # fixed at 1, so that a score grows as the contrast does
    return loss + RIDGE * jnp.sum((exponents - INITIAL) ** 2) + 10 * (scale - 1) ** 2


@jax.jit
def fit_exponents(examples: Example, weights: jax.Array) -> jax.Array:
    optimizer = optax.adam(optax.cosine_decay_schedule(0.03, STEP_COUNT))

    def run_step(_: int, carry: tuple) -> tuple:
        gradient = IS_FREE * jax.grad(compute_loss)(carry[0], examples, weights)
        update, state = optimizer.update(gradient, carry[1])
        return carry[0] + update, state

    return jax.lax.fori_loop(0, STEP_COUNT, run_step, (INITIAL, optimizer.init(INITIAL)))[0]


def main() -> None:
    rng, examples, weights = np.random.default_rng(0), [], []
    for variant, (*pair, seeds) in TRAINING.items():
        for case in (case for seed in seeds for case in generate_cases(variant, seed)):
            examples.append(sample_example(case, extract_features(case), rng))
            weights.append(np.divide(pair, len(seeds) * len(NAMES)))
    batch, weights = Example(*map(np.float32, zip(*examples, strict=True))), np.float32(weights)
    for term, row, mask in zip(START, fit_exponents(batch, weights), IS_FREE, strict=True):
        print(term, {FEATURES[i]: round(float(row[i]), 2) for i in np.flatnonzero(mask)})
    scene_indices = np.arange(len(weights))[:, None] % len(NAMES)
    folds = [fit_exponents(batch, weights * (scene_indices != i)) for i in range(len(NAMES))]
    rows = {}
    for variant in TRAINING:
        figures = [
            case.compute_metrics((extract_features(case) @ np.transpose(exponents)).max(2))
            for case, exponents in zip(generate_cases(variant), folds, strict=True)
        ]
        rows[variant] = [format_metrics(np.mean(figures, 0))]
    print_table(["Variant", "Leave one scene out: AUC / AP / PD"], rows)


if __name__ == "__main__":
    main()
