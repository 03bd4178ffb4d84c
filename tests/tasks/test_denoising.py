import json
from pathlib import Path

import jax
import numpy as np
import pytest
import tifffile
from noise_cases import COLOR_PHOTO, PHOTO, SHAPE, TEXTURE, add_noise, compute_psnr, render_text
from scipy import ndimage
from skimage import data

import pnpjax as pj
from pnpjax.cli.app import run
from pnpjax.denoisers import estimate_sigma
from pnpjax.io import Raster, read_raster
from pnpjax.restoration import denoising
from pnpjax.tasks.denoising import denoise_with_report

pytestmark = pytest.mark.usefixtures("unoptimized")

CLEAN = data.camera()[100:197, 200:303].astype(float)


@pytest.fixture
def noisy(rng):
    return CLEAN + 25 * rng.standard_normal(CLEAN.shape)


@pytest.fixture
def photo(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return np.uint8(np.rint(rng.normal(CLEAN, 10).clip(0, 255)))


def compute_gain(x, y):
    return float(pj.metrics.isnr(x, CLEAN, y))


def halve_image(x, sigma):
    return x / 2


@pytest.mark.quick
@pytest.mark.parametrize("sigma", [5, 15, 50])
def test_estimate_sigma_on_photograph(rng, sigma):
    y = CLEAN + sigma * rng.standard_normal(CLEAN.shape)
    assert float(estimate_sigma(y)) == pytest.approx(sigma, rel=0.08)


def test_estimate_sigma_ignores_flat_and_saturated_areas(noisy):
    noisy[:50] = 0
    assert float(estimate_sigma(noisy.clip(0, 255))) == pytest.approx(25, rel=0.1)
    assert estimate_sigma(np.tri(*CLEAN.shape)) == estimate_sigma(0 * CLEAN) == 0
    assert np.isfinite(jax.grad(estimate_sigma)(noisy.astype(np.float32))).all()


@pytest.mark.parametrize("method", ["auto", "tv", "wavelet", "ffdnet", "simplecnn-15"])
def test_methods_are_affine_equivariant(noisy, method, request):
    if method in ("ffdnet", "simplecnn-15"):
        request.getfixturevalue("data_dir")
    x = pj.denoise(noisy, method=method)
    assert compute_gain(x, noisy) > 5
    assert (
        compute_gain(pj.denoise(noisy, sigma=25, method=method), noisy) - compute_gain(x, noisy)
        < 0.15
    )
    for scale, offset in [(1e-30, 0), (65535, 0), (1, 1e9)]:
        shifted = pj.denoise(scale * noisy + offset, method=method)
        np.testing.assert_allclose((shifted - offset) / scale, x, atol=0.05)


def test_per_channel_levels_exclude_opacity(rng):
    colors = CLEAN[..., None] + [10, 20, 40] * rng.standard_normal((*CLEAN.shape, 3))
    y = np.dstack([colors, 255 * np.tri(*CLEAN.shape)])
    for sigma, expected in [(None, [10, 20, 40, 0]), (20, [20, 20, 20, 0])]:
        x, report = denoise_with_report(y, sigma=sigma, method=halve_image)
        np.testing.assert_allclose(report["sigma"], expected, rtol=0.08)
        np.testing.assert_array_equal(x[..., 3], y[..., 3])
        assert report["residual"] == pytest.approx(np.sqrt(np.mean((x - y) ** 2)))


def test_gray_saved_as_rgb_matches_gray(noisy):
    x = pj.denoise(np.dstack([noisy] * 3), method="tv")
    np.testing.assert_array_equal(x, np.dstack([pj.denoise(noisy, method="tv")] * 3))


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (3, 2, 1)])
def test_tiny_and_constant_images(rng, shape):
    x = pj.denoise(rng.integers(0, 255, shape, dtype=np.uint8), method=halve_image)
    assert (x.shape, x.dtype) == (shape, np.float32)
    assert np.isfinite(x).all()
    assert (pj.denoise(np.full(shape, 7, ">i2")) == 7).all()


def test_tiled_matches_untiled(rng, monkeypatch):
    truth = data.camera()[100:197, 200:366].astype(float)
    y = truth + 25 * rng.standard_normal(truth.shape)
    untiled = pj.metrics.psnr(pj.denoise(y), truth)
    monkeypatch.setattr(denoising, "_MAX_TILE_SIZE", 103)  # two tiles of the shape of CLEAN
    assert abs(pj.metrics.psnr(pj.denoise(y), truth) - untiled) < 0.05


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.array([[1, np.nan]]), {}, "NaN"),
        (np.ones(5), {}, "shape"),
        (np.eye(3), {"spatial_dims": 3}, "volume must have shape"),
        (np.eye(3), {"spatial_dims": 1}, "spatial_dims"),
        (np.eye(3), {"sigma": -1}, "sigma"),
        (np.eye(3), {"method": "magic"}, "unknown method 'magic'"),
        (np.eye(3), {"sigma": 1, "method": lambda x, s: np.nan * x}, "returned NaN"),
    ],
)
def test_bad_input_names_its_cause(y, options, message):
    with pytest.raises(pj.InputError, match=message):
        pj.denoise(y, **options)


@pytest.mark.quick
def test_command_keeps_opacity_and_writes_report(photo, capsys):
    y, alpha = photo, 255 * np.tri(*CLEAN.shape, dtype=np.uint8)
    pj.write("in.png", np.dstack([y, alpha]))
    assert run(["denoise", "in.png", "-o", "[bold]:smile:.png", "--report", "r.json"]) == 0
    result = pj.read("[bold]:smile:.png")
    assert pj.metrics.isnr(result[..., 0], CLEAN, y) > 2
    np.testing.assert_array_equal(result[..., 1], alpha)
    assert json.loads(Path("r.json").read_text())["sigma"] == pytest.approx(10, rel=0.1)
    assert "[bold]:smile:.png" in capsys.readouterr().out


def test_command_preserves_nodata(photo):
    y = photo.astype(np.int16)
    y[:30, :40] = -9999
    pj.write("in.tif", y.astype(float), like=Raster(y, nodata=-9999), dtype="int16")
    assert run(["denoise", "in.tif", "-o", "out.tif"]) == 0
    result = read_raster("out.tif")
    np.testing.assert_array_equal(result.missing(), y == -9999)
    assert pj.metrics.isnr(*(a[30:33, :40] for a in (result.array, CLEAN, y))) > 0


@pytest.mark.parametrize(
    "kind", ["speckle", "poisson", "correlated", "upsampled", "impulse", "partial"]
)
def test_default_beats_simple_filters(rng, kind):
    y = add_noise(kind, PHOTO, rng)
    filtered = [ndimage.gaussian_filter(y, width) for width in (0, 0.5, 0.8, 1.5)]
    best = max(compute_psnr(x, PHOTO) for x in [*filtered, ndimage.median_filter(y, 3)])
    assert compute_psnr(pj.denoise(y), PHOTO) > best + 0.5


@pytest.mark.parametrize("truth", [TEXTURE, render_text()], ids=["texture", "text"])
def test_default_keeps_detail(rng, truth):
    assert compute_psnr(pj.denoise(truth), truth) > 42
    y = truth + 3 / 255 * rng.standard_normal(SHAPE)
    assert compute_psnr(pj.denoise(y), truth) > compute_psnr(y, truth) - 2


def test_default_preserves_flux_of_skewed_noise(rng):
    for y in (rng.poisson(PHOTO), PHOTO * rng.exponential(size=SHAPE)):
        assert pj.denoise(y).sum() == pytest.approx(y.sum(), rel=0.005)


@pytest.mark.slow
def test_bayer_mosaic_is_recognized(rng):
    rows, columns = np.indices((127, 128))
    truth = (COLOR_PHOTO * [0.5, 1, 0.6])[rows, columns, rows % 2 + columns % 2]
    y = rng.poisson(300 * truth) / 300
    x, report = denoise_with_report(y)
    assert report["bayer"]
    assert compute_psnr(x, truth) > compute_psnr(y, truth) + 2


@pytest.mark.slow
@pytest.mark.parametrize("factors", [[1, 1, 1], [1, 1e3, 1e6], [1, 50], [1, 2, 3, 4, 5]])
def test_blind_takes_any_channels(rng, factors):
    truth = np.dstack([COLOR_PHOTO, PHOTO, PHOTO.T])[..., : len(factors)]
    y = rng.poisson(20 * truth) / 20
    x, report = denoise_with_report(y * factors)
    assert report.method == "blind"
    assert compute_psnr(x / factors, truth) > compute_psnr(y, truth) + 5


@pytest.mark.parametrize(
    ("kind", "method"), [("white", "tv"), pytest.param("poisson", "auto", marks=pytest.mark.slow)]
)
def test_prepared_job_takes_transforms(rng, x64, kind, method):
    y, other = (add_noise(kind, PHOTO, rng)[:32, :32] for _ in range(2))
    prepared = pj.prepare_denoise(y, method=method)
    batch = jax.jit(lambda job, ys: jax.vmap(job)(ys))(prepared, np.stack([y, other]))
    np.testing.assert_allclose(batch[0], pj.denoise(y, method=method), atol=1e-4)
    compute_loss = jax.jit(lambda y: ((prepared(y) - PHOTO[:32, :32]) ** 2).sum())
    step = 1e-6 * rng.standard_normal(y.shape)
    expected = float(compute_loss(y + step) - compute_loss(y - step)) / 2
    assert np.vdot(jax.grad(compute_loss)(y), step) == pytest.approx(expected, rel=1e-3)


def test_job_under_transform_names_prepare():
    with pytest.raises(pj.InputError, match="prepare_denoise"):
        jax.jit(pj.denoise)(np.eye(4))


@pytest.mark.slow
@pytest.mark.regression
@pytest.mark.parametrize(("depth_blur", "min_gain"), [(2, 0.2), (0, -0.05)])
def test_volume_is_not_worse_than_slices(rng, depth_blur, min_gain):
    field = ndimage.gaussian_filter(rng.standard_normal((48, 48, 16)), (3, 3, depth_blur))
    truth = ndimage.gaussian_filter(1.0 * (field > 0), (0.7, 0.7, 0))
    y = truth + 0.2 * rng.standard_normal(truth.shape)
    slices = np.dstack([pj.denoise(y[..., index]) for index in range(16)])
    gain = compute_psnr(pj.denoise(y, spatial_dims=3), truth) - compute_psnr(slices, truth)
    assert gain > min_gain


@pytest.mark.slow
@pytest.mark.parametrize("axes", ["ZYX", "ZCYX", "TYX"])
def test_command_follows_declared_axes(rng, photo, axes):
    truth = ndimage.gaussian_filter(np.stack([PHOTO[k : k + 48, :48] for k in range(8)]), 1)
    truth = truth.reshape(4, 2, 48, 48) if "C" in axes else truth
    y = np.float32(truth + 0.05 * rng.standard_normal(truth.shape))
    tifffile.imwrite("in.tif", y, imagej=True, metadata={"axes": axes})
    assert run(["denoise", "in.tif", "-o", "out.tif"]) == 0
    with tifffile.TiffFile("out.tif") as file:
        assert file.series[0].axes == axes
        assert compute_psnr(file.asarray(), truth) > compute_psnr(y, truth) + 6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("truth", "peak", "photons_per_unit"), [(render_text(), 30000, 1), (PHOTO, 3000, 16)]
)
def test_poisson_does_not_degrade_high_counts(rng, truth, peak, photons_per_unit):
    y, scale = np.round(rng.poisson(peak * truth) / photons_per_unit), peak / photons_per_unit
    x = pj.reconstruct("poisson", y)
    assert compute_psnr(x / scale, truth) > compute_psnr(y / scale, truth) - 0.5


@pytest.mark.slow
def test_prepared_poisson_job_takes_transforms(rng):
    y = np.float32(rng.poisson(3 * PHOTO[:32, :32]))
    prepared = pj.prepare_reconstruct("poisson", y, method="tv")
    x = pj.reconstruct("poisson", y, method="tv")
    np.testing.assert_allclose(jax.jit(jax.vmap(prepared))(y[None])[0], x, atol=1e-4)
    compute_flux = jax.jit(lambda factor: prepared(factor * y).sum())
    expected = float(compute_flux(1.01) - compute_flux(0.99)) / 0.02
    assert float(jax.grad(compute_flux)(1.0)) == pytest.approx(expected, rel=0.02)


@pytest.mark.slow
@pytest.mark.regression
def test_real_photographs(data_dir):
    scores = [
        compute_psnr(
            pj.denoise(pj.read(path)) / 255, pj.read(str(path).replace("_real.", "_mean.")) / 255
        )
        for path in sorted((data_dir / "real-noise/polyu").glob("*_real.JPG"))
    ]
    assert len(scores) == 10
    assert np.mean(scores) > 37.2
