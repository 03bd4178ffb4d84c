"""TIFF files as cameras, microscopes and a GIS write them."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from rasterio.enums import ColorInterp

import pnpjax as pj
from pnpjax.io import Raster, read_raster

CUBE = np.random.default_rng(0).integers(300, 3000, (2, 3, 4), np.int16)
SCENE = np.random.default_rng(1).integers(1, 3000, (20, 19, 6), np.uint16)
TRANSFORM = rasterio.Affine(30, 0, 5e5, 0, -30, 4e6)


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_geotiff(array, attributes=None, palette=None, **options):
    height, width, count = array.shape
    options |= {"transform": TRANSFORM, "dtype": array.dtype}
    with rasterio.open("a.tif", "w", "GTiff", width, height, count, **options) as file:
        for name, value in (attributes or {}).items():
            setattr(file, name, value)
        if palette:
            file.write_colormap(1, palette)
        file.write(array.transpose(2, 0, 1))
    return read_raster("a.tif")


def test_tiff_layouts():
    cube = SCENE
    planes = np.moveaxis(cube, 2, 0)
    tifffile.imwrite("planar.tif", planes, photometric="minisblack", planarconfig="separate")
    tifffile.imwrite("stack.tif", planes, imagej=True)
    tifffile.imwrite(
        "pages.tif", planes, photometric="minisblack", metadata=None, compression="lzw"
    )
    tifffile.imwrite("numpy.tif", cube, photometric="minisblack")
    for name in ["planar", "stack", "pages", "numpy"]:
        np.testing.assert_array_equal(pj.read(f"{name}.tif"), cube)
    tifffile.imwrite("white.tif", np.array([[0, 55]], np.uint8), photometric="miniswhite")
    assert pj.read("white.tif").tolist() == [[255, 200]]


def test_tiff_pages_thumbnails_and_ycbcr(tmp_path):
    path = tmp_path / "a.tif"
    with tifffile.TiffWriter(path) as file:
        file.write(CUBE[:1, :2, 0], subfiletype=1)
        for band in range(4):
            file.write(CUBE[..., band])
    np.testing.assert_array_equal(pj.read(path), CUBE)
    Image.new("RGB", (8, 8), (200, 30, 90)).convert("YCbCr").save(path)
    np.testing.assert_allclose(pj.read(path)[4, 4], [200, 30, 90], atol=3)


def test_geotiff_mask_band_and_world_file(tmp_path):
    path, gap = tmp_path / "a.tif", np.eye(2, 3, dtype=bool)
    transform = rasterio.Affine.scale(30, -30)
    with rasterio.open(path, "w", "GTiff", 3, 2, 4, dtype="int16", transform=transform) as file:
        file.write(CUBE.transpose(2, 0, 1))
        file.write_mask(~gap)
    pj.write(tmp_path / "b.tif", CUBE, like=read_raster(path))
    for name in ("a.tif", "b.tif"):
        np.testing.assert_array_equal(read_raster(tmp_path / name).missing().all(2), gap)
    pj.write(path, CUBE)
    (tmp_path / "a.TFW").write_text("7\n0\n0\n-7\n100\n200\n")
    assert read_raster(path).georeference["transform"].a == 7


@pytest.mark.parametrize(
    "options",
    [
        {"compress": "lzw", "predictor": 2, "endianness": "big"},
        {"compress": "zstd", "interleave": "band", "tiled": True, "blockxsize": 16},
        {"compress": "lerc", "bigtiff": "yes"},
        {"nbits": 12},
    ],
)
def test_geotiff_scaling_is_copied_not_applied(options):
    facts = {"scales": (1e-4,) * 6, "offsets": (-0.1,) * 6}
    source = write_geotiff(SCENE, facts, nodata=0, **options)
    np.testing.assert_array_equal(source.array, SCENE, strict=True)
    for name in ("b.tif", "b.hdr"):
        pj.write(name, source.with_nan(), like=source)
        assert facts.items() <= read_raster(name).band_facts.items()


def test_gdal_metadata_preserves_pages_and_orientation():
    Path("a.tif.aux.xml").write_text("<PAMDataset></PAMDataset>")
    tifffile.imwrite("a.tif", SCENE.transpose(2, 0, 1), imagej=True)
    np.testing.assert_array_equal(pj.read("a.tif"), SCENE)
    tifffile.imwrite("a.tif", SCENE[..., 0], extratags=[(274, "H", 1, 6)])
    np.testing.assert_array_equal(pj.read("a.tif"), np.rot90(SCENE[..., 0], -1))
    tifffile.imwrite("b.tif", SCENE, extratags=[(42113, "s", 0, str(SCENE.max()))])
    np.testing.assert_array_equal(read_raster("b.tif").missing(), SCENE.max() == SCENE)
    tifffile.imwrite("c.tif", SCENE.transpose(2, 0, 1))
    Path("c.tfw").write_text("7\n0\n0\n-7\n100\n200\n")
    np.testing.assert_array_equal(pj.read("c.tif"), SCENE)


def test_multiple_images_are_stacked_or_reported():
    with tifffile.TiffWriter("a.tif") as file:
        file.write(SCENE[..., :3])
        file.write(SCENE[..., 3:])
    np.testing.assert_array_equal(pj.read("a.tif"), SCENE.reshape(20, 19, 2, 3))
    with tifffile.TiffWriter("a.tif") as file:
        file.write(SCENE[:4, :4, 0])
        file.write(SCENE[..., 0])
    with pytest.warns(UserWarning, match="2 unlike images"):
        np.testing.assert_array_equal(pj.read("a.tif"), SCENE[..., 0])
    frames = [Image.new("L", (3, 2), level) for level in (1, 2)]
    frames[0].save("a.png", save_all=True, append_images=frames[1:])
    with pytest.warns(UserWarning, match="animation"):
        assert pj.read("a.png").max() == 1


def test_display_settings_are_ignored():
    band, inverted = SCENE[..., 0], {"photometric": "miniswhite", "metadata": None}
    tifffile.imwrite("palette.tif", band, colormap=np.zeros((3, 2**16), np.uint16))
    tifffile.imwrite("imagej.tif", band, description="ImageJ=1.54f\n", **inverted)
    tifffile.imwrite("untagged.tif", band, byteorder="<", **inverted)
    with tifffile.TiffFile("untagged.tif") as file:
        offset = file.pages[0].tags["PhotometricInterpretation"].offset
    with Path("untagged.tif").open("r+b") as file:
        file.seek(offset)
        file.write((263).to_bytes(2, "little"))
    for name in ("palette", "imagej", "untagged"):
        np.testing.assert_array_equal(pj.read(f"{name}.tif"), band)


def test_16_bit_color_is_not_truncated():
    tifffile.imwrite("cmyk.tif", SCENE[..., :4], photometric="separated")
    tifffile.imwrite("misnamed.png", SCENE[..., :3])
    for name, cause in [("cmyk.tif", "8 bits"), ("misnamed.png", "not a PNG")]:
        with pytest.raises(pj.InputError, match=cause):
            pj.read(name)


def test_palette_preserves_nodata():
    classes = np.uint8(SCENE[..., :1] % 3)
    source = write_geotiff(classes, palette={0: (9, 0, 0), 1: (0, 9, 0), 2: (0, 0, 9)}, nodata=2)
    np.testing.assert_array_equal(source.array.argmax(2, keepdims=True), classes)
    np.testing.assert_array_equal(source.missing().all(2, keepdims=True), classes == 2)


def test_multispectral_alpha_is_separated():
    bands, alpha = SCENE[..., :5], np.uint16(65535 * np.tri(20, 19))
    roles = [ColorInterp.gray, *[ColorInterp.undefined] * 4, ColorInterp.alpha]
    write_geotiff(np.dstack([bands, alpha]), {"colorinterp": roles})
    pj.write("b.tif", bands, like=Raster(bands, alpha))
    pj.write("c.tif", bands, like=Raster(bands, alpha, wavelengths=np.arange(5.0)))
    for source in map(read_raster, ["a.tif", "b.tif", "c.tif"]):
        np.testing.assert_array_equal(source.array, bands)
        np.testing.assert_array_equal(np.isnan(source.measurements()).all(2), alpha == 0)
    assert source.wavelengths.tolist() == [0, 1, 2, 3, 4]
