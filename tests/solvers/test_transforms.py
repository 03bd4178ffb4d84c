"""Solvers under jit, vmap and grad, with everything built inside the transform."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from references import assert_gradient_matches

import pnpjax as pj
from pnpjax import operators as op
from pnpjax import priors

pytestmark = pytest.mark.usefixtures("unoptimized")

SHAPE = (7, 6)


class Network(nn.Module):
    @nn.compact
    def __call__(self, x, sigma):
        return x - sigma * nn.Dense(1)(jnp.tanh(nn.Dense(3)(x)))


def sample_network_weights(rng):
    shapes = jax.eval_shape(Network().init, jax.random.key(0), jnp.ones((1, *SHAPE, 1)), 0.1)
    return jax.tree.map(lambda leaf: rng.standard_normal(leaf.shape), shapes)


PRIORS = {
    "closed form": priors.L1,
    "warm-started": lambda w: priors.Constrained(
        priors.TV(delta=w, inner_steps=2), priors.Box(0.2)
    ),
    "callable": lambda w: lambda x, sigma: x - w * sigma * (x - jnp.roll(x, 1, 0)),
    "network": lambda w: pj.denoisers.LinenDenoiser(Network(), w),
}
SOLVERS = {"admm": "rho", "drs": "rho", "hqs": "rho", "ista": "step", "fista": "step"}


def sample_arguments(rng, **more):
    return {"psf": rng.random((3, 2)) / 3, "y": rng.random(SHAPE), "lam": 0.03, **more}


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.slow
def test_gradients_of_a_batch_match_finite_differences(solver, prior, rng, x64):
    parameter_name, target = SOLVERS[solver], rng.random((2, *SHAPE))

    def compute_loss(a):
        def solve(y, lam):
            data = pj.LeastSquares(op.Blur(a["psf"], SHAPE), y)
            options = {"lam": lam, parameter_name: a[parameter_name], "steps": 4}
            return getattr(pj, solver)(data, PRIORS[prior](a["weights"]), **options).x

        return jnp.sum((jax.vmap(solve)(a["y"], a["lam"]) - target) ** 2)

    weights = sample_network_weights(rng) if prior == "network" else 0.4
    batch = {"y": rng.random((2, *SHAPE)), "lam": np.array([0.03, 0.06])}
    assert_gradient_matches(
        compute_loss, sample_arguments(rng, weights=weights, **{parameter_name: 0.7}, **batch), rng
    )


DATA = {
    "converged cg": lambda psf, y: pj.LeastSquares(op.Blur(psf, SHAPE, "unknown"), y),
    "two cg steps": lambda psf, y: pj.LeastSquares(op.Blur(psf, SHAPE, "unknown"), y, cg_steps=2),
    "downsampled": lambda psf, y: pj.LeastSquares(op.blur_and_downsample(psf, (14, 12), 2), y),
    "function": lambda psf, y: pj.LeastSquares(
        op.Function(lambda x: x @ (psf @ psf.T).repeat(2, 1), (7, 3)), y
    ),
    "mask": lambda psf, y: pj.LeastSquares(op.Mask(psf.ravel() * jnp.ones(SHAPE)), y),
    "repeated singular values": lambda psf, y: pj.LeastSquares(
        op.Matrix(psf.sum() * jnp.eye(42, 50)), y.ravel()
    ),
}


@pytest.mark.parametrize("name", DATA)
@pytest.mark.slow
def test_gradients_through_every_data_step(name, rng, x64):
    def compute_loss(a):
        data = DATA[name](a["psf"], a["y"])
        sol = pj.admm(data, priors.Huber(0.5), lam=a["lam"], rho=a["rho"], steps=3)
        return jnp.sum(jnp.sin(3 * sol.x))

    assert_gradient_matches(
        compute_loss, sample_arguments(rng, rho=np.array([0.2, 0.4, 0.8])), rng, h=1e-5
    )


@pytest.mark.quick
@pytest.mark.parametrize("boundary", ["periodic", "unknown"])
def test_gradients_through_the_default_step_and_an_early_stop(boundary, rng, x64):
    def compute_loss(a):
        data = pj.LeastSquares(op.Blur(a["psf"], SHAPE, boundary), a["y"])
        prior = priors.Wavelet("haar", 1, a["weights"])
        return jnp.sum(jnp.sin(pj.ista(data, prior, lam=a["lam"], steps=50, tol=0.02).x))

    assert_gradient_matches(compute_loss, sample_arguments(rng, weights=rng.random((1, 3))), rng)


@pytest.mark.quick
def test_new_values_do_not_recompile(rng):
    traces = []

    def denoiser(strength, x, sigma):
        traces.append(1)
        return x / (1 + strength * sigma)

    def solve(lam):
        data = pj.LeastSquares(op.Blur(rng.random((3, 3)), SHAPE), rng.random(SHAPE))
        prior = jax.tree_util.Partial(denoiser, jnp.float32(rng.random()))
        return pj.admm(data, prior, lam=lam, rho=rng.random(), steps=3, tol=rng.random() / 1e3)

    solve(0.1)
    first = len(traces)
    for lam in (0.2, 1, np.float64(0.3), jnp.float32(0.4), jnp.asarray(0.5)):
        solve(lam)
    assert len(traces) == first > 0


def test_problems_and_priors_are_arguments_of_plain_jit(rng):
    data = pj.LeastSquares(op.Function(jnp.flip, SHAPE), rng.random(SHAPE))
    solve = jax.jit(lambda data, prior: pj.fista(data, prior, lam=0.1, steps=2).x)
    expected = np.maximum(np.flip(data.y) - 0.1, 0)
    prior = priors.Constrained(priors.L1(), priors.NonNegative())
    np.testing.assert_allclose(solve(data, prior), expected, atol=1e-5)


def test_the_gradient_does_not_store_inner_loops():
    def count_temporary_images(inner_steps):
        def compute_loss(lam, y):
            data = pj.LeastSquares(op.Identity(y.shape), y)
            prior = priors.TV(inner_steps=inner_steps)
            return pj.admm(data, prior, lam=lam, rho=1.0, steps=30).x.std()

        compiled = jax.jit(jax.grad(compute_loss)).lower(0.1, jnp.ones((64, 64))).compile()
        return compiled.memory_analysis().temp_size_in_bytes / (4 * 64 * 64)

    assert count_temporary_images(20) < 30 * 20
