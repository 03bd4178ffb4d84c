"""`read(write(a))` equals `a` in every lossless format, with the metadata that it documents."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
import rasterio
from astropy.io import fits
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

import pnpjax as pj
from pnpjax.io import Raster, read_raster
from pnpjax.io.formats import FORMATS

# Shrinking a failure would write thousands of files.
seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=20, phases=[Phase.generate]
)

REAL = ["u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"]
NUMBERS = [*REAL, "c8", "c16"]
GRAY, ANY_BANDS = [()], [(), (2,), (3,), (4,), (7,)]
ARRAY_CASES = {
    "png": (["u1", "u2"], [(), (2,), (3,), (4,)]),
    "bmp": (["u1"], [(), (3,)]),
    "cfl": (["c8"], ANY_BANDS),
    **dict.fromkeys(["csv", "tsv", "txt"], (REAL, GRAY)),
    **dict.fromkeys(["fits", "fits.gz", "fits.fz", "nc"], (REAL, ANY_BANDS)),
    **dict.fromkeys(["tif", "hdr", "bil", "bip"], (NUMBERS, ANY_BANDS)),
    "ome.tif": ([code for code in NUMBERS if code not in ("i8", "u8")], ANY_BANDS),
    **dict.fromkeys(["npy", "npz", "mat", "h5"], ([*NUMBERS, "?", "i1"], [*ANY_BANDS, (2, 3)])),
}
SYNTAX = [*"{},;=%\n\r\t\0 <>&\"'\\", "%2C", "&amp;", "}\ndata ignore value = 7\nx = {", "µ"]
TEXT = st.lists(st.sampled_from(SYNTAX) | st.text(min_size=1, max_size=4), min_size=1, max_size=5)
TEXT = TEXT.map("".join)
POSITIVE = st.floats(1e-2, 1e3)


def round_trip(extension, raster):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, f"a.{extension}")
        pj.write(path, raster.array, like=raster)
        return read_raster(path)


def test_every_lossless_format_has_a_case():
    tested = {f".{extension}" for extension in ARRAY_CASES}
    assert [entry.name for entry in FORMATS if not tested & set(entry.extensions)] == ["JPEG"]


@pytest.mark.parametrize("extension", ARRAY_CASES)
@seeded
@given(data=st.data())
def test_array_round_trip(extension, data):
    dtypes, band_shapes = ARRAY_CASES[extension]
    side = st.integers(2 if extension == "cfl" else 1, 5)  # CFL does not keep axes of length 1
    shape = (data.draw(side), data.draw(side), *data.draw(st.sampled_from(band_shapes)))
    array = data.draw(arrays(data.draw(st.sampled_from(dtypes)), shape))
    actual = round_trip(extension, Raster(array)).with_alpha()
    assert actual.shape == shape
    np.testing.assert_array_equal(actual, array)
    assert array.dtype.kind not in "iu" or actual.tolist() == array.tolist()  # beyond 2**53 too
    assert actual.dtype == array.dtype or extension in ("csv", "tsv", "txt")


@settings(seeded, max_examples=60)
@given(arrays("i8", st.tuples(st.integers(1, 4), st.integers(1, 4)), elements=st.integers(0, 3)))
def test_csv_of_small_integers_is_not_mistaken_for_labels(array):
    np.testing.assert_array_equal(round_trip("csv", Raster(array)).array, array)


@pytest.mark.parametrize("extension", ["hdr", "tif", "h5", "nc"])
@seeded
@given(
    text=st.tuples(*[TEXT] * 6),
    numbers=st.tuples(*[POSITIVE] * 8),
    nodata=st.sampled_from([None, -9999, np.nan]),
)
def test_band_metadata_round_trip(extension, text, numbers, nodata):
    fields = {"fwhm": "{1.5, 2.5}", "bbl": "{1, 0}"}
    if extension in ("hdr", "tif"):
        fields |= {"sensor type": text[5], "reflectance scale factor": "10000"}
    transform = rasterio.Affine(numbers[6], 0, 5e5, 0, -numbers[7], 4e6)
    expected = Raster(
        np.ones((3, 4, 2), "f4"),
        nodata=nodata,
        wavelengths=np.array(numbers[:2]),
        wavelength_units=text[4],
        georeference={"crs": rasterio.CRS.from_epsg(32611), "transform": transform},
        band_facts={
            "descriptions": text[:2],
            "units": text[2:4],
            "scales": (2.0, numbers[3]),
            "offsets": numbers[4:6],
        },
        envi_fields=fields,
    )
    actual = round_trip(extension, expected)
    for name in ("array", "nodata", "wavelengths", "wavelength_units", "band_facts"):
        np.testing.assert_equal(getattr(actual, name), getattr(expected, name))
    assert fields.items() <= actual.envi_fields.items()
    assert actual.georeference["crs"].to_epsg() == 32611
    assert actual.georeference["transform"].almost_equals(transform, 1e-8)


@pytest.mark.parametrize("extension", ["tif", "ome.tif"])
@seeded
@given(
    outer=st.permutations("TZC").flatmap(
        lambda axes: st.sampled_from([axes[:n] for n in range(4)])
    ),
    has_samples=st.booleans(),
    dtype=st.sampled_from(["u1", "u2", "f4", "f8"]),
    steps=st.tuples(*[POSITIVE] * 3),
    unit=st.sampled_from(["um", "nm", "inch"]),
)
def test_stack_round_trip(extension, outer, has_samples, dtype, steps, unit):
    axes = "YX" + "".join(outer) + "S" * has_samples
    shape = [{"Y": 5, "X": 6, "T": 2, "Z": 4, "C": 2, "S": 3}[axis] for axis in axes]
    array = np.random.default_rng(0).integers(0, 255, shape).astype(dtype)
    spacing = dict(zip("XYZ", steps, strict=True))
    actual = round_trip(extension, Raster(array, axes=axes, spacing=spacing, spacing_unit=unit))
    np.testing.assert_array_equal(actual.array, array, strict=True)
    assert (actual.axes, actual.spacing_unit) == (axes, unit)
    assert actual.spacing == pytest.approx(spacing)


@pytest.mark.parametrize("extension", ["png", "jpg", "tif"])
@seeded
@given(
    text=st.text(st.characters(min_codepoint=1, max_codepoint=127), min_size=1),  # EXIF is ASCII
    dpi=st.integers(20, 5000),
    profile=st.binary(min_size=2),
    is_deep=st.booleans(),
)
def test_picture_metadata_round_trip(extension, text, dpi, profile, is_deep):
    exif = Image.Exif()
    exif.update({315: text, 34665: {36867: text}, 34853: {6: 120.5}})
    expected = Raster(
        np.zeros((2, 3, 3), "u2" if is_deep and extension != "jpg" else "u1"),
        colour_profile=profile,
        spacing={"X": 1 / dpi, "Y": 2 / dpi},
        spacing_unit="inch",
        exif=exif.tobytes(),
    )
    actual = round_trip(extension, expected)
    assert (actual.colour_profile, actual.spacing_unit) == (profile, "inch")
    assert 1 / actual.spacing["X"] == pytest.approx(dpi, abs=0.02)
    assert 1 / actual.spacing["Y"] == pytest.approx(dpi / 2, abs=0.5)
    exif = Image.Exif()
    exif.load(actual.exif)
    assert (exif[315], exif.get_ifd(34665)[36867], exif.get_ifd(34853)[6]) == (text, text, 120.5)


@pytest.mark.parametrize("extension", ["fits", "fits.gz", "fits.fz"])
@seeded
@given(st.text(st.characters(min_codepoint=33, max_codepoint=126), max_size=60))  # FITS is ASCII
def test_fits_header_round_trip(extension, text):
    raster = Raster(np.ones((2, 3), "f4"), fits_header=fits.Header({"OBJECT": text}))
    assert round_trip(extension, raster).fits_header["OBJECT"] == text


@pytest.mark.parametrize("extension", ["npz", "mat", "h5"])
@seeded
@given(st.from_regex(r"[A-Za-z][A-Za-z0-9_]{0,30}", fullmatch=True))
def test_variable_name_round_trip(extension, name):
    assert round_trip(extension, Raster(np.ones((2, 3)), variable=name)).variable == name
