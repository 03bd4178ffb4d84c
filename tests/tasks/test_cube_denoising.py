import json

import numpy as np
import pytest
import scipy.ndimage

import pnpjax as pj
from pnpjax.cli.app import run
from pnpjax.hyperspectral import add_noise, band_noise, hysime
from pnpjax.restoration import cubes
from pnpjax.tasks.cube_denoising import denoise_cube_with_report

pytestmark = pytest.mark.usefixtures("unoptimized")


def return_input(x, sigma):
    """A denoiser that needs no compiling: FastHyDe is then the projection alone."""
    return x


@pytest.fixture
def clean(rng):
    rows, columns = np.mgrid[:40, :44]
    abundances = np.dstack([np.sin(rows / 7) ** 2, columns > 20, np.hypot(rows - 9, columns) < 15])
    spectra = np.sin(np.linspace(0, 3, 30) * [[1], [2], [3]] + [[0], [1], [2]]) ** 2
    return 0.1 + 0.27 * abundances @ spectra


def compute_rmse(x, clean):
    return np.sqrt(np.nanmean((x - clean) ** 2))


def test_hysime_matches_least_squares(clean):
    spectra = add_noise(clean, 0.01).reshape(-1, 30).astype(float)
    basis, sigma = hysime(spectra)
    residual = np.linalg.lstsq(spectra[:, 1:], spectra[:, 0])[1] / len(spectra)
    np.testing.assert_allclose(sigma[0] ** 2, residual, rtol=1e-4)
    assert basis.shape == (30, 4)
    assert compute_rmse(clean @ basis @ basis.T, clean) < 1e-3


def test_band_noise_is_unbiased_in_low_noise_band(clean, rng):
    sigma = np.where(np.arange(30) == 12, 0.012, 0.03)
    noisy = clean + sigma * rng.standard_normal(clean.shape)
    np.testing.assert_allclose(band_noise(noisy), sigma, rtol=0.12)
    assert hysime(noisy)[1][12] > 1.2 * sigma[12]


def test_band_noise_with_more_bands_than_pixels(rng):
    cube = rng.random((10, 10, 2)) @ rng.random((2, 300)) + rng.normal(0, 0.05, (10, 10, 300))
    assert np.median(band_noise(cube)) == pytest.approx(0.05, rel=0.1)


@pytest.mark.slow
def test_default_beats_fasthyde_bm3d_on_toy_cube(data_dir):
    clean = pj.read(data_dir / "hsi/test/testMSI_2.mat")
    clean = clean / clean.max()
    noisy = add_noise(clean, (0, 50 / 255))
    assert pj.metrics.mpsnr(noisy, clean) == pytest.approx(23.81, abs=0.01)
    assert pj.metrics.ssim(noisy, clean) == pytest.approx(0.407, abs=0.001)
    assert pj.metrics.mpsnr(pj.denoise_cube(noisy), clean) > 39.61 + 1.5


@pytest.mark.parametrize("crop", [np.s_[:], np.s_[51:99, 51:99]])
def test_nearly_clean_toy_cube_is_not_degraded(data_dir, crop):
    clean = pj.read(data_dir / "hsi/test/testMSI_2.mat")
    clean = clean[crop] / clean.max()
    noisy = add_noise(clean, (0, 1 / 255))
    result = pj.denoise_cube(noisy, method=return_input)
    assert pj.metrics.mpsnr(result, clean) > pj.metrics.mpsnr(noisy, clean)


def test_single_band_detail_is_preserved(clean, rng):
    patterns = scipy.ndimage.gaussian_filter(rng.standard_normal((40, 44, 8)), (2, 2, 0))
    plain = clean[..., ::4]
    for truth, sigma, max_ratio in ((plain + 0.05 * patterns, 0.001, 1.05), (plain, 0.01, 0.7)):
        result = pj.denoise_cube(add_noise(truth, sigma), method=return_input)
        assert compute_rmse(result, truth) < max_ratio * sigma


@pytest.mark.quick
def test_band_gains_are_equivariant(clean):
    noisy = add_noise(clean, 0.05).astype(float)
    result, report = denoise_cube_with_report(noisy)
    assert compute_rmse(result, clean) < 0.05 / 7
    assert report["values_replaced"] == report["stripe_segments"] == report["dead_lines"] == 0
    gains = np.geomspace(1e-9, 1e9, 30)
    assert compute_rmse(pj.denoise_cube((noisy + 5) * gains) / gains - 5, result) < 1e-3
    assert compute_rmse(pj.denoise_cube(clean), clean) < 1e-5


def test_dense_defects_are_repaired(clean):
    noisy = add_noise(clean, 0.03, impulses=0.1, stripes=0.3, dead_lines=0.3)
    noisy[:, 30] = 0
    result = pj.denoise_cube(noisy)
    assert (
        compute_rmse(result, clean)
        < 0.008
        < 0.03
        < compute_rmse(pj.denoise_cube(noisy, method="star-net"), clean)
    )
    assert compute_rmse(result[:, 30], clean[:, 30]) < 0.02


def test_rare_spectrum_is_preserved(clean, rng):
    clean[20, 10] = rng.uniform(0.1, 0.9, 30)
    assert compute_rmse(pj.denoise_cube(add_noise(clean, 0.02))[20, 10], clean[20, 10]) < 0.04


def test_emission_lines_are_preserved(clean, rng):
    burning = rng.random(clean.shape[:2]) < 0.004
    clean[burning, 20:22] += rng.uniform(0.3, 0.6, (burning.sum(), 2))
    clean[7, 7, 5] += 0.8
    result = pj.denoise_cube(add_noise(clean, 0.01))
    assert compute_rmse(result[burning], clean[burning]) < 0.02
    assert result[7, 7, 5] == pytest.approx(clean[7, 7, 5], abs=0.04)


@pytest.mark.parametrize("impulses", [0, 0.002])
@pytest.mark.parametrize(
    "where", [np.s_[range(40), range(40), 15], np.s_[30, 30, 14:17]], ids=["line", "pixel"]
)
def test_narrow_feature_keeps_its_height(clean, where, impulses):
    noisy = add_noise(clean, 0.01, impulses=impulses)
    noisy[where] = clean[where] + 0.3
    assert np.mean((pj.denoise_cube(noisy) - clean)[where]) > 0.9 * 0.3


def test_single_offset_row_is_not_a_stripe(clean):
    noisy = add_noise(clean, 0.01)
    noisy[20, :, 15] += 0.3
    assert np.mean((pj.denoise_cube(noisy) - clean)[20, :, 15]) > 0.9 * 0.3


def test_sparse_hot_values_are_repaired(clean, rng):
    noisy, is_hot = add_noise(clean, 0.01), rng.random(clean.shape) < 4e-4
    noisy[is_hot] += 0.5
    assert compute_rmse(pj.denoise_cube(noisy)[is_hot], clean[is_hot]) < 0.02


@pytest.mark.parametrize("widths", [(1, 1, 0), (0, 0, 0.7)], ids=["spatial", "spectral"])
def test_correlated_noise_beats_projection_on_true_subspace(clean, rng, widths):
    noise = scipy.ndimage.gaussian_filter(rng.standard_normal(clean.shape), widths)
    noise *= 0.03 / noise.std()
    axes = np.linalg.svd((clean - clean.mean((0, 1))).reshape(-1, 30), full_matrices=False)[2][:3]
    result, report = denoise_cube_with_report(clean + noise)
    assert compute_rmse(result, clean) < compute_rmse(noise @ axes.T @ axes, 0)
    assert np.median(report.sigma) == pytest.approx(0.03, rel=0.15)
    assert (report.noise["correlation"] > 0.5) == (widths[0] > 0)
    assert (report.noise["channel_correlation"] is not None) == (widths[2] > 0)


def test_low_counts_keep_their_mean(clean, rng):
    counts = rng.poisson(clean)
    result, report = denoise_cube_with_report(counts)
    assert result.mean() == pytest.approx(counts.mean(), rel=0.02)
    assert compute_rmse(result, clean) < 0.2 * compute_rmse(counts, clean)
    assert report["values_replaced"] == 0


@pytest.mark.slow
def test_nearly_clean_real_cube_is_not_degraded(data_dir):
    path = data_dir / "hsi/test/JasperRidge2_R198.mat"
    clean = pj.read(f"{path}:Y", layout="bands-by-pixels", rows=100)[:64, :64, ::3] / 5437
    noisy = add_noise(clean, 0.001)
    assert pj.metrics.psnr(pj.denoise_cube(noisy), clean) >= pj.metrics.psnr(noisy, clean)


def test_excluded_values_are_unchanged(clean):
    noisy = add_noise(clean, 0.05)
    noisy[..., 3], noisy[:, :6], noisy[20:24, 20:24], noisy[5, 9, 7] = 0, 0, np.nan, np.inf
    before, result = noisy.copy(), pj.denoise_cube(noisy)
    np.testing.assert_array_equal(noisy, before)
    np.testing.assert_array_equal(np.isnan(result), ~np.isfinite(noisy))
    assert not result[:, :6].any() and np.nanmax(abs(result[..., 3])) == 0
    assert compute_rmse(result[:, 6:, 4:], clean[:, 6:, 4:]) < 0.05 / 6


def test_tiled_matches_untiled(clean, monkeypatch):
    noisy = add_noise(clean, 0.05)
    whole = compute_rmse(pj.denoise_cube(noisy, method=return_input), clean)
    assert whole == pytest.approx(
        compute_rmse(pj.hyperspectral.fasthyde(noisy, return_input), clean), rel=0.1
    )
    monkeypatch.setattr(cubes, "_TILE", 32)
    assert compute_rmse(pj.denoise_cube(noisy, method=return_input), clean) == pytest.approx(
        whole, rel=0.005
    )


def test_zero_sigma_skips_band(clean):
    noisy, sigma = add_noise(clean, 0.05), np.r_[0, np.full(29, 0.05)]
    result, report = denoise_cube_with_report(noisy, sigma=sigma, method=return_input)
    assert report["sigma"] == sigma.tolist()
    np.testing.assert_array_equal(result[..., 0], noisy[..., 0])


@pytest.mark.parametrize(
    ("cube", "options", "message"),
    [
        (np.eye(9), {}, "rows, columns, bands"),
        (np.full((9, 9, 5), np.nan), {}, "no data"),
        (np.arange(20).reshape(2, 2, 5), {}, "4 usable pixels"),
        (np.ones((9, 9, 5)), {"sigma": [1, 2]}, "sigma must be 1 or 5"),
        (np.ones((9, 9, 5)), {"method": "starnet"}, "unknown method"),
    ],
)
def test_invalid_input_error_names_cause(cube, options, message):
    with pytest.raises(pj.InputError, match=message):
        pj.denoise_cube(cube, **options)


def test_command_preserves_metadata(clean, tmp_path):
    counts = np.int16(1000 * add_noise(clean, 0.05))
    counts[3, 4] = -9999
    like = pj.io.Raster(counts, nodata=-9999, wavelengths=np.linspace(400, 690, 30))
    source, output, report = (tmp_path / name for name in ("in.hdr", "out.hdr", "report.json"))
    pj.write(source, counts, like=like)
    assert run(["denoise", str(source), "-o", str(output), "--report", str(report)]) == 0
    result = pj.io.read_raster(output)
    np.testing.assert_allclose(result.wavelengths, like.wavelengths)
    np.testing.assert_array_equal(result.missing(), like.missing())
    assert compute_rmse(result.with_nan(), 1000 * clean) < 8
    assert np.median(json.loads(report.read_text())["sigma"]) == pytest.approx(50, rel=0.05)


def test_trained_network_loads_as_method(clean, tmp_path):
    (tmp_path / "cubes").mkdir()
    np.save(tmp_path / "cubes/scene.npy", clean)
    weights, report = tmp_path / "mine.safetensors", tmp_path / "report.json"
    command = ["train", str(tmp_path / "cubes"), "-o", str(weights), "--report", str(report)]
    options = "--architecture star-net --steps 12 --patch 12 --batch 1"
    assert run([*command, *options.split()]) == 0
    entries = json.loads(report.read_text())
    assert entries["held_out_gain"] > entries["held_out_gain_before"]
    assert compute_rmse(pj.denoise_cube(add_noise(clean, 0.05), method=weights), clean) < 0.01
