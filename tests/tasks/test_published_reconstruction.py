"""The MRI and Poisson problems of Ryu et al. (2019): their runs, and our defaults."""

import importlib
from pathlib import Path

import pytest

import pnpjax as pj


@pytest.fixture
def cases(monkeypatch, data_dir):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments")
    return importlib.import_module("reconstruction_cases")


def test_published_scripts_match_reference_psnr(cases):
    assert cases.run_published_mri("realsn-15", steps=10) == pytest.approx(27.30, abs=0.02)
    assert cases.run_published_poisson(steps=10) == pytest.approx(15.28, abs=0.02)


@pytest.mark.regression
def test_default_psnr(cases, data_dir, rng):
    truth, mask, y = cases.load_mri_problem()
    assert pj.metrics.psnr(pj.reconstruct("mri", y, mask), truth) > 30
    truth, counts = cases.load_poisson_problem()
    x, report = pj.reconstruct_with_report("poisson", counts)
    assert pj.metrics.psnr(x, truth) > 20.5
    assert report["share_of_bm3d"] > 0.5  # the flag's stars repeat, and a photograph's parts do not
    photograph = pj.read(data_dir / "images/set12/01.png") / 255
    _, report = pj.reconstruct_with_report("poisson", rng.poisson(photograph))
    assert report["share_of_bm3d"] < 0.5
