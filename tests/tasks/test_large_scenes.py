import json
import tracemalloc

import jax
import numpy as np
import pytest
import rasterio
import tifffile
from scipy import ndimage

import pnpjax as pj
from pnpjax.cli.app import run
from pnpjax.estimation import cube_noise
from pnpjax.hyperspectral import add_noise
from pnpjax.hyperspectral.detection import tiles
from pnpjax.hyperspectral.repair import dead_lines, defects
from pnpjax.io import Raster, open_raster, read_raster
from pnpjax.io.formats import gdal
from pnpjax.restoration import cubes, denoising, methods
from pnpjax.tasks import cube_denoising
from pnpjax.tasks.cube_denoising import denoise_cube_with_report
from pnpjax.tiling import Windowed, reporting_to, spilling_to, storage, windowed

pytestmark = pytest.mark.usefixtures("unoptimized")

GEOREFERENCE = {
    "crs": rasterio.CRS.from_epsg(32633),
    "transform": rasterio.Affine(30, 0, 5e5, 0, -30, 4e6),
}


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def limit_memory(monkeypatch):
    """After a call, a small scene counts as larger than memory, and takes many strips."""

    def limit_memory(strip=5000):
        monkeypatch.setattr(windowed, "MAX_IN_MEMORY_VALUES", 100)
        monkeypatch.setattr(windowed, "_STRIP_VALUES", strip)
        monkeypatch.setattr(storage, "_MAPPED_BYTES", strip)
        monkeypatch.setattr(gdal, "_WINDOW_BYTES", strip)

    return limit_memory


def make_mixtures(rng, shape=(70, 60), bands=20):
    abundances = ndimage.gaussian_filter(rng.normal(size=(*shape, 3)), (3, 3, 0))
    return 0.5 + abundances @ ndimage.gaussian_filter1d(rng.normal(size=(3, bands)), 1.5)


def smooth_image(x, sigma):
    return ndimage.gaussian_filter(x, 1, axes=(0, 1))


@pytest.mark.parametrize("name", ["a.bsq", "a.bil", "a.bip", "a.npy", "a.tif", "geo.tif", "z.tif"])
@pytest.mark.parametrize("bands", [(), (5,)])
def test_file_window_equals_array_slice(rng, limit_memory, name, bands):
    array = rng.integers(-999, 999, (45, 37, *bands), np.int16)
    if name == "z.tif":
        options = {"photometric": "minisblack", "planarconfig": "contig" if bands else None}
        tifffile.imwrite(name, array, tile=(16, 16), compression="zlib", byteorder=">", **options)
    else:
        pj.write(
            name, array, like=Raster(array, georeference=GEOREFERENCE if "geo" in name else {})
        )
    limit_memory(500)
    source = open_raster(name)
    assert isinstance(source.array, Windowed)
    for top, left, height, width, step in rng.integers(1, [45, 37, 50, 50, 4], (12, 5)):
        window = np.s_[top : top + height : step, left : left + width : step]
        np.testing.assert_array_equal(source.array[window], array[window])
    for copy in (f"copy-{name}", "copy.mat"):
        pj.write(copy, source.array, like=source)
        np.testing.assert_array_equal(pj.read(copy), array)


def test_spilled_result_is_encoded_by_global_range(limit_memory):
    values = np.linspace(0, 400, 600, dtype=np.float32).reshape(30, 20)
    values[-1, -1] = np.nan
    limit_memory(40)
    with spilling_to("."):
        result = storage.zeros(values.shape, values.dtype)
    result[:] = values
    with pytest.warns(UserWarning, match="216 of 599 values"):
        pj.write("a.tif", result, dtype="uint8")
    assert np.argwhere(read_raster("a.tif").missing()).tolist() == [[29, 19]]
    pj.write("a.tif", result, dtype="int16", stretch=True)
    assert pj.read("a.tif")[[0, 29], [0, 18]].tolist() == [-32767, 32767]


@pytest.mark.parametrize("name", ["scene.hdr", "scene.tif"])
def test_windowed_cube_commands_match_in_memory(rng, limit_memory, monkeypatch, tmp_path, name):
    noisy = add_noise(make_mixtures(rng), 0.02, stripes=0.2, dead_lines=0.2)
    noisy[33], noisy[..., 4], noisy[50:52, 20:22] = 0, 0.5, rng.random(20)
    counts = np.int16(1000 * noisy)
    counts[:30, :33], counts[60, 7, 2], counts[..., 9] = -9999, -9999, -9999
    like = Raster(counts, nodata=-9999, wavelengths=np.arange(20.0), georeference=GEOREFERENCE)
    pj.write(name, counts, like=like)
    repairing = cube_denoising.resolve_cube_method(smooth_image)[1]._replace(repairs=True)
    monkeypatch.setattr(
        cube_denoising, "resolve_cube_method", lambda _: ("smooth_image", repairing)
    )
    for module, size in [(cubes, 32), (defects, 40), (dead_lines, 24)]:
        monkeypatch.setattr(module, "_TILE", size)

    def run_commands(directory):
        assert run(["denoise", name, "-o", directory, "--report", "report.json"]) == 0
        assert run(["detect", name, "-o", f"{directory}/scores.tif", "--no-picture"]) == 0
        return read_raster(f"{directory}/{name}"), read_raster(f"{directory}/scores.tif")

    in_memory = run_commands("in_memory")
    limit_memory()
    for actual, expected in zip(run_commands("windows"), in_memory, strict=True):
        np.testing.assert_allclose(actual.array, expected.array, rtol=2e-3)
        assert actual.georeference["transform"] == GEOREFERENCE["transform"]
        assert actual.missing().any()
    np.testing.assert_array_equal(in_memory[0].missing(), like.missing())
    np.testing.assert_array_equal(in_memory[0].wavelengths, like.wavelengths)
    assert json.loads((tmp_path / "report.json").read_text())[0]["dead_lines"] >= 18
    assert not list(tmp_path.rglob(".*"))


def test_windowed_image_matches_in_memory(rng, limit_memory, monkeypatch):
    y = np.int16(1000 * add_noise(make_mixtures(rng, (150, 140), 3), 0.05))
    y[:20, :50] = -1
    pj.write("in.tif", y, like=Raster(y, nodata=-1, alpha=np.int16(9 * np.tri(150, 140))))
    monkeypatch.setitem(methods._SHRINKAGE, "tv", smooth_image)
    assert run(["denoise", "in.tif", "-o", "in_memory.tif", "--method", "tv"]) == 0
    limit_memory()
    monkeypatch.setattr(denoising, "_MAX_TILE_VALUES", 1)
    assert run(["denoise", "in.tif", "-o", "windows.tif", "--method", "tv"]) == 0
    np.testing.assert_allclose(pj.read("windows.tif"), pj.read("in_memory.tif"), rtol=1e-5)


def test_tiled_denoising_matches_untiled_with_one_compilation(rng, monkeypatch, caplog):
    clean = make_mixtures(rng, (40, 80))
    noisy = add_noise(clean, 0.05)
    whole = pj.metrics.mpsnr(pj.denoise_cube(noisy), clean)
    monkeypatch.setattr(cubes, "_TILE", 48)
    with jax.log_compiles():
        tiled = pj.metrics.mpsnr(pj.denoise_cube(noisy), clean)
    assert abs(tiled - whole) < 0.05
    assert sum("Compiling jit(_run_stages)" in line for line in caplog.messages) == 1


def test_tiled_detection_auc_matches_untiled(rng, monkeypatch):
    cube, truth = add_noise(make_mixtures(rng), 0.02), rng.random((70, 60)) < 0.01
    cube[truth] += 0.02 * (-1) ** np.arange(20)
    cube[:20, :25] = np.nan
    whole = pj.detect_anomalies(cube)
    monkeypatch.setattr(tiles, "_MAX_UNTILED_SIDE", 60)
    monkeypatch.setattr(tiles, "_SIDE", 50)
    tiled = pj.detect_anomalies(cube)
    assert 0.6 < pj.metrics.auc(whole, truth) < 0.99  # so that a change would show
    assert abs(pj.metrics.auc(tiled, truth) - pj.metrics.auc(whole, truth)) < 0.03


@pytest.mark.slow
def test_long_scene_memory_is_bounded(rng, limit_memory, monkeypatch):
    limit_memory(2**14)
    monkeypatch.setattr(cubes, "_TILE", 48)
    monkeypatch.setattr(cube_noise, "_MAX_SAMPLE_COUNT", 500)
    monkeypatch.setattr(cube_noise, "_CROP_SIDE", 32)
    np.save("scene.npy", add_noise(np.tile(make_mixtures(rng, (48, 48), 40), (30, 1, 1)), 0.05))
    cube, stages = open_raster("scene.npy").array, {}
    pj.denoise_cube(cube, method=smooth_image)  # compiling allocates, whatever the scene's size
    tracemalloc.start()
    with spilling_to("."), reporting_to(lambda stage, *counts: stages.update({stage: counts})):
        pj.write("out.npy", denoise_cube_with_report(cube, method=smooth_image)[0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < cube.size * 4 / 3
    assert stages["Denoising"] == (42, 42)


def test_header_size_limits(tmp_path):
    def open_header(lines, samples, bands, stored=None):
        fields = f"lines = {lines}\nsamples = {samples}\nbands = {bands}\n"
        (tmp_path / "a.hdr").write_text(f"ENVI\n{fields}data type = 4\ninterleave = bil\n")
        with (tmp_path / "a.img").open("wb") as file:
            file.truncate(stored or 4 * lines * samples * bands)  # a sparse file
        return open_raster("a.hdr")

    assert not open_header(60_000, 600, 425).array[59_990:, 590:].any()
    with pytest.raises(pj.InputError, match="limit is 16 GiB"):
        pj.read("a.hdr")
    for shape, cause in [
        ((60_000, 600, 425), "truncated"),
        ((10**6, 600, 4000), "limit is 1024 GiB"),
        ((10**5, 10**5, 1), "pixels"),
        ((1, 10**6, 400), "limit is 0.25 GiB"),
    ]:
        with pytest.raises(pj.InputError, match=cause):
            open_header(*shape, stored=99)


def test_insufficient_disk_space_fails_early(rng, limit_memory, monkeypatch, capsys):
    np.save("scene.npy", make_mixtures(rng))
    limit_memory()
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": 10**6}))
    assert run(["denoise", "scene.npy", "-o", "out.npy"]) == 1
    assert "GiB free" in capsys.readouterr().err
