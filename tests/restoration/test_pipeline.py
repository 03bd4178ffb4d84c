"""Prepared jobs, the report and the residual check."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

import pnpjax as pj
from pnpjax.restoration import Report, ResidualWarning, pipeline

pytestmark = pytest.mark.usefixtures("unoptimized")

RNG = np.random.default_rng(0)
SCENE = ndimage.gaussian_filter(RNG.random((16, 16)), 1.5) * 900
PSF = np.outer([1, 2, 1], [1, 2, 1]) / 16
MASK = RNG.random(SCENE.shape) < 0.6
MATRIX = RNG.standard_normal((8, 16))
CASES = {
    "deblur": (ndimage.convolve(SCENE, PSF), PSF),
    "inpaint": (np.where(MASK, SCENE, 0), MASK),
    "super-resolution": (SCENE, 2),
    "blocks": (SCENE.reshape(4, 4, 4, 4).swapaxes(1, 2).reshape(16, 16) @ MATRIX.T, MATRIX),
}


def smooth_image(x, sigma):
    return x + 0.4 * jnp.tanh((jnp.roll(x, 1, 0) + jnp.roll(x, -1, 1)) / 2 - x)


def prepare_case(kind):
    options = {"method": smooth_image, "sigma": 20.0}
    if kind == "deblur":
        return pj.prepare_deblur(*CASES[kind], **options)
    options |= {"shape": SCENE.shape} if kind == "blocks" else {}
    return pj.prepare_reconstruct(kind, *CASES[kind], **options)


@pytest.mark.slow
@pytest.mark.parametrize("kind", CASES)
def test_prepared_job_supports_transforms(kind, x64, rng):
    job, y = prepare_case(kind), CASES[kind][0]
    direction = 1e-3 * rng.standard_normal(y.shape)
    # As an argument, the job's own leaves are traced too.
    map_job = jax.jit(lambda job, batch: jax.vmap(job)(batch))
    x, plus, minus = map_job(job, np.stack([y, y + direction, y - direction]))
    np.testing.assert_allclose(x, job.run()[0], atol=1e-6)
    probe = rng.standard_normal(x.shape)
    gradient = jax.grad(lambda y: jnp.sum(probe * job(y)))(y)
    expected = np.sum(probe * (plus - minus)) / 2
    np.testing.assert_allclose(np.sum(gradient * direction), expected, rtol=1e-4)


@pytest.mark.slow
def test_convergent_method_reports_certificate():
    y = np.float32(CASES["deblur"][0])
    x, report = pj.deblur_with_report(y, PSF, method="convergent", sigma=0.5)
    assert report.method == "convergent" and json.dumps(report.certificate) != "null"
    assert np.linalg.norm(x - SCENE) < np.linalg.norm(y - SCENE)


def test_traced_tiles_match_job(monkeypatch):
    monkeypatch.setattr(pipeline, "MAX_TILE_VALUES", 1)
    y = np.float32(np.tile(SCENE, (1, 20)))
    y[:, 200:][np.tile(~MASK, (1, 20))[:, 200:]] = np.nan
    job = pj.prepare_reconstruct("inpaint", y, method=smooth_image, sigma=0)
    assert len(pipeline.plan_tiles(job.solves[0][0]).windows) > 2
    np.testing.assert_allclose(jax.jit(job)(y), job.run()[0], rtol=1e-4)


@pytest.mark.parametrize(
    "run_job", [lambda y: pj.deblur(y, PSF), lambda y: pj.reconstruct("inpaint", y, MASK)]
)
def test_traced_job_error_names_prepare_functions(run_job):
    with pytest.raises(pj.InputError, match=r"prepare_deblur.*prepare_reconstruct"):
        jax.jit(run_job)(SCENE)


def test_prepared_job_rejects_other_shape():
    with pytest.raises(pj.InputError, match=r"prepared for \(16, 16\)"):
        prepare_case("inpaint")(SCENE[:8])


def test_large_residual_issues_warning(rng):
    with pytest.warns(ResidualWarning, match="far above the noise"):
        report = pj.deblur_with_report(rng.random((16, 16)), PSF, method=smooth_image, sigma=1e-3)[
            1
        ]
    assert report.residual > 4 * report.sigma and "residual" in report.warning


def test_report_supports_index_attribute_and_json():
    report = Report.stack([{"sigma": np.float32(1)}, {"sigma": jnp.ones(()), "lam": 2}])
    assert json.loads(json.dumps(report)) == {"sigma": [1, 1], "lam": [None, 2]}
    assert (report | {"steps": 3}).steps == 3 and report.residual is None
    assert not hasattr(report, "unknown")
