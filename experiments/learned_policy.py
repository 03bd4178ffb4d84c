"""A learned policy against the best single schedule, on held-out blurs and noise levels.

    python experiments/learned_policy.py

Both set `lam` and `rho` for 8 steps of ADMM with TV, on 64×64 crops under periodic blur, without
access to the noise level. The policy is trained on Train400. The schedule is fitted to the test
problems themselves, which are crops of Set12.
"""

import itertools

import jax
import numpy as np
import optax
from deblurring_cases import load_levin_kernels

import pnpjax as pj

SIDE, PSF_SIDE, STEPS, BATCH_SIZE = 64, 27, 8, 8
TRAINING_SIGMAS, TEST_SIGMAS = (0.003, 0.007, 0.015, 0.035, 0.07), (0.002, 0.01, 0.025, 0.05, 0.1)
INITIAL_PARAMS = {"lam": 3e-3, "rho": 0.05}
ROWS, COLUMNS = np.indices((PSF_SIDE, PSF_SIDE)) - PSF_SIDE // 2


def sample_gaussian_psf(rng):
    """Sample a rotated Gaussian, from round to streak-like."""
    angle, major = rng.uniform(0, np.pi), rng.uniform(0.6, 4)
    along = (ROWS * np.cos(angle) + COLUMNS * np.sin(angle)) / major
    across = (COLUMNS * np.cos(angle) - ROWS * np.sin(angle)) / rng.uniform(0.4, min(major, 2))
    return np.exp(-(along**2 + across**2) / 2)


def load_test_psfs():
    """Return five camera-shake kernels of Levin et al. (2009), a box and a disk."""
    shakes = load_levin_kernels()[:5]
    box, disk = np.maximum(abs(ROWS), abs(COLUMNS)) <= 2, np.hypot(ROWS, COLUMNS) <= 4
    return [*(np.pad(psf, (PSF_SIDE - len(psf)) // 2) for psf in shakes), box, disk]


def make_problems(rng, images, psfs, sigmas):
    """Return a random crop of each image, and its normalized PSF and noise, as stacked arrays."""
    problems = []
    for image, psf, sigma in zip(images, psfs, sigmas, strict=False):
        row, column = rng.integers(np.subtract(image.shape, SIDE))
        crop = image[row : row + SIDE, column : column + SIDE]
        problems.append((crop, psf / psf.sum(), rng.normal(0, sigma, crop.shape)))
    return [np.float32(arrays) for arrays in zip(*problems, strict=True)]


@jax.jit
def compute_psnrs(network, problems):
    def compute_psnr(problem):
        truth, psf, noise = problem
        blur = pj.operators.Blur(psf, truth.shape)
        solver = pj.solvers.ADMM(pj.LeastSquares(blur, blur(truth) + noise), pj.priors.TV())
        return pj.metrics.psnr(network(solver).x, truth)

    return jax.lax.map(compute_psnr, problems)


def compute_loss(network, problems):
    return -compute_psnrs(network, problems).mean()


def train_network(network, sample_batch, steps, learning_rate):
    schedule = optax.cosine_decay_schedule(learning_rate, steps)
    optimizer = optax.chain(optax.clip_by_global_norm(3.0), optax.adam(schedule))
    return pj.training.fit(network, compute_loss, sample_batch, optimizer, steps=steps).model


def main():
    train400, set12 = (
        [pj.read(path) / 255 for path in pj.io.fetch_all(f"images/{name}")]
        for name in ("train400", "set12")
    )
    sigmas, images = zip(*itertools.product(TEST_SIGMAS, set12), strict=True)
    psfs = itertools.cycle(load_test_psfs())
    tests = make_problems(np.random.default_rng(1), images, psfs, sigmas)

    def sample_training_batch(rng):
        images = [train400[index] for index in rng.integers(len(train400), size=BATCH_SIZE)]
        psfs = [sample_gaussian_psf(rng) for _ in images]
        return make_problems(rng, images, psfs, rng.choice(TRAINING_SIGMAS, BATCH_SIZE))

    def sample_test_batch(rng):
        indices = rng.choice(len(sigmas), BATCH_SIZE, replace=False)
        return [array[indices] for array in tests]

    schedule = pj.unrolled.Unrolled(INITIAL_PARAMS, steps=STEPS)
    policy = pj.tuning.Policy(INITIAL_PARAMS, steps=STEPS)
    networks = {
        "Best single schedule": train_network(schedule, sample_test_batch, 300, 0.1),
        "Policy": train_network(policy, sample_training_batch, 400, 0.03),
    }
    print("| |", " | ".join(f"σ = {sigma}" for sigma in TEST_SIGMAS), "| Mean |")
    print("|---" * (len(TEST_SIGMAS) + 2) + "|")
    for name, network in networks.items():
        means = np.reshape(compute_psnrs(network, tests), (len(TEST_SIGMAS), -1)).mean(1)
        print(f"| {name} |", " | ".join(f"{psnr:.2f}" for psnr in (*means, means.mean())), "|")


if __name__ == "__main__":
    main()
