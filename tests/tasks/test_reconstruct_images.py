"""Counts, blocks, gaps and coarse samples in one call. TV stands in for the network."""

import numpy as np
import pytest
import rasterio
from PIL import Image
from scipy import ndimage

import pnpjax as pj
from pnpjax.cli.app import run
from pnpjax.estimation.counts import estimate_gain
from pnpjax.operators import resampling
from pnpjax.restoration import pipeline

pytestmark = pytest.mark.usefixtures("unoptimized")

ROWS, COLUMNS = np.indices((48, 64))
SCENE = 0.2 + 0.5 * (np.hypot(ROWS - 20, COLUMNS - 26) < 15) + 0.25 * (COLUMNS + ROWS > 75)
PSF = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]) / 256
MATRIX = np.random.default_rng(0).standard_normal((20, 64))
KEPT = np.random.default_rng(1).random(SCENE.shape) < 0.4
COUNTS = np.random.default_rng(2).poisson(12 * SCENE)
MEASURED = SCENE.reshape(6, 8, 8, 8).swapaxes(1, 2).reshape(48, 64) @ MATRIX.T
COARSE = SCENE.reshape(24, 2, 32, 2).mean((1, 3))
PROBLEMS = {
    "poisson": (COUNTS / 12, {}),
    "blocks": (MEASURED, {"matrix": MATRIX}),
    "inpaint": (SCENE * KEPT, {"mask": KEPT}),
    "super-resolution": (COARSE, {"psf": "box"}),
}


def run_kind(kind, y=None, **options):
    given, defaults = PROBLEMS[kind]
    return pj.reconstruct(kind, given if y is None else y, **{"method": "tv"} | defaults | options)


def compute_rmse(x, truth=SCENE):
    return np.sqrt(np.mean((x - truth) ** 2))


@pytest.mark.parametrize("kind", PROBLEMS)
def test_kind_beats_baseline_at_any_scale(kind):
    least_norm = (MEASURED - 0.4 * MATRIX.sum(1)) @ np.linalg.pinv(MATRIX).T + 0.4
    nearest = ndimage.distance_transform_edt(~KEPT, return_distances=False, return_indices=True)
    baselines = {
        "poisson": ndimage.uniform_filter(COUNTS / 12, 3),
        "blocks": least_norm.reshape(6, 8, 8, 8).swapaxes(1, 2).reshape(48, 64),
        "inpaint": SCENE[tuple(nearest)],
        "super-resolution": np.kron(COARSE, np.ones((2, 2))),
    }
    x = run_kind(kind)
    assert compute_rmse(x) < 0.85 * compute_rmse(baselines[kind])
    for scale in (1e-9, 6e4):
        np.testing.assert_allclose(run_kind(kind, scale * PROBLEMS[kind][0]) / scale, x, atol=2e-3)


@pytest.mark.parametrize("kind", ["poisson", "inpaint", "super-resolution"])
def test_duplicate_and_constant_channels_are_preserved(kind):
    y = PROBLEMS[kind][0]
    np.testing.assert_array_equal(run_kind(kind, np.dstack([y] * 3))[..., 2], run_kind(kind))
    np.testing.assert_allclose(run_kind(kind, np.full(y.shape, 7, np.uint8)), 7, rtol=1e-5)


@pytest.mark.parametrize("kind", PROBLEMS)
def test_command_matches_job(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("y.npy", PROBLEMS[kind][0])
    np.savetxt("matrix.csv", MATRIX, delimiter=",")
    Image.fromarray(KEPT).save("mask.png")
    options = {"blocks": "--matrix matrix.csv", "inpaint": "--mask mask.png", "poisson": ""}
    line = f"reconstruct {kind} y.npy {options.get(kind, '--psf box')} --method tv -o x.npy"
    assert run(line.split()) == 0
    np.testing.assert_allclose(np.load("x.npy"), run_kind(kind), atol=1e-5)


def test_result_fits_noiseless_measurements():
    np.testing.assert_array_equal(run_kind("inpaint")[KEPT], SCENE[KEPT])
    blocks = pj.operators.Blocks(MATRIX, SCENE.shape)
    np.testing.assert_allclose(blocks(run_kind("blocks")), MEASURED, atol=0.02)
    coarse = run_kind("super-resolution").reshape(24, 2, 32, 2).mean((1, 3))
    np.testing.assert_allclose(coarse, COARSE, atol=0.01)


@pytest.mark.parametrize(
    ("y", "options"),
    [
        (np.where(KEPT, SCENE, np.nan), {"mask": None}),
        (np.ma.array(SCENE, mask=~KEPT), {"mask": None}),
        (np.where(KEPT, SCENE, 9), {"mask": None, "holes": ~KEPT}),
        (SCENE * KEPT, {"mask": ~KEPT}),
        (SCENE * KEPT, {"mask": np.dstack([np.uint8(255 * KEPT)] * 3)}),
    ],
)
def test_mask_conventions_are_equivalent(y, options):
    np.testing.assert_allclose(run_kind("inpaint", y, **options), run_kind("inpaint"), atol=1e-5)


def test_inpaint_denoises_noisy_measurements(rng):
    y = KEPT * rng.normal(SCENE, 0.06)
    x, report = pj.reconstruct_with_report("inpaint", y, KEPT, method="tv")
    assert report["sigma"] == pytest.approx(0.06, rel=0.3)
    assert compute_rmse(x[KEPT], SCENE[KEPT]) < 0.04


def test_poisson_deblurs_counts(rng):
    blurred = ndimage.convolve(SCENE, PSF)
    x = run_kind("poisson", rng.poisson(300 * blurred) / 300, psf=PSF)
    assert compute_rmse(x) < 0.85 * compute_rmse(blurred)


def test_super_resolution_estimates_noise_under_wide_psf(rng):
    truth = SCENE + ndimage.gaussian_filter(rng.normal(0, 0.5, SCENE.shape), 1)
    psf = np.asarray(pj.operators.gaussian_psf(9, 1.8))
    y = rng.normal(ndimage.convolve(truth, psf)[::2, ::2], 0.01)
    x, report = pj.reconstruct_with_report("super-resolution", y, psf=psf, method="tv")
    assert report["sigma"] == pytest.approx(0.01, rel=0.25)
    assert compute_rmse(x, truth) < 0.9 * compute_rmse(ndimage.convolve(truth, psf), truth)


def test_poisson_preserves_flux_of_low_counts(rng):
    y = rng.poisson(0.5 * SCENE)
    x, report = pj.reconstruct_with_report("poisson", y, method="tv")
    assert report["gain"] == 1
    assert max(report["bins"]) > 1
    assert x.mean() == pytest.approx(y.mean(), rel=0.05)
    assert compute_rmse(2 * x) < 0.2


@pytest.mark.parametrize("peak", [3, 100, 3000])
def test_gain_is_estimated_from_dithered_counts(peak, rng):
    y = 17.3 * rng.poisson(peak * SCENE) + rng.random(SCENE.shape)
    assert estimate_gain(y[..., None]) == pytest.approx(17.3, rel=0.3)


@pytest.mark.parametrize("factor", [2, 3])
def test_bicubic_taps_match_pillow(factor, rng):
    x = rng.random((1, 20 * factor), np.float32)
    expected = np.asarray(Image.fromarray(x).resize((20, 1), Image.Resampling.BICUBIC))[0]
    taps = resampling.compute_taps("bicubic", factor)
    start = 10 * factor - (len(taps) - factor) // 2
    assert taps @ x[0, start : start + len(taps)] == pytest.approx(expected[10], abs=1e-6)


def test_tiled_matches_untiled(monkeypatch):
    truth, kept = np.tile(SCENE, (1, 3)), np.tile(KEPT, (1, 3))
    whole = run_kind("inpaint", truth * kept, mask=kept)
    monkeypatch.setattr(pipeline, "MAX_TILE_VALUES", 1)
    in_tiles = run_kind("inpaint", truth * kept, mask=kept)
    assert 0 < np.abs(in_tiles - whole).max() < 0.03
    assert compute_rmse(in_tiles, truth) == pytest.approx(compute_rmse(whole, truth), rel=0.01)


def test_super_resolution_preserves_geotiff_bounds(tmp_path):
    profile = {"width": 32, "height": 24, "count": 1, "dtype": "float64", "crs": "EPSG:32633"}
    corner = rasterio.Affine(30, 0, 500_000, 0, -30, 4_100_000)
    with rasterio.open(tmp_path / "y.tif", "w", transform=corner, **profile) as file:
        file.write(COARSE, 1)
    line = ["reconstruct", "super-resolution", "--psf", "box", "--method", "tv"]
    assert run([*line, str(tmp_path / "y.tif"), "-o", str(tmp_path / "x.tif")]) == 0
    with rasterio.open(tmp_path / "y.tif") as coarse, rasterio.open(tmp_path / "x.tif") as fine:
        assert (fine.bounds, fine.crs, fine.res) == (coarse.bounds, coarse.crs, (15, 15))


@pytest.mark.parametrize(
    ("kind", "y", "options", "message"),
    [
        ("poisson", COUNTS - 1, {}, "cannot be negative"),
        ("poisson", None, {"gain": 0}, "more than zero"),
        ("blocks", MEASURED[:, :7], {}, "matrix has 20 rows"),
        ("blocks", None, {"matrix": MATRIX[:, :60]}, "side²"),
        ("blocks", None, {"shape": (64, 64)}, "does not have the 48 blocks"),
        ("inpaint", None, {"mask": None}, "no pixel is missing"),
        ("inpaint", None, {"mask": KEPT.T}, "transposed"),
        ("inpaint", None, {"mask": ROWS / 47}, "zero and one other value"),
        ("inpaint", None, {"holes": ~KEPT}, "not both"),
        ("inpaint", SCENE + ROWS / 99, {"mask": ROWS // 6 == 3}, "give it as holes"),
        ("inpaint", np.full(SCENE.shape, np.nan), {}, "no pixel is measured"),
        ("super-resolution", None, {"factor": 2.5}, "whole number"),
        ("super-resolution", None, {"psf": "lanczos"}, "unknown psf"),
        ("super-resolution", None, {"method": "tvv"}, "unknown method"),
    ],
)
def test_invalid_input_raises_error(kind, y, options, message):
    with pytest.raises(pj.InputError, match=message):
        run_kind(kind, y, **options)


@pytest.mark.slow
def test_super_resolution_estimates_noise_on_detailed_image(data_dir, rng):
    truth = pj.read(data_dir / "images/set12/05.png") / 255
    psf = np.asarray(pj.operators.gaussian_psf(7, 1.2))
    y = rng.normal(ndimage.convolve(truth, psf, mode="wrap")[::2, ::2], 0.01)
    job = pj.prepare_reconstruct("super-resolution", y, psf=psf)
    assert job.report.sigma == pytest.approx(0.01, rel=0.35)
