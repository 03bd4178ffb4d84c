import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import pnpjax as pj
from pnpjax.denoisers import (
    BatchNorm,
    ConstrainedDenoiser,
    DnCNN,
    LowerBound,
    UpperBound,
    conv_norm,
    conv_norm_bound,
    lipschitz_lower_bound,
    lipschitz_upper_bound,
    spectral_normalize,
    stack_bound,
)
from pnpjax.training.loop import fit


def dense_convolution(kernel, height, width, periodic):
    def shift(n, k):
        return np.roll(np.eye(n), k, 1) if periodic else np.eye(n, k=k)

    return sum(
        np.kron(np.kron(shift(height, i - 1), shift(width, j - 1)), kernel[i, j].T)
        for i, j in np.ndindex(kernel.shape[:2])
    )


def sampled_norm(kernel, size):
    return np.linalg.norm(np.fft.rfft2(kernel, (size, size), (0, 1)), 2, (2, 3)).max()


@pytest.mark.parametrize("shape", [(3, 3, 2, 3), (4, 2, 3, 1), (1, 5, 2, 2), (1, 1, 3, 2)])
def test_norm_is_exact_and_the_bound_covers_every_size(shape, rng):
    kernel = rng.standard_normal(shape)
    bound = conv_norm_bound(kernel)
    for size in ((2, 3), (5, 4), (7, 7)):
        exact = np.linalg.norm(dense_convolution(kernel, *size, periodic=True), 2)
        assert conv_norm(kernel, size) == pytest.approx(exact)
        assert np.linalg.norm(dense_convolution(kernel, *size, periodic=False), 2) <= bound
    assert sampled_norm(kernel, 128) <= bound <= 1.003 * sampled_norm(kernel, 128)


@pytest.mark.quick
def test_a_peak_between_grid_points_is_not_missed(rng):
    for _ in range(30):
        # The sharpest possible peak: a rotation between the two end taps, of norm exactly 2.
        kernel, angle = np.zeros((*rng.integers(2, 9, 2), 2, 2)), rng.uniform(0, 7)
        kernel[0, 0] = np.eye(2)
        kernel[-1, -1] = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
        for tolerance in (0.5, 1e-2):
            assert 2 <= conv_norm_bound(kernel, tolerance) <= 2 * (1 + tolerance)


def test_batch_norm_enters_the_bound(rng):
    first, second = rng.standard_normal((3, 3, 1, 4)), rng.standard_normal((3, 3, 4, 1))
    scale, variance = rng.standard_normal(4), rng.random(4)
    bound = stack_bound([first, BatchNorm(scale, variance), second]).at_most
    folded = first * scale / np.sqrt(variance + 1e-5)
    assert bound == pytest.approx(sampled_norm(folded, 128) * sampled_norm(second, 128), rel=3e-3)
    tenfold = stack_bound([first, BatchNorm(10 * scale, variance), second]).at_most
    assert tenfold == pytest.approx(10 * bound)
    with pytest.raises(pj.InputError, match="follows no kernel"):
        stack_bound([second, BatchNorm(scale, variance)])


def test_power_iteration_finds_the_jacobian_norm_under_the_upper_bound(rng):
    network = DnCNN([rng.standard_normal((3, 3, 1, 3)), rng.standard_normal((3, 3, 3, 1))])
    x = jnp.asarray(rng.random((5, 6)))
    exact = np.linalg.norm(jax.jit(jax.jacobian(network.noise))(x).reshape(30, 30), 2)
    assert lipschitz_lower_bound(network, x, 0.1, steps=200).at_least == pytest.approx(exact, 1e-3)
    assert exact < lipschitz_upper_bound(network).at_most


def test_the_two_kinds_of_bound_do_not_mix():
    with pytest.raises(pj.InputError, match="upper bound is a number"):
        UpperBound(LowerBound(0.5))
    with pytest.raises(pj.InputError, match="no Lipschitz bound is known for BM3D"):
        lipschitz_upper_bound(pj.denoisers.BM3D())
    with pytest.raises(pj.InputError, match="NaN"):
        conv_norm_bound(np.full((3, 3, 1, 1), np.nan))


@pytest.mark.parametrize("seed", [0, 4])  # from 4, a plain power iteration sticks at one frequency
def test_training_under_spectral_normalisation_keeps_the_norm_near_one(seed):
    rng = np.random.default_rng(seed)
    target = jnp.zeros((3, 3, 2, 2)).at[1, 1].set(3 * jnp.eye(2))

    def loss(kernel, vector, _):
        normalized, vector = spectral_normalize(kernel, vector, steps=3)
        return jnp.sum((normalized - target) ** 2), vector

    kernel, vector = (jnp.asarray(rng.standard_normal(s)) for s in ((3, 3, 2, 2), (12, 12, 2)))
    optimizer = optax.adam(optax.linear_schedule(0.05, 0, 400))
    state = fit(kernel, loss, lambda _: None, optimizer, steps=400, auxiliary=vector)
    trained, _ = spectral_normalize(state.model, state.auxiliary)
    assert 1 <= conv_norm_bound(trained) < 1.1
    assert np.trace(trained[1, 1]) > 1.6


def test_published_realsn_weights_have_a_bound_above_one(data_dir):
    kernels = pj.load_denoiser("realsn-15").kernels
    assert conv_norm(kernels[0], (40, 40)) == pytest.approx(1.00547, abs=1e-5)
    assert 1.0524 < stack_bound(kernels, tol=0.02).at_most < 1.0524 * 1.02**4


@pytest.mark.parametrize("shape", [(2, 3), (6, 5, 2)])
def test_the_constrained_bound_holds_at_borders_and_across_channels(shape, rng, x64):
    model = ConstrainedDenoiser(filters=1, side=4, pieces=2).with_bound(0.8)
    slope = jax.jit(jax.jacobian(lambda x: x - model(x, 1.0)))
    norms = [
        np.linalg.norm(slope(size * rng.standard_normal(shape)).reshape(np.prod(shape), -1), 2)
        for size in (1e-3, 1, 3, 10)
    ]
    assert 0.3 < max(norms) <= 0.8
    # Where every slope is 1, the mirrored image sees the spectrum of WᵀW itself.
    power = np.sum(
        np.abs(np.fft.fft2(model.kernel, np.multiply(shape[:2], 2), (0, 1))) ** 2, (2, 3)
    )
    expected = power[: shape[0], : shape[1]].max() * model.slopes.max()
    assert norms[0] == pytest.approx(float(expected), rel=1e-5)


def test_the_shipped_denoiser_is_proven_and_nearly_attains_its_bound(rng):
    model = pj.load_denoiser("constrained")
    x = np.float32(0.01 * rng.standard_normal((37, 51)))
    assert (
        0.97
        < lipschitz_lower_bound(model, x, 0.1).at_least
        <= lipschitz_upper_bound(model).at_most
        <= 0.99
    )
    np.testing.assert_allclose(model(255 * x + 9, 2.55), 255 * model(x, 0.01) + 9, atol=1e-4)
    np.testing.assert_allclose(model(x, 0.0), x, atol=1e-8)


def test_the_shipped_denoiser_reaches_31_db_on_set12(data_dir):
    model, scores = pj.load_denoiser("constrained"), []
    for path in sorted((data_dir / "images/set12").glob("*.png")):
        truth = pj.read(path) / 255
        y = truth + 15 / 255 * np.random.default_rng(0).standard_normal(truth.shape)
        scores.append(pj.metrics.psnr(model(y, 15 / 255).clip(0, 1), truth))
    assert len(scores) == 12
    assert np.mean(scores) >= 31.0
