import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import pnpjax as pj
from pnpjax.training import NoisyPatches, Patches, fit, muon

TRUTH = np.array([1.0, -2.0, 0.5], np.float32)


def sample_regression_batch(rng):
    x = rng.standard_normal((16, 3), np.float32)
    return x, x @ TRUTH


def compute_squared_error(weights, batch):
    return jnp.mean((batch[0] @ weights - batch[1]) ** 2)


def fit_regression(optimizer=None, **options):
    optimizer = optimizer or optax.adam(0.05)
    return fit(jnp.zeros(3), compute_squared_error, sample_regression_batch, optimizer, **options)


@pytest.mark.quick
def test_fit_matches_explicit_gradient_descent():
    weights = np.zeros(3)
    for step in range(7):
        x, y = sample_regression_batch(np.random.default_rng([5, step]))
        weights -= 0.1 * 2 * x.T @ (x @ weights - y) / len(y)
    state = fit_regression(optax.sgd(0.1), steps=7, seed=5)
    np.testing.assert_allclose(state.model, weights, rtol=1e-5)
    assert state.step == 7


def test_fit_accepts_non_array_leaves():
    def compute_loss(model, batch):
        return jnp.mean((jax.vmap(model)(batch[0]) - batch[1]) ** 2)

    model = eqx.nn.MLP(3, "scalar", 16, 1, key=jax.random.key(0))
    trained = fit(model, compute_loss, sample_regression_batch, muon(0.02), steps=150).model
    batch = sample_regression_batch(np.random.default_rng(99))
    assert compute_loss(trained, batch) < 0.05 * compute_loss(model, batch)


def test_projection_keeps_the_constraint():
    state = fit_regression(steps=300, project=lambda weights: jnp.maximum(weights, 0))
    assert state.model[1] == 0 and state.model[0] > 0.7


def test_progress_and_validation_follow_interval():
    seen = []
    fit_regression(
        steps=7, every=3, validate=lambda state: 10 * state.step, on_progress=seen.append
    )
    assert [p.step for p in seen] == [1, 2, 3, 4, 5, 6, 7]
    assert [p.validation for p in seen] == [None, None, 30, None, None, 60, 70]


def test_resuming_restores_optimizer_and_auxiliary_state(tmp_path):
    def compute_loss(weights, running, batch):
        running = 0.9 * running + 0.1 * batch[1].std()
        return compute_squared_error(weights, batch) / running, running

    def run(steps, checkpoint=None):
        options = {"auxiliary": jnp.ones(()), "checkpoint": checkpoint, "steps": steps}
        return fit(jnp.zeros(3), compute_loss, sample_regression_batch, optax.adam(0.05), **options)

    checkpoint = pj.io.Checkpoint(tmp_path / "run")
    run(4, checkpoint)
    resumed, unbroken = run(9, checkpoint), run(9)
    assert eqx.tree_equal(resumed, unbroken) and resumed.auxiliary != 1
    with pytest.raises(pj.InputError, match="at step 9, which exceeds steps=5"):
        run(5, checkpoint)


def test_mismatched_checkpoint_is_rejected(tmp_path):
    fit_regression(steps=2, checkpoint=pj.io.Checkpoint(tmp_path / "run", {"rate": 0.05}))
    with pytest.raises(pj.InputError, match=r"rate = 0\.05, not 0\.1"):
        fit_regression(steps=4, checkpoint=pj.io.Checkpoint(tmp_path / "run", {"rate": 0.1}))
    with pytest.raises(pj.InputError, match="unexpected array"):
        fit_regression(
            optax.sgd(1), steps=4, checkpoint=pj.io.Checkpoint(tmp_path / "run", {"rate": 0.05})
        )


def test_divergence_raises_and_preserves_checkpoint(tmp_path):
    checkpoint = pj.io.Checkpoint(tmp_path / "run")
    with pytest.raises(pj.InputError, match="diverged"):
        fit_regression(optax.sgd(1e4), steps=100, every=1, checkpoint=checkpoint)
    saved = checkpoint.restore(fit_regression(optax.sgd(1e4), steps=0))
    assert saved.step > 0 and np.isfinite(saved.model).all()


@pytest.mark.parametrize("shape", [(3, 3, 4, 6), (5, 20), (12, 12)])
def test_muon_steps_along_the_polar_factor(shape, rng):
    size = (int(np.prod(shape[:-1])), shape[-1])
    u, _, vt = np.linalg.svd(rng.standard_normal(size), full_matrices=False)
    gradient = jnp.asarray((u * np.geomspace(1e-3, 5e-5, min(size)) @ vt).reshape(shape))
    optimizer = muon(0.1)
    step, _ = optimizer.update(gradient, optimizer.init(gradient), gradient)
    gains = -u.T @ step.reshape(size) @ vt.T / (0.1 * max(1, size[1] / size[0]) ** 0.5)
    np.testing.assert_allclose(gains, np.eye(min(size)), atol=0.35)


def test_muon_update_is_zero_for_zero_gradient():
    zeros = {"kernel": jnp.zeros((4, 3)), "bias": jnp.zeros(3)}
    optimizer = muon(0.1)
    assert eqx.tree_equal(optimizer.update(zeros, optimizer.init(zeros), zeros)[0], zeros)


def test_patches_cover_all_offsets_and_orientations(rng):
    image = np.arange(12.0).reshape(3, 4)
    windows = np.lib.stride_tricks.sliding_window_view(image, (2, 2)).reshape(-1, 2, 2)
    expected = {tuple(np.rot90(v, k).flat) for w in windows for v in (w, w.T) for k in range(4)}
    assert {tuple(p.flat) for p in Patches([image], size=2, batch=600)(rng)} == expected


def test_images_are_drawn_by_area_and_batches_keep_one_channel_count(rng):
    source = Patches([np.zeros((10, 30)), np.ones((10, 10, 3))], size=4, batch=2)
    batches = [source(rng) for _ in range(400)]
    assert all((batch == (batch.shape[3] == 3)).all() for batch in batches)
    assert np.mean([batch.mean() for batch in batches]) == pytest.approx(0.25, abs=0.06)


def test_noise_level_matches_batch_sigma(rng):
    clean, noisy, sigma = NoisyPatches([np.eye(64)], size=64, batch=20, sigma=(0.1, 2))(rng)
    np.testing.assert_allclose((noisy - clean).std((1, 2, 3)), sigma, rtol=0.05)
    assert noisy.min() < 0 and noisy.max() > 1  # clipped noise is another task
    assert 0.1 <= sigma.min() < 0.6 and 1.2 < sigma.max() <= 2


def test_nnx_batch_statistics_are_running_averages():
    model = nnx.BatchNorm(3, momentum=0.5, rngs=nnx.Rngs(0))

    def sample_batch(rng):
        return 4 + 2 * rng.standard_normal((16, 3), np.float32)

    def compute_loss(model, x):
        return jnp.mean((model(x) - 1) ** 2)

    optimizer = optax.adamw(0.1, weight_decay=1.0)
    trained = fit(model, compute_loss, sample_batch, optimizer, steps=3).model
    mean, variance = np.zeros(3), np.ones(3)
    for step in range(3):
        x = sample_batch(np.random.default_rng([0, step]))
        mean, variance = (mean + x.mean(0)) / 2, (variance + x.var(0)) / 2
    np.testing.assert_allclose(trained.mean[...], mean, rtol=1e-4)
    np.testing.assert_allclose(trained.var[...], variance, rtol=1e-4)
    assert (trained.bias[...] > 0.2).all() and (model.mean[...] == 0).all()
