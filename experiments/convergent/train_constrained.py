"""Train the "constrained" denoiser from scratch on Train400.

    python experiments/convergent/train_constrained.py [STEPS]

The weights go to experiments/output/constrained.safetensors.
"""

import sys
from pathlib import Path

import jax
import numpy as np
import optax

import pnpjax as pj
from pnpjax.training import NoisyPatches, Progress, TrainingState, fit
from pnpjax.training.recipes import RECIPES

OUTPUT = Path(__file__).parents[1] / "output" / "constrained.safetensors"
HELD_OUT = 8
SIGMA = 15 / 255


def main(steps: int = 6000) -> None:
    files = (pj.io.fetch(f"images/train400/test_{k:03d}.png") for k in range(1, 401))
    images, recipe = [pj.read(file) / 255 for file in files], RECIPES["constrained"]
    held_out = np.stack(images[-HELD_OUT:])
    noisy = held_out + SIGMA * np.random.default_rng(0).standard_normal(held_out.shape)

    def validate(state: TrainingState) -> float:
        model = recipe.finish(state.model)
        pairs = zip(noisy, held_out, strict=True)
        return float(np.mean([pj.metrics.psnr(model(y, SIGMA), x) for y, x in pairs]))

    def report(progress: Progress) -> None:
        if progress.validation is not None:
            print(f"step {progress.step}: {progress.validation:.3f} dB held out", flush=True)

    state = fit(
        recipe.initialize(jax.random.key(0)),
        recipe.loss,
        NoisyPatches(images[:-HELD_OUT], size=recipe.patch, batch=recipe.batch, sigma=recipe.sigma),
        recipe.optimizer(optax.cosine_decay_schedule(recipe.rate, steps)),
        steps=steps,
        project=recipe.project,
        validate=validate,
        every=1000,
        on_progress=report,
    )
    model = recipe.finish(state.model)
    OUTPUT.parent.mkdir(exist_ok=True)
    pj.io.save_weights(OUTPUT, model, notes={"data": "Train400", "steps": steps})
    print(f"{OUTPUT}: {model.residual_bound()}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
