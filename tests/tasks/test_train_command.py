import json
import subprocess
import sys

import equinox as eqx
import numpy as np
import pytest
import skimage.data

import pnpjax as pj
from pnpjax.cli.app import run
from pnpjax.restoration.methods import is_solver_trained
from pnpjax.tasks.training_images import list_image_files, read_images
from pnpjax.training.datasets import split_channels, split_validation

CAMERA = skimage.data.camera()[::2, ::2]


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "images").mkdir()
    for index, strip in enumerate(np.split(CAMERA, 4)):
        pj.write(tmp_path / "images" / f"{index}.png", strip)
    return tmp_path / "images"


def build_arguments(directory, output, *options):
    return ["train", str(directory), "-o", str(output), *map(str, options)]


def test_resume_after_sigkill_is_bit_identical(directory, tmp_path, capsys):
    pj.io.save_weights(tmp_path / "small.safetensors", pj.denoisers.UNet([8], [1]))
    options = ["--start", tmp_path / "small.safetensors", "--steps", 500, "--rate", 0.01]
    options += ["--patch", 32, "--batch", 2, "--report", tmp_path / "report.json"]
    interrupted, uninterrupted = (
        tmp_path / "interrupted.safetensors",
        tmp_path / "uninterrupted.safetensors",
    )
    command = [
        sys.executable,
        "-m",
        "pnpjax.cli",
        *build_arguments(directory, interrupted, *options),
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("Step 100 ") for line in process.stderr)
        process.kill()
    assert not interrupted.exists()

    assert run(build_arguments(directory, interrupted, *options, "--seed", 1)) == 1
    assert "belongs to a run with" in capsys.readouterr().err
    assert run(build_arguments(directory, interrupted, *options)) == 0
    assert "Step 100 " not in capsys.readouterr().err
    assert run(build_arguments(directory, uninterrupted, *options)) == 0
    assert interrupted.read_bytes() == uninterrupted.read_bytes()
    assert not list(tmp_path.glob("*.checkpoint"))

    report = json.loads((tmp_path / "report.json").read_text())
    assert report["held_out_gain"] > report["held_out_gain_before"] + 3
    clean = skimage.data.coins()[:64, :64]
    y = clean + 25 * np.random.default_rng(0).standard_normal(clean.shape)
    assert pj.metrics.isnr(pj.denoise(y, sigma=25, method=interrupted), clean, y) > 3


@pytest.mark.slow
@pytest.mark.parametrize("operator", ["blur", "super-resolution"])
def test_training_through_solver_improves_held_out_images(operator, directory, tmp_path):
    pj.io.save_weights(tmp_path / "small.safetensors", pj.denoisers.UNet([8], [1]))
    pj.write(tmp_path / "psf.csv", pj.operators.gaussian_psf(7, 1.2))
    options = ["--start", tmp_path / "small.safetensors", "--psf", tmp_path / "psf.csv"]
    options += ["--operator", operator, "--patch", 32, "--steps", 150, "--rate", 0.01]
    options += ["--report", tmp_path / "report.json"]
    assert run(build_arguments(directory, tmp_path / "prior.safetensors", *options)) == 0
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["held_out_gain"] > max(report["held_out_gain_before"], 0) + 0.5
    assert is_solver_trained(tmp_path / "prior.safetensors")
    assert not is_solver_trained(tmp_path / "small.safetensors")


def test_constrained_training_keeps_lipschitz_bound(directory, tmp_path):
    output = tmp_path / "mine.safetensors"
    options = ["--architecture", "constrained", "--steps", 5, "--patch", 16, "--batch", 1]
    assert run(build_arguments(directory, output, *options)) == 0
    assert 0.9 < pj.load_denoiser(output).residual_bound().at_most <= 0.99


def test_read_images_is_invariant_to_format_and_scale(directory, tmp_path, rng):
    other = tmp_path / "other"
    (other / "deeper").mkdir(parents=True)
    strips = np.split(CAMERA, 4)
    pj.write(other / "0.PNG", np.dstack([strips[0]] * 3))
    pj.write(other / "1.tif", strips[1].astype(np.uint16) * 257)
    np.save(other / "2.npy", (strips[2] * 1e-12 - 3e-12).astype(">f8"))
    pj.write(other / "deeper" / "3.hdr", strips[3].astype(np.int16))
    pj.write(other / "icon.png", CAMERA[:8, :8])
    (other / "notes.txt").write_text("taken in May")
    (other / "._0.PNG").write_bytes(b"resource fork")
    images, too_small = read_images(other, 32)
    assert too_small == 1
    assert [path.stem for path in list_image_files(other)] == ["0", "1", "2", "3", "icon"]
    splits = [
        [split_channels(part) for part in split_validation(files, 32, np.random.default_rng(0))]
        for files in (images, read_images(directory, 32)[0])
    ]
    assert eqx.tree_equal(*splits, atol=1e-6)


@pytest.mark.parametrize("count", [1, 2, 30])
def test_validation_split_is_disjoint(count, rng):
    files = list(np.arange(count * 16 * 40 * 5.0).reshape(count, 16, 40, 5))
    trained, held_out = (
        np.concatenate(part, axis=None) for part in split_validation(files, 16, rng)
    )
    assert held_out.size and trained.size >= held_out.size
    np.testing.assert_array_equal(np.sort(np.r_[trained, held_out]), np.ravel(files))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--sigma", 5, 25], "fractions of an image's range"),
        (["--patch", 100], "holds a 100×100 patch"),
        (["--steps", 0], "steps must be at least 1"),
        (["--batch", 10**6], "exceed the limit"),
        (["--rate", "nan"], "learning rate must be positive"),
        (["--architecture", "resnet"], "choose from unet, constrained"),
        (["--operator", "mri"], "choose from blur, super-resolution"),
        (["--operator", "blur", "--start", "constrained"], "needs the architecture unet"),
        (["--start", "bm3d"], "cannot fine-tune bm3d"),
        (["--start", "default", "--architecture", "constrained"], "has the architecture unet"),
    ],
)
def test_invalid_option_error_names_cause(options, message, directory, tmp_path, capsys):
    assert run(build_arguments(directory, tmp_path / "mine.safetensors", *options)) == 1
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["images"]


def test_invalid_file_error_preserves_inputs(directory, tmp_path, capsys):
    start, output = tmp_path / "start.safetensors", tmp_path / "mine.safetensors"
    start.write_bytes(b"earlier")
    (tmp_path / "empty").mkdir()
    np.save(directory / "holes.npy", np.full((64, 64), np.nan))
    for arguments, message in [
        (build_arguments(directory, start, "--start", start), "it is an input"),
        (build_arguments(directory, output, "--report", directory / "0.png"), "it is an input"),
        (build_arguments(directory, tmp_path / "mine.pth"), "weights go in a .safetensors file"),
        (build_arguments(tmp_path / "empty", output), "holds no image"),
        (build_arguments(directory / "0.png", output), "is not a directory"),
        (build_arguments(directory, output), "holes.npy holds 4096 NaN"),
    ]:
        assert run(arguments) == 1
        assert message in capsys.readouterr().err
    assert start.read_bytes() == b"earlier"
