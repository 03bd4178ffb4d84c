import json

import jax.numpy as jnp
import numpy as np
import pytest
import rasterio
from scipy import ndimage

import pnpjax as pj
from pnpjax.cli.app import run
from pnpjax.hyperspectral import gather_evidence, prepare_scene
from pnpjax.hyperspectral.detection import contrast
from pnpjax.hyperspectral.detection.ensemble import WEIGHTS
from pnpjax.hyperspectral.detection.filters import erode_and_dilate
from pnpjax.hyperspectral.detection.tiles import over_tiles
from pnpjax.tasks.detection import detect_anomalies_with_report, flag_anomalies

pytestmark = pytest.mark.usefixtures("unoptimized")

SMALL = np.s_[20:22, 30:32]


def make_scene(rng, target=SMALL, shape=(60, 64), bands=24):
    """Smooth mixtures of four materials, with noise, and a fifth material at `target`."""
    spectra = 0.5 + 0.3 * ndimage.gaussian_filter1d(rng.normal(size=(5, bands)), 1.5)
    fields = ndimage.gaussian_filter(rng.normal(size=(*shape, 4)), (3, 3, 0))
    abundances = np.exp(fields / fields.std())
    cube = abundances / abundances.sum(-1, keepdims=True) @ spectra[:4]
    truth = np.zeros(shape, bool)
    truth[target] = True
    cube[truth] = spectra[4]
    return np.float32(cube + 0.005 * rng.normal(size=cube.shape)), truth


def compute_auc(scores, truth):
    background = np.sort(scores[~truth & ~np.isnan(scores)])
    return np.searchsorted(background, scores[truth]).mean() / len(background)


@pytest.mark.parametrize("method", ["auto", "tlra", "pnp-tlra", "rx", "local-rx"])
def test_method_detects_target_with_missing_data(rng, method):
    cube, truth = make_scene(rng)
    cube[..., 3], cube[..., 8], cube[40:, :15], cube[5, 50, :5] = 7, np.nan, np.nan, np.inf
    scores, report = detect_anomalies_with_report(cube, method=method)
    assert compute_auc(scores, truth) > 0.995
    np.testing.assert_array_equal(np.isnan(scores), ~np.isfinite(cube[..., 0]))
    assert (report["bands_left_out"], report["no_data_pixels"]) == ([4, 9], 301)
    json.dumps(report)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("target", "target_size", "min_auc"),
    [
        (np.s_[0, 0], None, 0.995),
        (np.s_[10:14, 10:14], None, 0.995),
        (np.s_[10:17, 10:17], "large", 0.995),
        (np.s_[20:42, 30:52], "large", 0.995),
        (np.s_[30:32, 10:45], "large", 0.95),  # lines are discounted, as stripes must be
    ],
)
def test_target_size_selects_objects(rng, target, target_size, min_auc):
    cube, truth = make_scene(rng, target)
    assert compute_auc(pj.detect_anomalies(cube, target_size=target_size), truth) > min_auc


@pytest.mark.parametrize("structure", [np.s_[:, 27:36], np.s_[8:34, 20:42]], ids=["road", "roof"])
def test_target_outranks_structure_below_it(rng, structure):
    cube, is_structure = make_scene(rng, structure)
    truth = np.zeros_like(is_structure)
    truth[20:23, 30:32] = True
    cube[truth] += np.float32(0.05 * np.cos(np.linspace(0, 9, 24)))
    scores = pj.detect_anomalies(cube)
    assert scores[truth].min() > np.quantile(scores[is_structure & ~truth], 0.97)
    assert compute_auc(scores, truth) > 0.995


def test_hot_values_do_not_outrank_target(rng):
    cube, truth = make_scene(rng)
    cube[(rng.random(cube.shape) < 3e-4) & ~truth[..., None]] = 3
    assert compute_auc(pj.detect_anomalies(cube), truth) > 0.999


def test_faint_term_detects_weak_spectral_feature(rng):
    cube, _ = make_scene(rng, np.s_[:0])
    cube[30, 30, 10] -= 0.04
    evidence, choices = gather_evidence(prepare_scene(cube)[0])
    assert choices["components"] == 3  # those of the four mixed materials
    assert evidence.faint.argmax() == 30 * 64 + 30
    scores = evidence.score()
    assert evidence.score((*WEIGHTS[:3], 0))[30, 30] < np.quantile(scores, 0.9) < scores[30, 30]


def test_scores_are_invariant_to_array_format(rng):
    counts = np.rint(make_scene(rng)[0] * 30000).astype(">i2")
    expected = pj.detect_anomalies(counts)
    for cube, options in [
        (counts * 1e-20, {}),
        (np.float32(counts) * np.float32(1e20), {}),
        (np.dstack([counts, np.zeros((60, 64))]), {}),
        (np.asfortranarray(counts), {}),
        (counts.transpose(2, 0, 1), {"layout": "bands-first"}),
        (counts.reshape(-1, 24).T, {"layout": "bands-by-pixels", "rows": 60}),
    ]:
        np.testing.assert_allclose(pj.detect_anomalies(cube, **options), expected, rtol=2e-3)


def test_rx_matches_mahalanobis_distance(rng):
    cube = make_scene(rng)[0] * np.float32(np.logspace(-6, 6, 24))
    cube[:, :4] = np.nan
    spectra = cube[:, 4:].reshape(-1, 24).astype(float)
    spectra = (spectra - spectra.mean(0)) / spectra.std(0)
    expected = len(spectra) * np.sum(np.linalg.qr(spectra)[0] ** 2, 1)
    result = pj.detect_anomalies(np.dstack([cube, cube[..., :1]]), method="rx")
    np.testing.assert_allclose(result[:, 4:].ravel(), expected, rtol=1e-5)


@pytest.mark.parametrize("fill", [-9999, 65535, np.arange(24, dtype=np.float32)])
def test_border_fill_is_padding(rng, fill):
    cube, _ = make_scene(rng)
    cube[30, 40] = 0
    outside = np.add(*np.indices((60, 64))) < 20
    padded, missing = (
        pj.detect_anomalies(np.where(outside[..., None], v, cube)) for v in (fill, np.nan)
    )
    np.testing.assert_array_equal(padded, np.nan_to_num(missing))
    assert padded.argmax() == 30 * 64 + 40


def test_scattered_gaps_are_imputed_in_copy(rng):
    cube, _ = make_scene(rng)
    gaps = rng.random(cube.shape) < 0.01
    incomplete = np.where(gaps, np.nan, cube)
    filled, _ = prepare_scene(incomplete)
    assert filled.valid.mean() > 0.99
    assert np.std((filled.cube - cube)[gaps & filled.valid[..., None]]) < 0.007
    assert np.isnan(incomplete[gaps]).all()


@pytest.mark.parametrize("shape", [(161, 40), (30, 1001), (250, 333)])
def test_tiles_cover_every_pixel_with_one_shape(rng, shape):
    shapes = set()

    def score_ones(tile):
        shapes.add(tile.images.shape)
        return np.ones(tile.valid.shape)

    blended, choices = over_tiles(prepare_scene(rng.random((*shape, 2)))[0], score_ones)
    np.testing.assert_allclose(blended, 1)
    assert len(shapes) == 1 < choices["tiles"]


def test_strip_with_degenerate_tiles(rng):
    cube, truth = make_scene(rng, np.s_[10:12, 400::23], (24, 620))
    cube[:, :150], cube[:, 150:380] = np.nan, cube[0, 380]
    scores = pj.detect_anomalies(cube)
    assert np.isfinite(scores[:, 150:]).all()
    assert compute_auc(scores, truth) > 0.99


def test_median_contrasts_match_scipy(rng):
    images = rng.normal(size=(2, 14, 20)).astype(np.float32)
    distances = []
    for step in [(0, 2), (2, 0), (2, 2), (2, -2)]:
        line = np.zeros((1, 17, 17), bool)
        line[0, *(8 + np.outer(step, np.arange(-4, 5)))] = True
        median = ndimage.median_filter(images, footprint=line, mode="mirror")
        distances.append(np.linalg.norm(images - median, axis=0))
    line, area = contrast.compute_median_contrasts(jnp.asarray(images), jnp.ones((1, 2)))
    np.testing.assert_allclose(line[0], np.min(distances, 0), atol=1e-6)
    median, taps = images, np.arange(25) % 3 == 0
    for footprint in (taps[None, :, None], taps[None, None]):
        median = ndimage.median_filter(median, footprint=footprint, mode="mirror")
    np.testing.assert_allclose(area[0], np.linalg.norm(images - median, axis=0), atol=1e-6)


def test_erosion_and_dilation_match_scipy(rng):
    maps, radii = rng.normal(size=(6, 9, 12)).astype(np.float32), rng.integers(4, size=(6, 2, 2))
    expected = [
        ndimage.maximum_filter(ndimage.minimum_filter(image, 2 * first + 1), 2 * second + 1)
        for image, (first, second) in zip(maps, radii, strict=True)
    ]
    np.testing.assert_array_equal(erode_and_dilate(jnp.asarray(maps), radii), expected)


def test_flags_ignore_nan_scores():
    scores = np.array([[np.nan] * 10, np.arange(10.0)])
    assert np.argwhere(flag_anomalies(scores, 0.2)).tolist() == [[1, 8], [1, 9]]


@pytest.mark.parametrize(
    ("cube", "options", "cause"),
    [
        (np.ones((20, 30)), {}, "layout"),
        (np.ones((20, 20, 3)), {}, "varies"),
        (np.full((20, 20, 3), np.nan), {}, "no data"),
        (np.ones((2, 2, 5000)), {}, "last axis"),
        (np.ones((20, 20, 3), complex), {}, "real"),
        (np.eye(5)[..., None], {"method": "tlra"}, "at least 10"),
        (np.eye(5)[..., None], {"method": "RX?"}, "choose from"),
        (np.eye(5)[..., None], {"denoiser": "bm3d"}, "takes no denoiser"),
        (np.eye(5)[..., None], {"target_size": "huge"}, "target_size"),
        (np.eye(5)[..., None], {"components": 0}, "components"),
    ],
)
def test_invalid_input_error_names_cause(cube, options, cause):
    with pytest.raises(pj.InputError, match=cause):
        pj.detect_anomalies(cube, **options)


@pytest.fixture(scope="module")
def public_scenes(data_dir):
    """The cube and the truth of each labelled scene, by the name of its file."""
    directory = data_dir / "anomaly"
    files = {
        file: file for file in (directory / "HYDICE_urban.mat", *directory.glob("abu-*-?.mat"))
    }
    files[directory / "Sandiego_new.mat"] = directory / "Sandiego_gt.mat"
    read = pj.io.read_raster
    return {
        cube.stem: (read(cube, ndim=3).array, read(truth, ndim=2).array > 0)
        for cube, truth in files.items()
    }


def compute_mean_auc(scenes, method):
    return np.mean(
        [compute_auc(pj.detect_anomalies(x, method=method), truth) for x, truth in scenes]
    )


@pytest.mark.slow
@pytest.mark.regression
def test_mean_metrics_on_public_scenes(public_scenes):
    assert len(public_scenes) == 15
    assert compute_mean_auc(public_scenes.values(), "rx") == pytest.approx(0.9438, abs=2e-4)
    results = [(pj.detect_anomalies(cube), truth) for cube, truth in public_scenes.values()]
    assert np.mean([compute_auc(*pair) for pair in results]) > 0.992
    assert np.mean([pj.metrics.average_precision(*pair) for pair in results]) > 0.70


def test_tlra_reaches_its_published_mean_on_the_airports(public_scenes):
    published = np.mean([0.9331, 0.9409, 0.9379, 0.9932])
    assert compute_mean_auc([public_scenes[f"abu-airport-{i}"] for i in "1234"], "tlra") > published


@pytest.mark.slow
@pytest.mark.regression
def test_auto_auc_with_gaussian_noise(public_scenes, rng):
    scenes = [public_scenes[name] for name in ("Sandiego_new", "abu-airport-2", "abu-urban-3")]
    noisy = [(rng.normal(x / np.ptp(np.float32(x)), 0.03), truth) for x, truth in scenes]
    assert compute_mean_auc(noisy, "auto") > 0.98


def test_command_preserves_metadata(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cube, truth = make_scene(rng)
    counts = np.rint(cube * 1000).astype(np.int16)
    counts[:10] = 1
    georeference = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, 5e5, 0, -30, 4e6)}
    with rasterio.open(
        "in.tif", "w", "GTiff", 64, 60, 24, dtype="int16", nodata=1, **georeference
    ) as file:
        file.write(counts.transpose(2, 0, 1))
    np.save("truth.npy", truth)
    line = "detect in.tif -o out.tif --truth truth.npy --share 0.00125 --report report.json"
    assert run(line.split()) == 0
    with rasterio.open("out.tif") as scores, rasterio.open("out-flags.tif") as mask:
        for file in (scores, mask):
            assert (file.crs, file.transform) == (georeference["crs"], georeference["transform"])
            np.testing.assert_array_equal(file.read_masks(1) == 0, counts[..., 0] == 1)
        np.testing.assert_array_equal(mask.read(1) == 1, truth)
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["auc"] == report["average_precision"] == report["detection_rate"] == 1
    assert pj.read("out-picture.png").std() > 10


def test_command_excludes_bad_bands(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_scene(rng)[0].tofile("in.img")
    (tmp_path / "in.hdr").write_text(
        "ENVI\nsamples = 64\nlines = 60\nbands = 24\ndata type = 4\ninterleave = bip\n"
        f"bbl = {{1.000e+00, 0.000e+00{', 1' * 22}}}\n"
    )
    line = "detect in.img -o out.png --flags mask.png --no-picture --report report.json"
    assert run(line.split()) == 0
    assert json.loads((tmp_path / "report.json").read_text())["bands_left_out"] == [2]
    assert pj.read("out.png")[SMALL].max() == 65535
    assert np.count_nonzero(pj.read("mask.png")) == 38


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-o in.npy", "input"),
        ("-o out.npy --flags truth.npy --truth truth.npy", "input"),
        ("-o out.npy --truth in.npy", "shape"),
        ("-o out.npy --share 5", "between 0 and 1"),
        ("-o out.npy --picture out.npy", "extension"),
    ],
)
def test_command_refuses_before_writing(rng, tmp_path, monkeypatch, capsys, options, cause):
    monkeypatch.chdir(tmp_path)
    for name, array in zip(("in.npy", "truth.npy"), make_scene(rng), strict=True):
        np.save(name, array)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert run(["detect", "in.npy", *options.split()]) == 1
    assert cause in capsys.readouterr().err
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("name", "shape"), [("corn-kernel-hyperspectral.hdr", (31, 43)), ("L7_ETMs.tif", (352, 349))]
)
def test_command_runs_on_real_files(data_dir, tmp_path, name, shape):
    source, output = data_dir / "hsi/real" / name, tmp_path / "scores.tif"
    assert run(["detect", str(source), "-o", str(output), "--no-picture"]) == 0
    scores = pj.io.read_raster(output)
    assert scores.array.shape == shape
    assert np.isfinite(scores.array).all()
    assert scores.georeference == pj.io.read_raster(source).georeference
