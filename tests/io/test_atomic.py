"""A write that fails or is killed leaves the earlier file whole, and no input is written over."""

import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pnpjax as pj
from pnpjax.io import Raster, read_raster
from pnpjax.models.tensors import write_tensors

resource = pytest.importorskip("resource")

RAMP = np.arange(60).reshape(3, 4, 5)
NAMES = [f"a.{end}" for end in ("png", "jpg", "bmp", "tif", "img", "npy", "npz", "mat", "csv")]
# The system kills a process that lets this signal through, at its first write past the limit.
KILLED_WRITERS = """
import os, resource, signal, sys, numpy as np, pnpjax as pj, rasterio, scipy.io, tifffile
pj.write("first.png", [[9]])
for name in sys.argv[1:]:
    if os.fork() == 0:
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
        pj.write(name, np.random.default_rng(0).integers(0, 255, (100, 101), dtype="u1"))
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_directory(pattern="*"):
    return {path: path.read_bytes() for path in Path().glob(pattern)}


@pytest.mark.parametrize("name", [*NAMES, "a.fits", "geo.tif", "a.safetensors"])
@pytest.mark.parametrize("fraction", [0.5, 0.99], ids=["midway", "at the last block"])
def test_full_disk_preserves_existing_file(name, fraction, rng):
    def write(array):
        if name.endswith("safetensors"):  # as weights and checkpoints are written
            write_tensors(name, "test", {"w": array}, {})
        else:
            pj.write(name, array, like=Raster(array, nodata=255) if "geo" in name else None)

    array = rng.integers(0, 255, (100, 101), dtype="u1")
    write(array)
    before, limits = read_directory(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(
        resource.RLIMIT_FSIZE, (int(fraction * Path(name).stat().st_size), limits[1])
    )
    try:
        with pytest.raises((pj.InputError, OSError)):
            write(array[::-1].copy())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert read_directory() == before


def test_killed_writer_preserves_existing_file():
    for name in NAMES:
        pj.write(name, RAMP[0])
    before = read_directory("a.*")
    printed = subprocess.check_output([sys.executable, "-c", KILLED_WRITERS, *NAMES], text=True)
    assert printed.split() == [str(-signal.SIGXFSZ)] * len(NAMES)
    assert read_directory("a.*") == before


def test_envi_pair_is_replaced_atomically(monkeypatch):
    def sync_file(draft):
        if draft.suffix == ".hdr":
            raise OSError(28, "No space left on device")

    pj.write("a.hdr", np.ones((9, 8, 7), np.int16))
    monkeypatch.setattr("pnpjax.io.atomic._sync_file", sync_file)
    with pytest.raises(pj.InputError, match="No space"):
        pj.write("a.hdr", np.zeros((9, 8, 9)))
    np.testing.assert_array_equal(pj.read("a.hdr"), np.ones((9, 8, 7)))


def test_input_is_not_overwritten(tmp_path):
    pj.write("a.npy", RAMP)
    (tmp_path / "link.npy").symlink_to("a.npy")
    for name in ["./a.npy", "link.npy"]:
        with pytest.raises(pj.InputError, match="is an input"):
            pj.write(name, -RAMP, like=read_raster("a.npy"))


def test_stale_sidecar_is_removed():
    pj.write("a.tif", RAMP)
    band = '<PAMRasterBand band="1"><NoDataValue>5</NoDataValue></PAMRasterBand>'
    Path("a.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    assert read_raster("a.tif").nodata == 5
    pj.write("a.tif", RAMP)
    assert read_raster("a.tif").nodata is None
