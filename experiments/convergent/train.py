"""Train a prior with a potential for a given time, with batches sampled on the device.

    python experiments/convergent/train.py NAME OUTPUT.safetensors --photos DIRECTORY --seconds 280

The time excludes loading and compilation. `--test DIRECTORY` evaluates the final weights.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from objectives import OBJECTIVES
from PIL import Image

from pnpjax.models.weights import save_weights
from pnpjax.training.photos import LUMA, pack_images

MAX_SIDE = 1024
VALIDATION_COUNT = 8
WARMUP_FRACTION, DECAY_FRACTION = 0.02, 0.75
REPORT_COUNT = 6


def list_photos(directory):
    return sorted(p for p in directory.iterdir() if p.suffix.lower() in (".png", ".jpg", ".jpeg"))


def load_scales(path):
    """The photograph at two scales, in [0, 1]."""
    image = Image.open(path).convert("RGB")
    image.thumbnail((MAX_SIDE, MAX_SIDE), Image.Resampling.LANCZOS)
    reduced = image.resize([round(0.7 * side) for side in image.size], Image.Resampling.LANCZOS)
    return [np.float16(np.arange(256) / 255)[np.asarray(scaled)] for scaled in (image, reduced)]


def measure_psnr(model, images, level):
    rng, sigma = np.random.default_rng(0), level / 255
    noisy = [np.float32(x + sigma * rng.standard_normal(x.shape)) for x in images]
    errors = [np.mean((model(y, sigma) - x) ** 2) for x, y in zip(images, noisy, strict=True)]
    return -10 * np.log10(errors)


def make_update(objective, args):
    """A function that takes `args.chunk_steps` steps at one fraction of the peak learning rate."""

    def update(state, images, chunk_index, rate):
        def take_step(state, key):
            (parameters, optimizer_state), size = state, args.patch_size
            keys = jax.random.split(key, args.batch_size or objective.batch_size)
            loss, gradient = jax.value_and_grad(objective.compute_loss)(
                parameters, keys, images, size
            )
            norm = optax.tree.norm(gradient)
            gradient = jax.tree.map(
                lambda g: jnp.where(jnp.isfinite(norm), g / (norm + 1e-20), 0), gradient
            )
            steps, optimizer_state = objective.optimizer.update(
                gradient, optimizer_state, parameters
            )
            parameters = jax.tree.map(lambda p, step: p + rate * step, parameters, steps)
            return (objective.project(parameters), optimizer_state), loss

        keys = jax.random.split(
            jax.random.fold_in(jax.random.key(args.seed), chunk_index), args.chunk_steps
        )
        with jax.default_matmul_precision("default"):
            return jax.lax.scan(take_step, state, keys)

    return jax.jit(update)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=OBJECTIVES)
    parser.add_argument("output", type=Path)
    parser.add_argument("--photos", type=Path, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--start", type=Path, help="weights from which to continue")
    parser.add_argument("--peak-rate", type=float, default=1.0, help="scales the learning rates")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--test", type=Path, help="gray images; PSNR at sigma 15, 25 and 50")
    parser.add_argument("--batch-size", type=int)
    parser.add_argument("--patch-size", type=int, default=64)
    parser.add_argument("--chunk-steps", type=int, default=20)
    return parser.parse_args()


def main():
    args, start_time = parse_arguments(), time.monotonic()
    with ThreadPoolExecutor() as pool:
        photos = list(pool.map(load_scales, list_photos(args.photos)))
    side = 2 * args.patch_size
    validation = [np.float32(x[:side, :side]) @ LUMA[0] for x, _ in photos[:VALIDATION_COUNT]]
    arrays = [x for scales in photos[VALIDATION_COUNT:] for x in scales]
    images = pack_images(arrays, np.ones(len(arrays)))
    objective = OBJECTIVES[args.name](args.start)
    state = objective.parameters, objective.optimizer.init(objective.parameters)
    update = make_update(objective, args).lower(state, images, np.int32(0), np.float32(0)).compile()

    def report(step_count, losses):
        model = objective.export(state[0])
        psnr = measure_psnr(model, validation, 25).mean()
        notes = {"steps": step_count, "batch_size": args.batch_size or objective.batch_size}
        dtype = np.float16 if args.name == "gradient-step" else None
        save_weights(args.output, model, notes=notes | {"patch_size": args.patch_size}, dtype=dtype)
        print(
            f"{args.name}: {time.monotonic() - start_time:.0f} s, step {step_count}, "
            f"loss {np.mean(losses):.5f}, validation {psnr:.3f} dB at sigma 25",
            flush=True,
        )

    args.output.parent.mkdir(parents=True, exist_ok=True)
    report(0, [np.nan])
    training_start, chunk_count, report_index, progress, losses = time.monotonic(), 0, 1, 0.0, []
    while progress < 1:
        rate = min(0.05 + progress / WARMUP_FRACTION, 1, (1 - progress) / DECAY_FRACTION)
        state, loss = update(
            state, images, np.int32(chunk_count), np.float32(args.peak_rate * rate)
        )
        losses.append(np.asarray(loss))
        chunk_count, progress = chunk_count + 1, (time.monotonic() - training_start) / args.seconds
        if progress >= report_index / REPORT_COUNT:
            report(chunk_count * args.chunk_steps, losses)
            report_index, losses = report_index + 1, []

    if args.test:
        model = objective.export(state[0])
        tests = [np.asarray(Image.open(path).convert("L")) / 255 for path in list_photos(args.test)]
        for level in (15, 25, 50):
            psnr = measure_psnr(model, tests, level)
            print(f"{args.name}: sigma {level}, {psnr.mean():.3f} dB, {psnr.round(2).tolist()}")


if __name__ == "__main__":
    main()
