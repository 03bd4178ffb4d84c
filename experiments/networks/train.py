"""Train a packaged network on an accelerator, for a given time, with batches sampled on the device.

    python experiments/networks/train.py OBJECTIVE images.npz OUTPUT --seconds 300 [--start FILE]

OBJECTIVE is gaussian, blind or solver; images.npz comes from training_images.py.
"""

import argparse
import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from noise_simulation import add_random_noise
from training_images import load_images

from pnpjax.denoisers.blind import estimate_scale
from pnpjax.denoisers.unet import UNet
from pnpjax.models.weights import load_weights, save_weights
from pnpjax.training.muon import muon
from pnpjax.training.photos import sample_patch
from pnpjax.training.sampler import ScalarSampler
from pnpjax.training.through_solver import BlurFamily, compute_solver_loss, sample_problem

KIND_PROBABILITIES = {
    "gaussian": {"photo": 0.84, "grating": 0.06, "blurred": 0.02, "enlarged": 0.03, "stars": 0.015}
    | {"shapes": 0.025, "text": 0.01},
    "blind": {"photo": 0.45, "texture": 0.11, "grating": 0.03, "blurred": 0.13, "enlarged": 0.19}
    | {"stars": 0.035, "shapes": 0.03, "text": 0.025},
    "solver": {"photo": 0.81, "grating": 0.04, "enlarged": 0.04, "stars": 0.015}
    | {"bright stars": 0.035, "shapes": 0.04, "text": 0.02},
}
PERIODIC, FRAMED = BlurFamily(boundary="periodic"), BlurFamily()
FAMILIES = [PERIODIC, FRAMED, *(BlurFamily(factor=factor) for factor in (2, 3, 4))]
FAMILY_CYCLE = [0, 2, 0, 1, 0, 3, 0, 2, 0, 1, 0, 4, 0]
STEPS_PER_CHECK = 26


def sample_gaussian_example(key, images, size):
    """One in six has a noise level that depends on the signal or on the position."""
    patch_key, noise_key, scalar_key = jax.random.split(key, 3)
    (x, is_gray), sampler = sample_patch(patch_key, images, size), ScalarSampler(scalar_key)
    rows, columns = np.indices((size, size), np.float32) / size
    phase = sampler.uniform(-8, 8) * rows + sampler.uniform(-8, 8) * columns + sampler.uniform(0, 7)
    spatial = jax.nn.sigmoid(jnp.sin(phase) * sampler.log_uniform(1, 100)) + sampler.uniform(0, 0.5)
    # A measured map follows a smoothed signal; the exact one would reveal the clean image.
    coarse = jax.image.resize(x.mean(-1), (size // 8, size // 8), "linear")
    signal = jnp.sqrt(jax.image.resize(coarse, (size, size), "linear") + 0.02)
    sigma = sampler.uniform(0.5**0.5, 85**0.5) ** 2 / 255
    sigma *= sampler.choose(1 / 6, sampler.choose(0.5, spatial, signal), 1)
    noise = jax.random.normal(noise_key, x.shape)
    return x, x + sigma[..., None] * jnp.where(is_gray, noise[..., :1], noise), sigma, is_gray


def sample_blind_example(key, images, size):
    patch_key, noise_key, scale_key = jax.random.split(key, 3)
    x, is_gray = sample_patch(patch_key, images, size, gray_fraction=0.5)
    y = add_random_noise(noise_key, x, is_gray)
    scale = jnp.maximum(estimate_scale(y), 0.1 / 255) * jnp.exp(0.35 * jax.random.normal(scale_key))
    return x, y, scale, is_gray


def make_loss(args, family):
    def compute_loss(parameters, keys, images):
        model, log_factors = parameters
        if args.objective == "solver":
            batch = jax.vmap(lambda key: sample_problem(key, images, family, args.patch_size))(keys)
            if family is FRAMED:  # the derivative of its preconditioner is slow and not needed
                log_factors = jax.lax.stop_gradient(log_factors)
            return compute_solver_loss(model, jax.lax.optimization_barrier(batch), log_factors)
        sample = sample_blind_example if args.objective == "blind" else sample_gaussian_example
        batch = jax.vmap(lambda key: sample(key, images, args.patch_size))(keys)
        x, y, sigma, is_gray = jax.lax.optimization_barrier(batch)
        errors = jnp.mean((model.batched(y, sigma, is_gray) - x) ** 2, (1, 2, 3))
        if args.objective == "blind":
            return jnp.mean(jnp.log(errors + (0.05 * sigma) ** 2 + (0.4 / 255) ** 2))
        return jnp.mean(errors / jnp.sqrt(jnp.mean(sigma**2, (1, 2))))

    return compute_loss


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("objective", choices=KIND_PROBABILITIES)
    parser.add_argument("images", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--start", type=Path, help="weights; compiles, then waits until they exist")
    parser.add_argument("--widths", type=int, nargs="+", default=[32, 64, 128])
    parser.add_argument("--depths", type=int, nargs="+", default=[2, 2, 4])
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--patch-size", type=int, default=128)
    parser.add_argument("--learning-rate", type=float, default=3e-3)
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def main():
    args, start_time = parse_arguments(), time.monotonic()
    images = load_images(args.images, KIND_PROBABILITIES[args.objective])
    model = UNet(args.widths, args.depths, colour=True, key=jax.random.key(args.seed))
    optimizer, parameters = muon(1.0, decay=0.03), (model, tuple(jnp.zeros(3)))
    state = parameters, optimizer.init(parameters)

    def compile_update(family):
        def update(state, images, step, rate):
            keys = jax.random.split(
                jax.random.fold_in(jax.random.key(args.seed), step), args.batch_size
            )
            loss, gradient = jax.value_and_grad(make_loss(args, family))(state[0], keys, images)
            norm = optax.tree.norm(gradient)
            gradient = jax.tree.map(
                lambda g: jnp.where(jnp.isfinite(norm), g / (norm + 1e-20), 0), gradient
            )
            updates, optimizer_state = optimizer.update(gradient, state[1], state[0])
            parameters = jax.tree.map(lambda p, u: p + rate * u, state[0], updates)
            return (parameters, optimizer_state), loss

        return jax.jit(update).lower(state, images, np.int32(0), np.float32(0)).compile()

    with ThreadPoolExecutor() as pool:
        programs = list(
            pool.map(compile_update, FAMILIES if args.objective == "solver" else [None])
        )
    cycle = itertools.cycle(FAMILY_CYCLE if args.objective == "solver" else [0])
    print(f"{args.output.stem}: compiled after {time.monotonic() - start_time:.0f} s", flush=True)
    if args.start:
        while not args.start.exists():
            time.sleep(0.2)
        # A gray network keeps the initial values of the color weights that it lacks.
        weights = dict(jax.tree.leaves_with_path(load_weights(args.start)))
        model = jax.tree.map_with_path(lambda p, x: jnp.asarray(weights.get(p, x), x.dtype), model)
        state = (model, parameters[1]), state[1]

    start_time, step, losses, report_index, progress = time.monotonic(), 0, [], 1, 0.0
    while progress < 1:
        for index in itertools.islice(cycle, STEPS_PER_CHECK):
            rate = args.learning_rate * min((step + 1) / 300, 1, (1 - progress) / 0.85)
            state, loss = programs[index](state, images, np.int32(step), np.float32(rate))
            step, losses = step + 1, [*losses[-999:], loss]
        losses[-STEPS_PER_CHECK // 2].block_until_ready()  # the device's queue never runs empty
        progress = (time.monotonic() - start_time) / args.seconds
        if progress >= report_index / 5:
            report_index, values = report_index + 1, np.array(jax.device_get(losses))
            factors = np.exp(np.array(state[0][1], float)).round(3).tolist()
            print(
                f"{args.output.stem}: step {step}, loss {np.nanmean(values):.5f}, "
                f"{np.isnan(values).sum()} NaN, schedule factors {factors}",
                flush=True,
            )
            names = ("objective", "batch_size", "patch_size", "learning_rate", "seed")
            notes = {name: getattr(args, name) for name in names} | {"steps": step}
            notes |= {"schedule_factors": factors} if args.objective == "solver" else {}
            path = args.output if progress >= 1 else args.output.with_suffix(".partial")
            save_weights(path, state[0][0], notes=notes, dtype=np.float16)


if __name__ == "__main__":
    main()
