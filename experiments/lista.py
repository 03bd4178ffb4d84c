"""Train the 16-layer LISTA family on sparse vectors, and compare it with ISTA and FISTA.

    python experiments/lista.py [LISTA] [LISTA-CP] [ALISTA]

A is 250×500 and Gaussian, with unit columns. Each entry of x is standard normal with probability
0.1, and otherwise zero. There is no noise. Every batch is new, and so are the 1000 test vectors.
"""

import functools
import sys
import time

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

import pnpjax as pj
from pnpjax.unrolled import ALISTA, LISTA, LISTACP, analytic_dual

LAYERS, BATCH = 16, 64
MATRIX = np.random.default_rng(1).standard_normal((250, 500), np.float32)
MATRIX /= np.linalg.norm(MATRIX, axis=0)
OPERATOR = pj.operators.Matrix(MATRIX)
# A few unusually dense vectors make most of the test error, so training sees more of them.
TRAINING_DENSITY = 0.115
LAM_SCHEDULE = np.geomspace(1.0, 0.02, LAYERS)

# The untrained network, the number of batches, and the peak learning rate of its matrices.
RECIPES = {
    "LISTA": (lambda: LISTA.from_ista(MATRIX, lam=LAM_SCHEDULE, steps=LAYERS), 1000, 0.02),
    "LISTA-CP": (lambda: LISTACP.from_ista(MATRIX, lam=LAM_SCHEDULE, steps=LAYERS), 1000, 0.02),
    "ALISTA": (lambda: ALISTA(steps=LAYERS, threshold=LAM_SCHEDULE / 2, support=0.16), 300, 0.0),
}


def sample_sparse_vectors(rng, count=BATCH, density=TRAINING_DENSITY):
    shape = (count, MATRIX.shape[1])
    return rng.standard_normal(shape, np.float32) * (rng.random(shape) < density)


def compute_nmse(solve, vectors):
    """10 log10(Σ‖x̂ − x‖² / Σ‖x‖²)."""
    estimates = jax.vmap(lambda x: solve(pj.LeastSquares(OPERATOR, OPERATOR(x))).x)(vectors)
    return 10 * jnp.log10(jnp.sum((estimates - vectors) ** 2) / jnp.sum(vectors**2))


def make_optimizer(steps, matrix_rate):
    def make_schedule(peak):
        return optax.warmup_cosine_decay_schedule(0, peak, steps // 20, steps)

    def label_leaf(path, _):
        return {"encoder": "muon", "dual": "muon", "feedback": "slow"}.get(path[0].name, "fast")

    parts = {
        "muon": pj.training.muon(make_schedule(matrix_rate)),
        "slow": optax.adam(make_schedule(1e-5)),
        "fast": optax.adam(make_schedule(0.03), b2=0.95),
    }
    by_part = optax.partition(parts, lambda network: jax.tree.map_with_path(label_leaf, network))
    return optax.chain(optax.clip_by_global_norm(10.0), by_part)


def shift_feedback(network, sign):
    """Reparameterize LISTA's S as S + BA, or back.

    The error is far more sensitive to S + BA than to B, so these two train well and B and S do not.
    """
    if not isinstance(network, LISTA):
        return network
    feedback = network.feedback + sign * network.encoder @ MATRIX
    return eqx.tree_at(lambda network: network.feedback, network, feedback)


def train_network(name):
    """The trained network as a function of the data term, and its number of weights."""
    untrained, steps, matrix_rate = RECIPES[name]
    fixed = {"dual": analytic_dual(MATRIX)} if name == "ALISTA" else {}

    def compute_loss(
        weights, vectors
    ):  # in dB, so that the gradient does not vanish as the error falls
        return compute_nmse(lambda data: shift_feedback(weights, -1)(data, **fixed), vectors)

    start, optimizer = shift_feedback(untrained(), +1), make_optimizer(steps, matrix_rate)
    weights = pj.training.fit(
        start, compute_loss, sample_sparse_vectors, optimizer, steps=steps
    ).model
    network = shift_feedback(weights, -1)
    return lambda data: network(data, **fixed), sum(leaf.size for leaf in jax.tree.leaves(network))


def main(names):
    test = sample_sparse_vectors(np.random.default_rng(2), 1000, density=0.1)
    print("| Method | NMSE (dB) | Weights | Batches | CPU time |\n|---|---|---|---|---|")
    lasso = {"prior": pj.priors.L1(), "lam": 0.2, "steps": LAYERS, "x0": OPERATOR.zeros()}
    for name, solver in {"ISTA": pj.ista, "FISTA": pj.fista}.items():
        nmse = compute_nmse(functools.partial(solver, **lasso), test)
        print(f"| {name}, `lam` 0.2 | {nmse:.1f} | | | |")
    for name in names:
        start = time.process_time()
        solve, weights = train_network(name)
        cost = f"{RECIPES[name][1]} | {time.process_time() - start:.0f} s"
        print(f"| {name} | {compute_nmse(solve, test):.1f} | {weights:,} | {cost} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or RECIPES)
