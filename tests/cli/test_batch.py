import json
from pathlib import Path

import numpy as np
import pytest

import pnpjax as pj
from pnpjax.cli.app import run
from pnpjax.restoration import methods


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(methods._SHRINKAGE, "tv", lambda x, sigma: 0 * x + x.mean())
    Path("other").mkdir()
    for level, name in enumerate(["a.png", "b.hdr", "other/a.png", "other/A.npy"], 1):
        pj.write(name, np.rint(50 * level + rng.normal(0, 5, (20, 20))))
    np.savez("c.npz", x=rng.normal(size=(20, 20, 3)), y=rng.normal(size=(20, 20, 3)))


def read_directory():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_batch_continues_after_failure(capsys):
    Path("cut.png").write_bytes(Path("a.png").read_bytes()[:60])
    Path("notes.doc").write_text("no image")
    line = "denoise a.png cut.png none.tif notes.doc b.img -o out --method tv --sigma 5"
    assert run([*line.split(), "--report", "out/all.json"]) == 1
    assert [round(pj.read(f"out/{name}").mean()) for name in ("a.png", "b.img")] == [50, 100]
    assert pj.read("out/b.hdr").std() < 0.01
    reports = json.loads(Path("out/all.json").read_text())
    assert ["error" in report for report in reports] == [False, True, True, True, False]
    errors = capsys.readouterr().err.splitlines()
    assert "cut.png" in errors[0] and errors[3:] == ["Error: 3 of 5 files failed"]


def test_variables_and_extensions_name_the_results():
    line = "detect c.npz:x c.npz:y -o out --extension tif --share 0.1 --method rx --no-picture"
    assert run(line.split()) == 0
    names = {f"c-{variable}{ending}.tif" for variable in "xy" for ending in ("", "-flags")}
    assert {path.name for path in Path("out").iterdir()} == names


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("denoise a.png other/a.png -o out", "two outputs"),
        ("denoise a.png other/A.npy -o out --extension tif", "two outputs"),
        ("denoise b.hdr b.img -o out", "two outputs"),
        ("denoise c.npz:x a.png -o .", "is an input"),
        ("denoise b.hdr a.png -o out --report b.img", "is an input"),
        ("deblur b.hdr a.png -o other --psf other/a.png", "is an input"),
        ("denoise a.png b.hdr -o other/a.png", "must name a directory"),
        ("denoise a.png b.hdr -o no/where", "no directory"),
        ("denoise a.png b.hdr -o out --extension doc", "unknown extension"),
        ("detect c.npz:x c.npz:y -o out --flags m.png", "--share"),
    ],
)
def test_output_collisions_fail_before_the_job(capsys, line, message):
    before = read_directory()
    assert run(line.split()) == 1
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error
    assert read_directory() == before


@pytest.mark.parametrize("name", ["out.img", "out-picture.png", "out-flags.hdr"])
def test_unnamed_file_is_not_replaced(capsys, name):
    Path(name).write_text("unrelated")
    before = read_directory()
    assert run(["detect", "c.npz:x", "-o", "out.hdr", "--share", "0.1", "--method", "rx"]) == 1
    assert name in capsys.readouterr().err
    assert read_directory() == before


def test_rerun_replaces_its_own_picture():
    for output in ("out.hdr", "out.hdr", "out.tif"):
        assert run(["detect", "c.npz:x", "-o", output, "--method", "rx"]) == 0
