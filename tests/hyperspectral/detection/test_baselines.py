"""Nearly all cubes here have one shape, so that each method compiles once."""

import json

import jax
import literal_detectors as literal
import literal_tlra
import numpy as np
import pytest
from scipy import ndimage

import pnpjax as pj
from pnpjax.cli.app import run
from pnpjax.hyperspectral import baselines
from pnpjax.hyperspectral.detection.baselines.spectral_graph import build_neighbor_graph

pytestmark = pytest.mark.usefixtures("unoptimized")

METHODS = ["rpca-rx", "lsmad", "gtvlrr", "tpca", "pta", "pca-tlrsr", "gnltr", "crd"]
SHAPE, TARGET = (21, 25, 33), (12, 7)


@pytest.fixture
def cube(rng):
    """Six materials whose strengths span three decades, less noise still, and one odd pixel."""
    spectra = ndimage.gaussian_filter1d(rng.normal(size=(7, SHAPE[2])), 1)
    shares = ndimage.gaussian_filter(rng.normal(size=(*SHAPE[:2], 6)), (2, 2, 0))
    x = 1 + shares * np.logspace(0, -3, 6) @ spectra[:6] + 1e-4 * rng.normal(size=SHAPE)
    x[TARGET] += 0.3 * spectra[6]
    return np.float32(x)


def add_gaps(cube):
    cube = cube.copy()
    cube[:5, 17:], cube[15, 15] = np.nan, np.nan
    return cube


def normalize_bands(cube):
    cube = cube - np.nanmin(cube, (0, 1)).astype(float)
    return cube / np.nanmax(cube, (0, 1))


def detect(cube, method):
    options = {"components": 3} if method in ("pca-tlrsr", "gnltr") else {}
    return pj.detect_anomalies(cube, method=method, **options)


def assert_proportional(scores, expected, tolerance):
    """Scores have no unit. The tolerance is of each score plus the typical one."""
    scores, expected = scores[~np.isnan(scores)], expected.ravel()
    scores = scores * np.median(expected) / np.median(scores)
    np.testing.assert_allclose(scores, expected, tolerance, tolerance * np.median(expected))


@pytest.mark.parametrize(
    ("method", "tolerance"), [("rpca-rx", 0.02), ("lsmad", 0.03), ("tpca", 0.01), ("crd", 0.002)]
)
def test_float32_matches_reference(cube, method, tolerance):
    expected = getattr(literal, method.replace("-", "_"))(normalize_bands(add_gaps(cube)))
    assert_proportional(detect(add_gaps(cube), method), expected, tolerance)


def test_lsmad_is_exact_in_double_precision(cube, x64):
    """Which entries count as sparse turns on rounding, so single precision agrees only roughly."""
    scores = baselines.lsmad(normalize_bands(cube), rank=4)
    assert_proportional(np.ravel(scores), literal.lsmad(normalize_bands(cube), rank=4), 1e-6)


def test_pta_converges_to_minimum(cube):
    assert_proportional(detect(cube, "pta"), literal.pta(normalize_bands(cube)), 0.05)


def test_gtvlrr_converges_to_minimum(cube, rng):
    small = normalize_bands(cube[9:16, 4:10, ::8])
    atoms = rng.choice(small.reshape(42, -1), 6, replace=False)
    scores = baselines.gtvlrr(small, atoms, steps=600)
    np.testing.assert_allclose(scores.ravel(), literal.gtvlrr(small, atoms), atol=2e-3)


@pytest.mark.parametrize(
    ("method", "lam", "rho", "norm"),
    [
        ("pca-tlrsr", 0.06, 1e-2, {"pivot": 2}),
        ("gnltr", 0.02, 2e-3, {"pivot": None, "slope": lambda s: (s + 1e-6) ** -0.5}),
    ],
)
def test_tensor_representations_match_full_svds(cube, method, lam, rho, norm):
    x = literal_tlra.extract_features(cube, 3)
    atoms = literal_tlra.robust_pca(x, lam, rho * 1.25 ** np.arange(25), **norm)
    rhos = 0.1 * 1.2 ** np.arange(30)
    background = literal_tlra.solve_representation(x, atoms, 0.05, rhos, start=atoms, **norm)
    assert_proportional(detect(cube, method), literal_tlra.compute_tube_norms(x - background), 0.01)


@pytest.mark.parametrize("method", METHODS)
def test_method_detects_target_with_missing_data(cube, method):
    holed = add_gaps(cube)
    scores = detect(holed, method)
    np.testing.assert_array_equal(np.isnan(scores), np.isnan(holed[..., 0]))
    assert scores[TARGET] > np.nanquantile(scores, 0.97)
    other = np.dstack([np.float64(holed) * 2.0**-200, np.ones(SHAPE[:2])])
    np.testing.assert_allclose(detect(other, method), scores, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_degenerate_cubes_get_finite_scores(cube, method):
    one_spot, two_pixels = np.ones(SHAPE), np.full(SHAPE, np.nan)
    one_spot[TARGET], two_pixels[[3, 19], 4] = 2, cube[[3, 19], 4]
    for odd in (one_spot, two_pixels, np.repeat(cube[..., :1], SHAPE[2], 2)):
        np.testing.assert_array_equal(np.isfinite(detect(odd, method)), np.isfinite(odd[..., 0]))


@pytest.mark.parametrize(
    ("shape", "method", "cause"),
    [((9, 40, 5), "crd", "at least 10"), ((10, 10, 1025), "pta", "at most 1024")],
)
def test_size_limit_error_names_cause(rng, shape, method, cause):
    with pytest.raises(pj.InputError, match=cause):
        pj.detect_anomalies(rng.random(shape), method=method)


def test_command_runs_baseline(cube, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", cube)
    line = "detect in.npy -o out.npy --method crd --no-picture --report r.json"
    assert run(line.split()) == 0
    np.testing.assert_array_equal(np.load("out.npy"), detect(cube, "crd"))
    assert json.loads((tmp_path / "r.json").read_text())["method"] == "crd"


def test_dictionary_excludes_rare_material(rng):
    materials = np.repeat(np.eye(4), [400, 300, 200, 5], axis=0)
    atoms = baselines.typical_spectra(materials + 0.01 * rng.normal(size=materials.shape))
    assert atoms.shape == (300, 4)
    assert (atoms.max(0) > 0.5).tolist() == [True, True, True, False]


def test_graph_excludes_invalid_pixels(rng):
    spectra, valid = rng.random((12, 3)), np.arange(12) < 4
    weights = jax.jit(lambda x: build_neighbor_graph(spectra, valid).apply_adjacency(x))(np.eye(12))
    expected = np.exp(-np.sum((spectra[:, None] - spectra) ** 2, -1) / 2) * (1 - np.eye(12))
    np.testing.assert_allclose(weights, expected * np.outer(valid, valid), atol=1e-6)
