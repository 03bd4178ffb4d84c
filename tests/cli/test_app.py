import re
import subprocess
import sys

import numpy as np
import pytest

import pnpjax as pj
from pnpjax.cli.app import run
from pnpjax.tasks import demo, denoising

pytestmark = pytest.mark.usefixtures("unoptimized")


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    pj.write("in.png", rng.integers(0, 255, (20, 21)))


@pytest.mark.slow
def test_demo_prints_its_gain_and_saves_a_figure(capsys, monkeypatch):
    quarter = demo.draw_harbour()[::2, ::2]
    monkeypatch.setattr(demo, "draw_harbour", lambda: quarter)
    assert run(["demo"]) == 0
    before, after = re.findall(r"PSNR \w+ +([\d.]+) dB", capsys.readouterr().out)
    assert float(after) > float(before) + 8
    assert pj.read("pnpjax-demo.png").std() > 30


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("denoise none.png -o out.png", "no such file"),
        ("denoise . -o out.png", "is a directory"),
        ("denoise in.png", "--output"),
        ("denoise in.png -o out.png --sigma much", "--sigma"),
        ("denoise in.png -o out.png --method magic", "unknown method"),
        ("denoise in.png -o out.png --dtype float32", "PNG holds"),
        ("denoise in.png -o out.tif --dtype huge", "huge"),
        ("denoise in.png -o in.png", "is an input"),
        ("denoise in.png -o out.png --report in.png", "is an input"),
        ("denoise in.png -o out.png --report out.png", "two outputs"),
        ("denoise in.png -o out.png --report none/r.json", "no directory"),
        ("denoise a.npz -o out.npy", "name one"),
        ("denoise a.npz:nan -o out.npy", "NaN"),
        ("denoise a.npz:line -o out.npy", "shape"),
        ("denoise a.npz:unit -o out.png", "rounded away"),
        ("deblur in.png --psf a.npz:unit -o a.npz", "is an input"),
        ("deblur in.png --psf a.npz:zero -o out.png", "sum"),
        ("deblur a.npz:unit --psf in.png -o out.npy", "larger"),
        ("demo -o figure.doc", "extension"),
    ],
)
def test_bad_input_fails_before_the_job(tmp_path, capsys, monkeypatch, line, message):
    np.savez("a.npz", nan=[[np.nan] * 2] * 2, line=[1, 2], unit=np.eye(9) / 2, zero=[[1, -1]])
    monkeypatch.setattr(denoising, "_run_job", lambda *_: pytest.fail("the work began"))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert run(line.split()) != 0
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_help_does_not_import_jax():
    command = [sys.executable, "-X", "importtime", "-m", "pnpjax.cli", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "deblur" in result.stdout
    assert not {"jax", "numpy"} & set(result.stderr.split())
