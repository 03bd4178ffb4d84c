"""Metadata that other programs wrote reaches a result, as those programs read it."""

import struct
from pathlib import Path

import numpy as np
import pytest
import rasterio
import scipy.io
import tifffile
from astropy.io import fits
from astropy.wcs import WCS, DistortionLookupTable
from PIL import Image, PngImagePlugin
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC

import pnpjax as pj
from pnpjax.io import Raster, read_raster

CUBE = np.arange(1, 61, dtype="u1").reshape(4, 5, 3)
UTM = rasterio.CRS.from_epsg(32611)
ORIGIN = Affine.translation(5e5, 4e6)

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def copy_raster(source, target):
    raster = read_raster(source)
    pj.write(target, raster.array, like=raster)


def write_envi(*fields):
    layout = ["samples = 5", "lines = 4", "bands = 3", "data type = 1", "interleave = bip"]
    Path("in.hdr").write_text("\n".join(["ENVI", *layout, *fields]))
    CUBE.tofile("in.img")


@pytest.mark.parametrize("name", ["Red, 650 nm", "a}", "c}\ndata ignore value = 7\nx = {"])
def test_envi_band_name_cannot_inject_fields(name):
    pj.write("a.hdr", CUBE, like=Raster(CUBE, band_facts={"descriptions": (name, "NIR", None)}))
    with rasterio.open("a.img") as dataset:
        assert (dataset.descriptions[1:], dataset.nodata) == (("NIR", "Band 3"), None)
        np.testing.assert_array_equal(dataset.read().transpose(1, 2, 0), CUBE)


def test_envi_fields_pass_through_tiff():
    scene = ["acquisition time = 2020-01-01T10:00:00Z", "sun elevation = 45", "x start = 101"]
    bands = ["solar irradiance = {1,2,3}", "bbl = {1, 0, 1}", "reflectance scale factor = 10000"]
    write_envi(*scene, *bands)
    copy_raster("in.hdr", "middle.tif")
    copy_raster("middle.tif", "out.hdr")
    assert {*scene, *bands} <= set(Path("out.hdr").read_text().splitlines())
    pj.write("map.hdr", CUBE[..., 0], like=read_raster("in.hdr"))
    assert {*scene, *bands} & set(Path("map.hdr").read_text().splitlines()) == set(scene)


@pytest.mark.parametrize(
    "georeference",
    [
        {"crs": UTM, "transform": ORIGIN @ Affine.rotation(20) @ Affine.scale(30, -30)},
        {"crs": rasterio.CRS.from_epsg(4326), "transform": Affine(1e-4, 0, 7, 0, -2e-4, 50)},
        {"transform": Affine(2, 0, 7, 0, -2, 50)},
    ],
)
def test_envi_keeps_representable_transform(georeference):
    pj.write("a.hdr", CUBE, like=Raster(CUBE, georeference=georeference))
    with rasterio.open("a.img") as dataset:
        assert dataset.transform.almost_equals(georeference["transform"], 1e-8)


def test_envi_keeps_its_own_rotated_map_and_rpcs():
    write_envi("map info = {UTM, 2, 3, 5000, 9000, 30, 10, 25, South, WGS-84, rotation=20}")
    copy_raster("in.hdr", "out.hdr")
    with rasterio.open("in.img") as expected, rasterio.open("out.img") as actual:
        assert actual.transform == expected.transform
    terms = [np.linspace(start, 1, 20).tolist() for start in range(4)]
    rpcs = RPC(1, 2, 3, 4, *terms[:2], 5, 6, 7, 8, *terms[2:], 9, 10)
    pj.write("a.hdr", CUBE, like=Raster(CUBE, georeference={"rpcs": rpcs}))
    with rasterio.open("a.img") as dataset:
        assert dataset.rpcs.samp_num_coeff == pytest.approx(rpcs.samp_num_coeff)
        assert (dataset.rpcs.lat_off, dataset.rpcs.samp_scale) == (3, 10)


@pytest.mark.parametrize(
    "georeference",
    [
        {"transform": ORIGIN @ Affine.rotation(20) @ Affine.scale(30, -10)},
        {"transform": ORIGIN @ Affine(30, 8, 0, 0, -30, 0)},
        {"gcps": [GroundControlPoint(i, i**2, 5e5 + i, 4e6 - i, 9) for i in range(3)]},
    ],
)
def test_envi_refuses_georeferencing_that_it_would_alter(georeference):
    like = Raster(CUBE, georeference={"crs": UTM, **georeference})
    with pytest.raises(pj.InputError, match=r"cannot hold this .*; write \.tif"):
        pj.io.check_writable("a.hdr", CUBE.shape, like=like)


@pytest.mark.parametrize(
    ("name", "other"), [("a.hdr", "a.img"), ("a.img", "a.hdr"), ("a.cfl", "a.hdr")]
)
def test_unrelated_file_of_a_pair_is_not_replaced(name, other):
    Path(other).write_text("unrelated")
    with pytest.raises(pj.InputError, match=other):
        pj.write(name, CUBE)
    assert Path(other).read_text() == "unrelated"


@pytest.mark.parametrize("shape", [(6, 1, 4, 5), (1, 6, 4, 5), (1, 1, 4, 5), (2, 3, 4, 5)])
def test_fits_keeps_singleton_axes(shape):
    wcs = WCS(naxis=4)
    wcs.wcs.ctype = ["RA---SIN", "DEC--SIN", "STOKES", "FREQ"]
    array = np.arange(np.prod(shape), dtype="f4").reshape(shape)
    fits.writeto("in.fits", array, wcs.to_header())
    copy_raster("in.fits", "out.fits")
    np.testing.assert_array_equal(fits.getdata("out.fits").astype("f4"), array, strict=True)
    assert fits.getval("out.fits", "CTYPE4") == "FREQ"


def test_fits_map_of_a_cube_has_only_the_sky_axes():
    wcs = WCS(naxis=3)
    wcs.wcs.ctype = ["RA---SIN", "DEC--SIN", "FREQ"]
    fits.writeto("in.fits", CUBE.transpose(2, 0, 1), wcs.to_header())
    pj.write("out.fits", CUBE[..., 0], like=read_raster("in.fits"))
    assert list(WCS(fits.getheader("out.fits")).wcs.ctype) == ["RA---SIN", "DEC--SIN"]


@pytest.mark.filterwarnings("ignore::astropy.wcs.FITSFixedWarning")
@pytest.mark.parametrize("extension", ["fits", "fits.gz", "fits.fz"])
def test_fits_keeps_primary_header_and_distortion_tables(extension):
    wcs = WCS(naxis=2)
    wcs.wcs.ctype = ["RA---TAN", "DEC--TAN"]
    table = DistortionLookupTable(np.full((2, 2), 0.25, "f4"), (1, 1), (1, 1), (9, 9))
    wcs.cpdis1 = wcs.cpdis2 = table
    first, *tables = wcs.to_fits()
    primary = fits.PrimaryHDU(header=fits.Header({"EXPTIME": 30}))
    science = fits.ImageHDU(np.ones((8, 8), "f4"), first.header, name="SCI")
    fits.HDUList([primary, science, *tables]).writeto("in.fits.gz")
    copy_raster("in.fits.gz", f"out.{extension}")
    with fits.open(f"out.{extension}") as hdus:
        assert hdus[0].header["EXPTIME"] == 30
        actual = WCS(hdus["SCI"].header, hdus).all_pix2world([[2, 3]], 0)
    np.testing.assert_allclose(actual, wcs.all_pix2world([[2, 3]], 0))


@pytest.mark.parametrize("is_internal", [True, False])
def test_tiff_mask_without_georeferencing(is_internal):
    mask = np.eye(4, 5, dtype=bool)
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=is_internal),
        rasterio.open("a.tif", "w", "GTiff", 5, 4, 1, dtype="uint8") as dataset,
    ):
        dataset.write(CUBE[..., 0], 1)
        dataset.write_mask(~mask)
    np.testing.assert_array_equal(read_raster("a.tif").missing(), mask)


def test_miniswhite_inverts_nodata_but_not_alpha():
    values = np.uint8([[0, 55, 255]])
    tifffile.imwrite("a.tif", values, photometric="miniswhite", extratags=[(42113, "s", 0, "0")])
    np.testing.assert_array_equal(read_raster("a.tif").with_nan(), [[np.nan, 200, 0]])
    pixels = np.dstack([values, np.full_like(values, 255)])
    tifffile.imwrite("b.tif", pixels, photometric="miniswhite", extrasamples=["unassalpha"])
    assert pj.read("b.tif").tolist() == [[[255, 255], [200, 255], [0, 255]]]


@pytest.mark.parametrize(
    ("pixels", "key"), [(CUBE, (1, 2, 3)), (CUBE[..., 0], 1), (CUBE[..., 0].astype("u2"), 1)]
)
def test_png_color_key_becomes_alpha(pixels, key):
    Image.fromarray(pixels).save("a.png", transparency=key)
    raster = read_raster("a.png")
    np.testing.assert_array_equal(raster.array, pixels, strict=True)
    assert np.argwhere(raster.alpha == 0).tolist() == [[0, 0]]


@pytest.mark.parametrize("nodata", [None, 200])
def test_premultiplied_alpha_is_flagged_or_divided_out(nodata):
    pixels = np.dstack([CUBE, np.full((4, 5), 85, "u1")])
    tifffile.imwrite("in.tif", pixels, photometric="rgb", extrasamples=["assocalpha"])
    source = read_raster("in.tif").with_nodata(nodata)
    for name in ("out.tif", "out.png"):
        pj.write(name, source.array, like=source)
    with tifffile.TiffFile("out.tif") as file:
        assert file.pages[0].extrasamples == (tifffile.EXTRASAMPLE.ASSOCALPHA,)
        np.testing.assert_array_equal(file.asarray(), pixels)
    np.testing.assert_array_equal(pj.read("out.png")[..., :3], 3 * CUBE)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_png_keeps_color_chunks(dtype):
    info = PngImagePlugin.PngInfo()
    info.add(b"gAMA", struct.pack(">I", 45455))
    info.add(b"sRGB", b"\1")
    info.add_text("Author", "Zoë")
    Image.fromarray(CUBE).save("in.png", pnginfo=info)
    pj.write("out.png", CUBE, like=read_raster("in.png"), dtype=dtype)
    with Image.open("out.png") as image:
        assert {"gamma": 0.45455, "srgb": 1, "Author": "Zoë"}.items() <= image.info.items()


@pytest.mark.parametrize("source", ["jpg", "png", "tif"])
@pytest.mark.parametrize(
    ("target", "nodata"), [("jpg", None), ("png", None), ("tif", None), ("tif", 0)]
)
def test_exif_and_resolution_are_kept_without_orientation(source, target, nodata):
    exif = Image.Exif()
    exif.update({271: "Maker", 274: 6, 34665: {33434: 0.25}, 34853: {1: "N"}})
    Image.fromarray(CUBE).save(f"in.{source}", exif=exif.tobytes(), dpi=(300, 150))
    raster = read_raster(f"in.{source}").with_nodata(nodata)
    pj.write(f"out.{target}", raster.array, like=raster)
    with Image.open(f"out.{target}") as image:
        actual = image.getexif()
        assert (actual[271], actual.get(274, 1), image.size) == ("Maker", 1, (4, 5))
        assert (actual.get_ifd(34665)[33434], actual.get_ifd(34853)[1]) == (0.25, "N")
        assert list(map(float, image.info["dpi"])) == pytest.approx([150, 300], abs=0.02)


@pytest.mark.parametrize("extension", ["tif", "hdr", "h5"])
def test_64_bit_nodata_is_exact(extension):
    array = np.array([[2**53, 2**53 + 1, 2**63 - 1]])
    pj.write(f"a.{extension}", array, like=Raster(array, nodata=2**53))
    raster = read_raster(f"a.{extension}")
    assert (raster.array.tolist(), raster.missing().tolist()) == (array.tolist(), [[1, 0, 0]])


def test_mat_values_have_the_dtype_of_their_class():
    directory = Path(scipy.io.__file__).parent / "matlab/tests/data"
    assert pj.read(directory / "testmatrix_7.4_GLNX86.mat").dtype == np.float64  # stored as uint8
    assert pj.read(directory / "testbool_8_WIN64.mat").dtype == bool


def test_imagej_hyperstack_keeps_its_metadata():
    stack = np.arange(2 * 3 * 2 * 20, dtype="u2").reshape(2, 3, 2, 4, 5)
    metadata = {
        "spacing": 0.3,
        "unit": r"\u00B5m",
        "finterval": 2.5,
        "Labels": list("abcdefghijkl"),
    }
    tifffile.imwrite(
        "in.tif", stack, imagej=True, resolution=(8, 4), metadata={"axes": "TZCYX", **metadata}
    )
    source = read_raster("in.tif")
    assert (source.axes, source.spacing_unit) == ("YXTZC", "um")
    assert source.spacing == {"X": 0.125, "Y": 0.25, "Z": 0.3}
    pj.write("out.tif", source.with_nan(), like=source)
    with tifffile.TiffFile("out.tif") as file:
        assert (file.series[0].axes, file.pages[0].resolution) == ("TZCYX", (8, 4))
        assert metadata.items() <= file.imagej_metadata.items()
        np.testing.assert_array_equal(file.asarray(), stack)


def test_ome_series_keep_their_metadata():
    stacks = np.arange(2 * 2 * 5 * 20, dtype="u2").reshape(2, 2, 5, 4, 5)
    metadata = {"axes": "CZYX", "Channel": {"Name": ["DAPI", "<GFP> & µ"]}, "PhysicalSizeX": 0.1}
    metadata |= {"PhysicalSizeY": 0.1, "PhysicalSizeZ": 300, "PhysicalSizeZUnit": "nm"}
    with tifffile.TiffWriter("in.ome.tif") as file:
        for stack in stacks:
            file.write(stack, metadata=metadata)
    assert read_raster("in.ome.tif").axes == "YXRCZ"
    copy_raster("in.ome.tif", "out.tif")
    with tifffile.TiffFile("out.tif") as file:
        np.testing.assert_array_equal([series.asarray() for series in file.series], stacks)
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"][1]["Pixels"]
    assert [channel["Name"] for channel in pixels["Channel"]] == ["DAPI", "<GFP> & µ"]
    assert (pixels["PhysicalSizeZ"], pixels["PhysicalSizeZUnit"]) == (pytest.approx(0.3), "µm")
