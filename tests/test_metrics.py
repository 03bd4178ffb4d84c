import jax
import jax.numpy as jnp
import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from pnpjax import InputError, metrics

pytestmark = pytest.mark.usefixtures("unoptimized")


@pytest.mark.quick
@pytest.mark.parametrize("shape", [(23, 30), (16, 17, 3)])
def test_psnr_and_ssim_of_bytes_match_scikit_image(rng, shape):
    truth = rng.integers(40, 215, shape, dtype=np.uint8)
    x = (truth + rng.integers(-40, 40, shape)).astype(np.uint8)
    assert metrics.psnr(x, truth) == pytest.approx(peak_signal_noise_ratio(truth, x), abs=1e-4)
    expected = structural_similarity(
        truth,
        x,
        gaussian_weights=True,
        use_sample_covariance=False,
        channel_axis=2 if len(shape) == 3 else None,
    )
    assert metrics.ssim(x, truth) == pytest.approx(expected, abs=1e-5)
    assert metrics.ssim(x / 5, truth / 5, peak=51) == pytest.approx(expected, abs=1e-5)


def test_vmapped_psnr_is_per_image(rng):
    errors = np.array([0.1, 0.001])
    x = errors[:, None, None] * rng.choice([-1, 1], (2, 4, 4))
    np.testing.assert_allclose(jax.vmap(metrics.psnr)(x, 0 * x), [20, 60], rtol=1e-5)


def test_ratios_follow_their_definitions():
    truth = np.array([3.0, 4j])
    x, y = truth + np.array([0.5, 0]), truth + np.array([0, 5j])
    assert metrics.relative_error(x, truth) == pytest.approx(0.1)
    assert metrics.snr(x, truth) == pytest.approx(20)
    assert metrics.isnr(x, truth, y) == pytest.approx(20)


def test_sam_handles_int16_and_zero_pixels(rng):
    truth = rng.integers(2000, 3000, (4, 5, 18), dtype=np.int16)
    x = rng.integers(2000, 3000, truth.shape, dtype=np.int16)
    a, b = x.astype(float), truth.astype(float)
    angles = np.arccos((a * b).sum(-1) / np.sqrt((a * a).sum(-1) * (b * b).sum(-1)))
    x[0, 0], angles[0, 0] = 0, 0
    assert metrics.sam(x, truth) == pytest.approx(angles.mean(), rel=1e-5)
    assert np.isfinite(jax.grad(metrics.sam)(x.astype(np.float32), x)).all()


@pytest.mark.parametrize("name", ["mse", "psnr", "mpsnr", "snr", "ssim", "sam", "relative_error"])
def test_gradients_match_finite_differences(rng, x64, name):
    truth, x, direction = rng.random((3, 12, 12, 2))
    along = jax.jit(jax.value_and_grad(lambda t: getattr(metrics, name)(x + t * direction, truth)))
    slope = along(0.0)[1]
    assert slope != 0
    assert slope == pytest.approx(float(along(1e-6)[0] - along(-1e-6)[0]) / 2e-6, rel=1e-5)


def test_auc_counts_pairs_with_ties_as_half_and_skips_nan(rng):
    for _ in range(10):
        scores = rng.integers(0, 6, 60).astype(float)
        target = rng.random(60) < 0.3
        scores[:4] = np.nan
        gaps = scores[4:][target[4:], None] - scores[4:][~target[4:]]
        assert metrics.auc(scores, target) == pytest.approx(np.mean(np.sign(gaps) + 1) / 2)


def test_roc_joins_a_tie_with_one_segment():
    points = np.column_stack(metrics.roc(np.array([1, 2, 2, 3]), np.array([0, 0, 255, 255])))
    assert points.tolist() == [[0, 0], [0, 0.5], [0.5, 1], [0.5, 1], [1, 1]]


def test_shapes_are_never_broadcast():
    with pytest.raises(InputError, match=r"\(4, 4, 1\)"):
        metrics.psnr(jnp.ones((4, 4)), jnp.ones((4, 4, 1)))


def test_top_rank_metrics_match_threshold_sweep(rng):
    scores, truth = rng.integers(12, size=200).astype(float), rng.random(200) < 0.2
    scores += 3 * truth
    flagged = scores >= np.unique(scores)[::-1, None]
    recall, false_alarms = flagged[:, truth].mean(1), flagged[:, ~truth].mean(1)
    precision = flagged[:, truth].sum(1) / flagged.sum(1)
    pair = np.r_[scores, np.nan, np.nan], np.r_[truth, True, False]
    assert metrics.average_precision(*pair) == pytest.approx(np.diff(recall, prepend=0) @ precision)
    assert metrics.detection_rate(*pair, 0.2) == pytest.approx(recall[false_alarms <= 0.2].max())
