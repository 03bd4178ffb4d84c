"""The benchmark suite covers the package's methods, and reports what it measured."""

import importlib
from pathlib import Path

import pytest

import pnpjax as pj
from pnpjax.tasks.reconstruction import KINDS

ROOT = Path(__file__).parent.parent


@pytest.fixture
def import_script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "experiments" / "benchmarks")
    return importlib.import_module


def test_every_job_and_method_is_listed(import_script, monkeypatch):
    suite_methods = import_script("suite_methods")
    assert {f"reconstruct {kind}" for kind in KINDS} <= set(suite_methods.JOBS)
    assert all(suite_methods.list_methods(job)[0] == "auto" for job in suite_methods.JOBS)
    monkeypatch.setitem(pj.hyperspectral.DETECTORS, "new", None)
    assert "new" in suite_methods.list_methods("detect_anomalies")


def test_table_marks_missing_failed_and_unrepeated_cases(import_script):
    suite = import_script("suite")
    cases = [suite.Case("reconstruct mri", "auto", *column) for column in suite.list_columns("job")]
    timed = {"first": 1.23, "warm": 0.01234, "megabytes": 300.4, "quality": "30.0 dB"}
    results = dict(
        zip(map(str, cases), [timed, timed | {"warm": None}, {"failed": True}], strict=False)
    )
    row = "| mri, `auto` | 30.0 dB | 1.2 / 0.012 / 300 | 1.2 / – / 300 | failed |  |"
    assert suite.format_tables("A machine", cases, results).endswith(row)
    page = (ROOT / "docs" / "results" / "methods.md").read_text("utf-8")
    assert [page.count(mark) for mark in suite.MARKERS] == [1, 1]
