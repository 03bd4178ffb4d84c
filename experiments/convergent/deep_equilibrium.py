"""Train a small ridge regularizer for deblurring, through the fixed point of its solver.

python experiments/convergent/deep_equilibrium.py
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from problems import load_image

import pnpjax as pj

SIZE, NOISE, BATCH_SIZE, STEPS = 24, 0.02, 2, 500
BLUR = pj.operators.Blur(pj.operators.gaussian_psf(7, 1.0), (SIZE, SIZE))


def restore(model, y):
    return pj.gradient_step(
        pj.LeastSquares(BLUR, y),
        model,
        lam=NOISE**2,
        rho=0.2,
        steps=25,
        tol=1e-4,
        anderson=5,
        gradient="implicit",
        backward_steps=12,
        backward_tol=1e-2,
        unconverged="truncate",
    )


def compute_loss(model, batch):
    truths, measurements = batch
    errors = jax.vmap(restore, (None, 0))(model, measurements).x - truths
    return jnp.mean(jnp.log(jnp.mean(errors**2, (1, 2))))


def sample_batch(images, count, rng):
    corners = rng.integers(180 - SIZE, size=(count, 2))
    crops = [images[rng.integers(len(images))][i : i + SIZE, j : j + SIZE] for i, j in corners]
    truths = np.float32(crops)
    return truths, jax.vmap(BLUR)(truths) + np.float32(NOISE * rng.standard_normal(truths.shape))


def main():
    images = [load_image(f"train400/test_{index:03d}") for index in range(1, 101)]
    truths, measurements = sample_batch(images[80:], 40, np.random.default_rng(1))

    def report(label, model):
        solutions = jax.vmap(restore, (None, 0))(model, measurements)
        psnr = np.mean(-10 * np.log10(np.mean((solutions.x - truths) ** 2, (1, 2))))
        print(f"{label}: {psnr:.2f} dB held out, {solutions.converged.mean():.0%} converged")

    model = pj.denoisers.RidgeRegularizer(filters=8, side=5, pieces=2)
    report("before", model)
    state = pj.training.fit(
        model,
        compute_loss,
        lambda rng: sample_batch(images[:80], BATCH_SIZE, rng),
        optax.adam(optax.cosine_decay_schedule(5e-3, STEPS)),
        steps=STEPS,
    )
    report(f"after {int(state.step)} steps", state.model)


if __name__ == "__main__":
    main()
