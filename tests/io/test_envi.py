import numpy as np
import pytest
import rasterio

import pnpjax as pj
from pnpjax.io import Raster, read_raster

CUBE = np.arange(24, dtype=np.int16).reshape(2, 3, 4) + 300
AXES = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}


def write_envi(directory, interleave="bip", order="<", offset=0, extra="", **changes):
    fields = {"samples": 3, "lines": 2, "bands": 4, "data_type": 2, "interleave": interleave}
    fields |= {"byte_order": 1} if order == ">" else {}
    fields |= {"header_offset": offset} if offset else {}
    lines = [f" {k.replace('_', '  ').upper()} = {v} " for k, v in (fields | changes).items() if v]
    text = "\n".join(["\ufeffENVI", "; a comment", "sensor type =", *lines, extra, ""])
    (directory / "cube.HDR").write_bytes(text.replace("\n", "\r\n").encode())
    values = CUBE.transpose(AXES.get(interleave.lower(), (0, 1, 2))).astype(f"{order}i2")
    (directory / "cube.raw").write_bytes(bytes(offset) + values.tobytes())
    return directory / "cube.HDR"


@pytest.mark.parametrize("interleave", ["BSQ", "Bil", "bip"])
@pytest.mark.parametrize(("order", "offset"), [("<", 0), (">", 128)])
def test_envi_interleave_and_byte_order(tmp_path, interleave, order, offset):
    header = write_envi(tmp_path, interleave, order, offset)
    for path in (header, header.with_suffix(".raw")):
        np.testing.assert_array_equal(pj.read(path), CUBE)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lines": 3}, "expected 72 bytes, found 48"),
        ({"lines": 10**5, "samples": 10**5}, "pixels, and the limit"),
        ({"interleave": "bpi"}, "(?i)interleave"),
        ({"data_type": None}, "data type"),
        ({"byte_order": "big"}, "byte order"),
        ({"extra": "major frame offsets = {0, 2}"}, "frame offsets"),
        ({"extra": "interleave = bsq"}, "'interleave' as bip and as bsq"),
        ({"extra": "wavelength = {1, 2}"}, "2 values for 4 bands"),
        ({"extra": "description = {a {b}\nbyte order = 1"}, "'description' has an opening brace"),
        ({"extra": "description = {a}\nbyte order = 1\nb}"}, "unmatched closing brace"),
    ],
)
def test_invalid_envi_header_is_refused(tmp_path, changes, message):
    with pytest.raises(pj.InputError, match=message):
        pj.read(write_envi(tmp_path, **changes))


def test_lines_within_nested_braces_are_not_fields(tmp_path):
    history = "description = {\nResized {from a {b}}\nbyte order = 1\ndata ignore value = 300\n}"
    raster = read_raster(write_envi(tmp_path, extra=f"{history}\nwavelength = {{1, 2, 3, 4}}"))
    np.testing.assert_array_equal(raster.array, CUBE)
    assert (raster.nodata, raster.wavelengths.tolist()) == (None, [1, 2, 3, 4])


def test_header_of_another_binary_is_not_overwritten(tmp_path):
    write_envi(tmp_path)
    with pytest.raises(pj.InputError, match=r"header of cube\.raw"):
        pj.write(tmp_path / "cube.img", CUBE)


@pytest.mark.parametrize("name", ["out.tif", "out.img"])
def test_metadata_is_copied_to_cubes_scores_and_masks(tmp_path, name):
    extra = (
        "wavelength units = nm\nwavelength = {\n400.5, 500,\n600, 700}\ndata ignore value = 300\n"
        "band names = {a, b, c, d}\nmap info = {UTM, 1, 1, 5000, 9000, 30, 30, 25, South, WGS-84}"
    )
    header = write_envi(tmp_path, extra=extra)
    values = CUBE.copy()
    values[0, 0] = 300
    values.tofile(header.with_suffix(".raw"))
    source, out = read_raster(header), tmp_path / name
    gap = np.array([[1, 0, 0], [0, 0, 0]], bool)

    def write_and_verify(array, **options):
        pj.write(out, array, like=source, **options)
        with rasterio.open(out) as dataset:
            assert (dataset.crs.to_epsg(), dataset.transform[:3]) == (32725, (30, 0, 5000))
            np.testing.assert_array_equal(dataset.read_masks(1) == 0, gap)
        return read_raster(out)

    cube = write_and_verify(source.with_nan() + 0.5)
    assert (cube.wavelengths.tolist(), cube.wavelength_units) == ([400.5, 500, 600, 700], "nm")
    assert (cube.nodata, cube.band_facts["descriptions"]) == (300, tuple("abcd"))
    assert write_and_verify(np.full(CUBE.shape, 300.0, np.float32)).array[1, 1, 1] != 300
    assert write_and_verify(np.full(CUBE.shape, 300.2), dtype="int16").array[1, 1, 1] == 299
    scores = write_and_verify(np.full((2, 3), 300, np.float32))
    assert (scores.wavelengths, scores.array[1, 1]) == (None, 300)
    assert write_and_verify(np.eye(2, 3, dtype=bool)).array.tolist() == [[255, 0, 0], [0, 1, 0]]


def test_real_scenes(data_dir, tmp_path):
    directory = data_dir / "hsi/real"
    corn = read_raster(directory / "corn-kernel-hyperspectral.hdr")
    raw = np.fromfile(directory / "corn-kernel-hyperspectral.raw", "<u2").reshape(31, 580, 43)
    np.testing.assert_array_equal(corn.array, raw.transpose(0, 2, 1))
    assert corn.wavelengths[[0, -1]].tolist() == [366.551, 1048.421]
    landsat = read_raster(directory / "L7_ETMs.tif")
    assert (landsat.array.shape, landsat.georeference["crs"].to_epsg()) == ((352, 349, 6), 31985)
    (tmp_path / "cut.tif").write_bytes((directory / "L7_ETMs.tif").read_bytes()[:300_000])
    with pytest.raises(pj.InputError, match="truncated"):
        pj.read(tmp_path / "cut.tif")


def test_envi_header_irregularities(tmp_path):
    header = write_envi(tmp_path, extra="wavelength =\n{1, 2,\n3, 4}").rename(tmp_path / "CUBE.HDR")
    for path in (header, tmp_path / "cube.raw"):
        assert read_raster(path).wavelengths.tolist() == [1, 2, 3, 4]
    with pytest.raises(pj.InputError, match="2 times as long"):
        pj.read(write_envi(tmp_path, data_type=1))
    with pytest.warns(UserWarning, match="12 bytes more than its header"):
        pj.read(write_envi(tmp_path, bands=3))


def test_measurements_are_nan_at_nodata_and_bad_bands(tmp_path):
    source = read_raster(write_envi(tmp_path, extra="bbl = {1, 0, 1, 1}\ndata ignore value = 300"))
    source = source.with_nodata(323)
    expected = np.isin(CUBE, [300, 323])
    np.testing.assert_array_equal(np.isnan(source.measurements()), expected | [0, 1, 0, 0])
    np.testing.assert_array_equal(source.completing(source.measurements()), source.with_nan())


def test_unrepresentable_values_are_refused_or_clipped(tmp_path):
    def write_and_read(values, name="a.npy", **options):
        pj.write(tmp_path / name, values, **options)
        return read_raster(tmp_path / name)

    assert np.isnan(write_and_read(np.ma.masked_equal([[1, 2]], 2)).array).tolist() == [
        [False, True]
    ]
    with pytest.warns(UserWarning, match="clipped"):
        assert write_and_read([2.0**63], dtype="int64").array == 2**63 - 1
    assert write_and_read(np.linspace([100.0], 500), "a.png").array.max() == 500
    scaled = Raster(CUBE, band_facts={"scales": (2.0,) * 4})
    assert not write_and_read(CUBE, "a.tif", like=scaled, stretch=True).band_facts
    for values, dtype, cause in [
        ([70, 1], "bool", "only 0 and 1"),
        ([1e5], "float16", "do not fit"),
        (np.r_[np.linspace(0, 1, 999), 5], "uint8", "rounded away"),
    ]:
        with pytest.raises(pj.InputError, match=cause):
            write_and_read(values, dtype=dtype)


def test_inexact_nodata_values(tmp_path):
    lowest = np.float32([[np.finfo(np.float32).min, np.nan, 7]])
    assert Raster(lowest, nodata=-3.40282e38).missing().tolist() == [[True, False, False]]
    assert Raster(lowest, nodata=7).with_nodata(np.nan).missing().tolist() == [[False, True, True]]
    assert Raster(np.uint8([[0, 9]]), nodata=-9999).with_nodata(0).missing().sum() == 1
    double = Raster(np.array([[np.finfo(float).min, 70]]), nodata=np.finfo(float).min)
    pj.write(tmp_path / "a.tif", double.with_nan(), like=double, dtype="float32")
    assert read_raster(tmp_path / "a.tif").missing().tolist() == [[True, False]]
    with pytest.warns(UserWarning, match="no-data is stored as 0"):
        pj.write(tmp_path / "a.png", double.with_nan(), like=double)


def test_check_writable_enforces_size_limit(tmp_path):
    with pytest.raises(pj.InputError, match="too large for MAT"):
        pj.io.check_writable(tmp_path / "a.mat", (4000, 1000, 200))
