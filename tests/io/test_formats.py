import struct
import zlib
from pathlib import Path

import h5py
import imagecodecs
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import tifffile
from astropy.io import fits
from PIL import Image, ImageOps

import pnpjax as pj
from pnpjax.io import read_raster
from pnpjax.io.formats import matlab

RAMP = np.arange(60).reshape(3, 4, 5)


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("extension", "dtypes", "bands"),
    [
        ("PNG", "u1 u2 >u2", [(), (2,), (3,), (4,)]),
        ("bmp", "u1", [(), (3,)]),
        ("csv", "f8", [()]),
        *[
            (name, "u1 >i2 u2 f4 >f8", [(), (2,), (3,), (4,), (7,)])
            for name in ["TIF", "NPY", "npz", "MAT", "fits", "hdr", "bip"]
        ],
    ],
)
def test_array_round_trip_with_any_byte_order(rng, tmp_path, extension, dtypes, bands):
    path = tmp_path / f"été 1:2.{extension}"
    for dtype in map(np.dtype, dtypes.split()):
        for tail in bands:
            array = (rng.random((5, 6, *tail)) * (255 if dtype == "u1" else 30000)).astype(dtype)
            pj.write(path, array)
            np.testing.assert_array_equal(pj.read(path), array)
            assert pj.read(path).dtype == dtype.newbyteorder("=")
    assert len(list(tmp_path.iterdir())) == (2 if extension in ("hdr", "bip") else 1)


@pytest.mark.parametrize("extension", ["png", "bmp", "jpg", "tif", "hdr", "fits", "mat", "csv"])
def test_boolean_mask_round_trip(extension):
    mask = np.tri(8, dtype=bool)
    pj.write(f"mask.{extension}", mask)
    back = pj.read(f"mask.{extension}")
    np.testing.assert_array_equal(back > back.max() / 2, mask)


@pytest.mark.parametrize("extension", ["png", "tif", "bmp"])
def test_palette_is_applied(extension):
    image = Image.fromarray(np.array([[0, 1]], np.uint8))
    for palette, expected in [
        ([9, 8, 7, 1, 2, 3], [[[9, 8, 7], [1, 2, 3]]]),
        ([200] * 3 + [50] * 3, [[200, 50]]),
    ]:
        image.putpalette(palette)
        image.save(f"a.{extension}")
        assert pj.read(f"a.{extension}").tolist() == expected


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    pixels = RAMP[..., 0].astype(np.uint8)
    Image.fromarray(pixels).save("a.png", exif=exif)
    Image.fromarray(pixels.astype(np.uint16)).save("deep.png", exif=exif)
    Image.fromarray(pixels).save("a.jpg", exif=exif, quality=100)
    tifffile.imwrite("a.tif", pixels, extratags=[(0x0112, "H", 1, orientation)])
    with Image.open("a.png") as image:
        expected = np.asarray(ImageOps.exif_transpose(image), int)
    for name in ["a.png", "deep.png", "a.jpg", "a.tif"]:
        np.testing.assert_allclose(pj.read(name), expected, atol=2)


def test_alpha_is_separated_but_infrared_is_not(rng):
    rgba = rng.integers(0, 60000, (8, 8, 4), dtype=np.uint16)
    tifffile.imwrite("infrared.tif", rgba)
    assert read_raster("infrared.tif").alpha is None
    rgba[..., 3] = 65535 * np.tri(8)
    imagecodecs.imwrite("a.png", rgba)
    source = read_raster("a.png")
    for name in ["b.png", "b.tif"]:
        pj.write(name, source.array + 0.25, like=source)
        np.testing.assert_array_equal(read_raster(name).alpha, rgba[..., 3])
    np.testing.assert_array_equal(pj.read("b.png"), rgba)


def test_integer_output_never_wraps_or_rescales_silently():
    with pytest.warns(UserWarning, match="2 of 3 values.*clipped"):
        pj.write("a.png", [[-3.0, 17.6, 260.0]])
    assert pj.read("a.png").tolist() == [[0, 18, 255]]
    with pytest.warns(UserWarning, match="clipped"):
        pj.write("a.npy", np.array([-1e30, 2.0**31, 5], np.float32), dtype="int32")
    assert pj.read("a.npy").tolist() == [-(2**31), 2**31 - 1, 5]
    pj.write("a.png", [[0, 300]])
    assert pj.read("a.png").tolist() == [[0, 300]]
    pj.write("a.png", [[0.1, 0.2, 0.6]], stretch=True)
    assert pj.read("a.png").tolist() == [[0, 51, 255]]


@pytest.mark.parametrize(
    ("name", "array", "message"),
    [
        ("a.png", [[0.1, 0.9]], "rounded away"),
        ("a.png", [[-1, 9]], "do not fit"),
        ("a.jpg", [[0.0, 4000.0]], "do not fit"),
        ("a.png", [[np.nan, 90]], "NaN"),
        ("a.png", [[np.inf, 90]], "infinity"),
        ("a.png", [[90j]], "complex"),
        ("a.png", RAMP, "cannot hold shape"),
        ("a.gif", [[1]], "unknown extension"),
        ("nowhere/a.npy", [[1]], "no directory"),
    ],
)
def test_refused_write_creates_no_file(tmp_path, name, array, message):
    with pytest.raises(pj.InputError, match=message):
        pj.write(name, array)
    assert not list(tmp_path.iterdir())


def test_mat_variable_selection():
    cell = np.empty(2, object)
    cell[:] = np.ones((1, 3)), np.ones((3, 1))
    scipy.io.savemat("v5.mat", {"cube": RAMP, "map": np.eye(3), "n": 3, "s": {"k": cell}})
    with h5py.File("v73.mat", "w", userblock_size=512) as file:
        file["cube"], file["map"], file["n"] = RAMP.T, np.eye(3), [[3]]
        refs = [file.create_dataset(f"#refs#/{i}", data=k.T).ref for i, k in enumerate(cell)]
        file.create_dataset("s/k", data=[refs], dtype=h5py.ref_dtype)
    for name in ["v5.mat", "v73.mat"]:
        np.testing.assert_array_equal(pj.read(f"{name}:cube"), RAMP)
        assert [read_raster(name, ndim=n).variable for n in (3, 2)] == ["cube", "map"]
        assert pj.read(name + ":s.k{2}").shape == (3, 1)
        with pytest.raises(pj.InputError, match=r"cube \(3×4×5\), map \(3×3\); name one"):
            pj.read(name)
        with pytest.raises(pj.InputError, match=r"no array 'Cube'; it has cube"):
            pj.read(f"{name}:Cube")
        with pytest.raises(pj.InputError, match=r"s.k\{1\} \(1×3\), s.k\{2\}"):
            pj.read(f"{name}:s")


def test_named_layouts():
    np.save("first.npy", np.moveaxis(RAMP, 2, 0))
    np.save("rows.npy", RAMP.reshape(12, 5))
    scipy.io.savemat("Y.mat", {"Y": np.array([RAMP[..., b].T.ravel() for b in range(5)])})
    np.testing.assert_array_equal(pj.read("first.npy", layout="bands-first"), RAMP)
    np.testing.assert_array_equal(pj.read("rows.npy", layout="pixels-by-bands", rows=3), RAMP)
    np.testing.assert_array_equal(pj.read("Y.mat", layout="bands-by-pixels", rows=3), RAMP)
    with pytest.raises(pj.InputError, match="12 pixels do not make 5"):
        pj.read("Y.mat", layout="bands-by-pixels", rows=5)


def test_fits_keeps_its_header_and_drops_its_scaling():
    unit = fits.ImageHDU(RAMP[0].astype(np.uint16), fits.Header({"OBJECT": "Titan"}), name="SCI")
    fits.HDUList([fits.PrimaryHDU(), fits.ImageHDU(np.eye(2), name="ERR"), unit]).writeto("a.fits")
    assert pj.read("a.fits:err").shape == pj.read("a.fits:1").shape == (2, 2)
    source = read_raster("a.fits")
    pj.write("b.fits", source.array + 0.5, like=source)
    np.testing.assert_array_equal(fits.getdata("b.fits"), RAMP[0] + 0.5)
    assert fits.getval("b.fits", "OBJECT") == "Titan"


@pytest.mark.parametrize("extension", ["png", "jpg", "bmp", "tif", "npy", "npz", "mat", "fits"])
@pytest.mark.parametrize("fraction", [0, 0.01, 0.6])
def test_truncated_file_is_refused(tmp_path, rng, extension, fraction):
    path = tmp_path / f"a.{extension}"
    pj.write(path, rng.integers(0, 255, (99, 99), dtype=np.uint8))
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(pj.InputError, match="cannot read"):
        pj.read(path)


def test_oversized_or_pickled_array_is_refused(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    with h5py.File("a.mat", "w") as file:
        file.create_dataset("x", (10**6, 10**6), "f8", chunks=(8, 8))
    pj.write("a.png", [[9]])
    png = (tmp_path / "a.png").read_bytes()
    chunk = b"IHDR" + struct.pack(">II", 10**6, 10**6) + png[24:29]
    (tmp_path / "a.png").write_bytes(png[:12] + chunk + zlib.crc32(chunk).to_bytes(4) + png[33:])
    for name in ["a.npy", "a.mat", "a.png"]:
        with pytest.raises(pj.InputError, match="limit"):
            pj.read(name)
    np.save("objects.npy", np.array([{}]))
    with pytest.raises(pj.InputError, match="pickled"):
        pj.read("objects.npy")


def test_published_files(data_dir):
    assert pj.read(data_dir / "deconv/satellite.mat:b").dtype == np.float64
    assert pj.read(data_dir / "deconv/Levin09.mat:kernels{4}").shape == (27, 27)
    psf = pj.read(data_dir / "deconv/psf_titanhe_1.fits")
    assert np.unravel_index(psf.argmax(), psf.shape) == (256, 274)


@pytest.mark.parametrize("compressed", [False, True])
def test_mat_matches_scipy(tmp_path, rng, compressed):
    arrays = {code: (99 * rng.random((2, 3, 1))).astype(code) for code in ["u1", "i2", "i8", "f4"]}
    arrays |= {"z": np.array([[1j, 2]]), "one": np.array([[7]], "u1")}
    sparse = np.array([[0, 2.5, 0], [1, 0, 0]])
    records = np.array([[(np.eye(2), "a"), (np.ones((1, 3)), "b")]], [("k", object), ("t", object)])
    others = {"sparse": scipy.sparse.csc_array(sparse), "s": records, "text": "hi", "none": []}
    scipy.io.savemat(tmp_path / "a.mat", arrays | others, do_compression=compressed)
    with matlab.open_arrays(tmp_path / "a.mat") as stored:
        actual = {name: array.load() for name, array in stored.items()}
    expected = arrays | {"sparse": sparse, "s{1}.k": np.eye(2), "s{2}.k": np.ones((1, 3))}
    assert list(actual) == list(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(actual[name], array, strict=True)


def test_mat_byte_orders():
    directory = Path(scipy.io.__file__).parent / "matlab/tests/data"
    for name in ["test3dmatrix_6.1_SOL2", "testcomplex_6.1_SOL2", "testdouble_7.4_GLNX86"]:
        expected = scipy.io.loadmat(directory / f"{name}.mat")[name.partition("_")[0]]
        np.testing.assert_array_equal(pj.read(directory / f"{name}.mat"), expected)
