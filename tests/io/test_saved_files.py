"""The same data, saved in the ways that people save it, gives the same result from a command."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.ndimage
import tifffile
from astropy.io import fits
from PIL import Image
from skimage import data

import pnpjax as pj
from pnpjax.cli.app import run

pytestmark = pytest.mark.usefixtures("unoptimized")

RNG = np.random.default_rng(0)
PSF = np.array([[3, 0, 0], [2, 8, 1], [0, 1, 5]])
SHARP = data.camera()[120:186:2, 220:294:2] * 0.8 + 20
IMAGE = np.uint8(RNG.normal(scipy.ndimage.convolve(SHARP, PSF / PSF.sum()), 1).round())
CUBE = np.int16(IMAGE[..., None] * RNG.uniform(50, 150, 6) + RNG.normal(0, 90, (*IMAGE.shape, 6)))


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_command(*arguments):
    assert run([*arguments, "-o", "résultat 1.NPY"]) == 0
    return np.load("résultat 1.NPY")


def write_paletted(path, array):
    order = np.random.default_rng(0).permutation(256)
    picture = Image.fromarray(np.argsort(order).astype(np.uint8)[array])
    picture.putpalette(np.repeat(order, 3).tolist())
    picture.save(path)


def write_rotated(path, array):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(array)).save(path, exif=exif)


def write_mat73(path, array):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["data"] = array.T


def write_npy(path, array):
    with Path(path).open("wb") as file:
        np.save(file, array)


def write_envi(path, interleave, order):
    axes = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}[interleave.lower()]
    CUBE.transpose(axes).astype("<>"[order] + "i2").tofile(Path(path).with_suffix(".IMG"))
    fields = dict(zip(["Lines", "SAMPLES", "Bands"], CUBE.shape, strict=True))
    fields |= {"Data Type": 2, "Interleave": interleave, "Byte Order": order}
    lines = ["ENVI", *(f"{key} = {value}" for key, value in fields.items())]
    Path(path).write_text("\n".join(lines), newline="\r\n")


# Each name has its writer, and the factor by which that scales the values.
IMAGES = {
    "mon été.PNG": (lambda path: Image.fromarray(IMAGE).save(path), 1),
    "16 bits.png": (lambda path: Image.fromarray(IMAGE * np.uint16(257)).save(path), 257),
    "palette.png": (lambda path: write_paletted(path, IMAGE), 1),
    "palette.BMP": (lambda path: write_paletted(path, IMAGE), 1),
    "turned.png": (lambda path: write_rotated(path, IMAGE), 1),
    "rgb.png": (lambda path: Image.fromarray(IMAGE).convert("RGB").save(path), 1),
    "big-endian.TIF": (lambda path: tifffile.imwrite(path, IMAGE.astype(">u2")), 1),
    "big-endian.NPY": (lambda path: write_npy(path, IMAGE.astype(">i8") * 10**9), 10**9),
    "unsigned.FITS": (lambda path: fits.writeto(path, IMAGE * np.uint16(200)), 200),
    "v5.MAT": (lambda path: scipy.io.savemat(path, {"y": IMAGE, "n": 3}, appendmat=False), 1),
    "v73.mat": (lambda path: write_mat73(path, IMAGE), 1),
}


@pytest.mark.parametrize("name", IMAGES)
def test_image_file_variants(name):
    save, factor = IMAGES[name]
    save(name)
    np.savetxt("psf.txt", PSF)
    x = (
        np.atleast_3d(run_command("deblur", name, "--psf", "psf.txt", "--method", "tikhonov"))
        / factor
    )
    assert np.abs(x - pj.deblur(IMAGE, PSF, method="tikhonov")[..., None]).max() < 0.05


PSFS = {
    "noyau é.CSV": lambda path: Path(path).write_bytes(
        "\ufeffPSF mesurée;;\r\n0,15;0;0\r\n0,1;0,4;0,05\r\n0;0,05;0,25\r\n".encode()
    ),
    "psf.tsv": lambda path: np.savetxt(path, PSF / 7, delimiter="\t", header="a title"),
    "psf.png": lambda path: Image.fromarray(np.uint8(30 * PSF)).convert("RGBA").save(path),
    "psf.fits": lambda path: fits.writeto(path, PSF[None].astype(">f4")),
}


@pytest.mark.parametrize("name", PSFS)
def test_psf_file_variants(name):
    PSFS[name](name)
    np.save("y.npy", IMAGE)
    x = run_command("deblur", "y.npy", "--psf", name, "--method", "tikhonov")
    np.testing.assert_allclose(x, pj.deblur(IMAGE, PSF, method="tikhonov"), atol=0.05)
    assert pj.metrics.isnr(x, SHARP, IMAGE) > 3


@pytest.mark.parametrize(("interleave", "order"), [("BSQ", 1), ("Bil", 0), ("bip", 1)])
def test_envi_interleave_variants(interleave, order):
    write_envi("vol é.HDR", interleave, order)
    scores = run_command("detect", "vol é.HDR", "--method", "rx", "--no-picture")
    spectra = CUBE.reshape(-1, 6) - CUBE.mean((0, 1))
    distances = np.sum(spectra @ np.linalg.inv(np.cov(spectra.T, bias=True)) * spectra, 1)
    np.testing.assert_allclose(scores.ravel(), distances, rtol=1e-3)


def test_channels_first_array_requires_layout(capsys):
    np.save("y.npy", np.stack([IMAGE] * 3))
    np.savetxt("psf.txt", PSF)
    for command in (["denoise"], ["detect"], ["deblur", "--psf", "psf.txt"]):
        assert run([*command, "y.npy", "-o", "x.npy"]) == 1
        assert "--layout bands-first" in capsys.readouterr().err
    x = run_command(*command, "y.npy", "--method", "tikhonov", "--layout", "bands-first")
    assert x.shape == (*IMAGE.shape, 3)


def test_envi_header_has_required_fields():
    pj.write("cube.hdr", CUBE)
    keys = {line.partition("=")[0].strip() for line in Path("cube.hdr").read_text().splitlines()}
    assert {"byte order", "header offset", "file type", "interleave", "data type"} <= keys


DEGENERATE = {
    "zeros": np.zeros((9, 11)),
    "constant color": np.full((9, 11, 3), 200, np.uint8),
    "constant cube": np.full((9, 11, 6), -3, np.int16),
    "one pixel": IMAGE[:1, :1],
    "one spectrum": CUBE[:1, :1],
    "one row": IMAGE[:1],
    "tiny cube": CUBE[:5, :5],
    "one band": CUBE[..., :1],
}


COMMANDS = {
    "denoise": "denoise --method tv",
    "deblur": "deblur --psf psf.txt --method tikhonov",
    "detect": "detect --method rx --no-picture",
}
UNCHANGED, FINITE = object(), object()
CONSTANT, NOT_A_CUBE, SMALL = "no band that varies", "(H, W, bands)", "larger than the image"
# For each of COMMANDS: the input itself, any finite result, or part of the error message.
OUTCOMES = {
    "zeros": (UNCHANGED, UNCHANGED, NOT_A_CUBE),
    "constant color": (UNCHANGED, UNCHANGED, CONSTANT),
    "constant cube": (CONSTANT, UNCHANGED, CONSTANT),
    "one pixel": (UNCHANGED, SMALL, NOT_A_CUBE),
    "one spectrum": (CONSTANT, SMALL, CONSTANT),
    "one row": (FINITE, SMALL, NOT_A_CUBE),
    "tiny cube": ("25 usable pixels", "too small to deblur", FINITE),
    "one band": (FINITE, FINITE, FINITE),
}


@pytest.mark.parametrize("name", DEGENERATE)
@pytest.mark.parametrize("command", COMMANDS)
def test_degenerate_input(command, name, capsys):
    y, expected = DEGENERATE[name], OUTCOMES[name][list(COMMANDS).index(command)]
    np.save("y.npy", y)
    np.savetxt("psf.txt", PSF)
    status = run([*COMMANDS[command].split(), "y.npy", "-o", "x.npy"])
    if isinstance(expected, str):
        (error,) = capsys.readouterr().err.splitlines()
        assert status == 1 and expected in error and not Path("x.npy").exists()
        return
    assert status == 0
    x = np.load("x.npy")
    assert x.shape == (y.shape[:2] if command == "detect" else y.shape) and np.isfinite(x).all()
    if expected is UNCHANGED:
        np.testing.assert_allclose(x, y, atol=1e-3)
