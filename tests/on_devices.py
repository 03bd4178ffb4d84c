"""A tiled run, a sweep, a fit and a training step, for test_devices.py to run on a mesh.

python on_devices.py RESULT.npz [ADDRESS PROCESS]
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax

import pnpjax as pj


def solve_lasso(data, lam):
    return pj.ista(data, pj.priors.L1(), lam=lam, steps=5, step=0.5)


def denoise_tile(tile):
    blur = pj.operators.Blur(np.ones((3, 3)) / 9, tile.shape)
    return pj.admm(pj.LeastSquares(blur, tile), pj.priors.TV(), lam=0.1, rho=1.0, steps=3).x


def compute_batch_norm_loss(kernel, batch):
    features = pj.linalg.correlation.correlate(batch, kernel)
    return jnp.mean(((features - features.mean(0)) / features.std() - batch) ** 2)


def run_workloads():
    rng = np.random.default_rng(0)
    image, truths = rng.random((40, 30), np.float32), rng.standard_normal((3, 20), np.float32)
    noisy = truths + rng.standard_normal((3, 20), np.float32)
    problems = [pj.LeastSquares(pj.operators.Identity((20,)), y) for y in noisy]
    objectives = [pj.tuning.Truth(x) for x in truths]
    trained = pj.training.fit(
        rng.standard_normal((3, 3, 1, 1), np.float32),
        compute_batch_norm_loss,
        lambda rng: rng.standard_normal((6, 8, 8, 1), np.float32),
        optax.sgd(0.1),
        steps=2,
    )
    return {
        "tiles": pj.in_tiles(denoise_tile, image, side=20, margin=3),
        "sweep": pj.tuning.sweep(solve_lasso, problems, {"lam": [0.1, 0.5, 1]}, objectives).losses,
        "fit": pj.tuning.fit(
            solve_lasso, problems, {"lam": 0.1}, objectives, steps=2, optimizer=optax.sgd(1.0)
        ).params["lam"],
        "training": trained.model,
    }


def get_device_indices():
    """Return the mesh index of the device that processes each of eight items."""
    axes = jax.sharding.get_abstract_mesh().axis_names
    return pj.parallel.map(lambda _: jax.lax.axis_index(axes), np.arange(8))


if __name__ == "__main__":
    result, *cluster = sys.argv[1:]
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_disable_most_optimizations", True)
    if cluster:
        jax.distributed.initialize(
            cluster[0],
            coordinator_bind_address=cluster[0],
            num_processes=2,
            process_id=int(cluster[1]),
        )
        mesh = pj.parallel.all_devices()
    else:
        jax.config.update("jax_num_cpu_devices", 4)
        mesh = jax.set_mesh(jax.make_mesh((2, 2), ("rows", "columns")))
    with mesh:
        np.savez(result, device_indices=get_device_indices(), **run_workloads())
