"""HDF5, NetCDF-4 and CFL files, as instruments and other libraries write them."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import rasterio
import rasterio.shutil

import pnpjax as pj
from pnpjax.io import Raster, open_raster, read_raster
from pnpjax.tiling import Windowed, windowed

CUBE = np.arange(60, dtype="i2").reshape(3, 4, 5)
GRID = {"crs": rasterio.CRS.from_epsg(32611), "transform": rasterio.Affine(30, 0, 5e5, 0, -30, 4e6)}


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_data_exchange_scan(data_dir):
    path = data_dir / "instruments/tooth.h5"
    with h5py.File(path) as file:
        np.testing.assert_array_equal(pj.read(path), file["exchange/data"])
    assert pj.read(f"{path}:/exchange/data_dark").shape == (10, 2, 640)
    assert read_raster(f"{path}:exchange/theta").attributes == {"units": "degrees"}


def test_emit_scene_keeps_fill_value_wavelengths_and_bad_bands(data_dir):
    path = data_dir / "instruments/EMIT_subset.nc"
    with h5py.File(path) as file:
        values, bands = file["reflectance"][()], file["sensor_band_parameters"]
        wavelengths, is_bad = bands["wavelengths"][()], bands["good_wavelengths"][()] == 0
    source = read_raster(path)
    assert is_bad.any() and not source.georeference  # its geotransform is of another grid
    for name in ("out.nc", "out.tif", "out.hdr"):
        pj.write(name, source.with_nan(), like=source)
        copy = read_raster(name)
        np.testing.assert_array_equal(copy.array, values)
        np.testing.assert_array_equal(np.isnan(copy.measurements()), (values == -9999) | is_bad)
        np.testing.assert_array_equal(copy.wavelengths, wavelengths)
        assert copy.wavelength_units == "nm"


def test_bart_kspace(data_dir):
    source = read_raster(data_dir / "instruments/full.cfl")
    assert source.array.shape == (230, 180, 8)
    pj.write("copy.cfl", source.array, like=source)
    assert Path("copy.cfl").read_bytes() == source.files[0].read_bytes()


def test_netcdf_is_exchanged_with_gdal():
    source = Raster(CUBE, nodata=-7, georeference=GRID, band_facts={"scales": (0.5,) * 5})
    pj.write("a.nc", CUBE + 8, like=source)
    with rasterio.open("a.nc", driver="netCDF") as dataset:
        np.testing.assert_array_equal(dataset.read().transpose(1, 2, 0), CUBE + 8)
        assert (dataset.transform, dataset.nodata, dataset.scales[0]) == (
            GRID["transform"],
            -7,
            0.5,
        )
    pj.write("b.tif", CUBE[..., 0], like=Raster(CUBE[..., 0], georeference=GRID))
    rasterio.shutil.copy("b.tif", "b.nc", driver="netCDF", format="NC4")
    copy = read_raster("b.nc")  # GDAL stores the rows from south to north
    assert copy.georeference["crs"].to_epsg() == 32611
    assert copy.georeference["transform"] @ (0, 3) == (5e5, 4e6)
    np.testing.assert_array_equal(copy.array[::-1], CUBE[..., 0])


def test_named_dimensions_are_reordered_and_read_by_windows(monkeypatch):
    with h5py.File("a.h5", "w") as file:
        file["cube"] = CUBE.transpose(2, 0, 1).astype(">i2")
        for dimension, label in zip(file["cube"].dims, ["wavelength", "y", "x"], strict=True):
            dimension.label = label
    monkeypatch.setattr(windowed, "MAX_IN_MEMORY_VALUES", 10)
    array = open_raster("a.h5").array
    assert isinstance(array, Windowed)
    np.testing.assert_array_equal(array[1:3, 2:], CUBE[1:3, 2:], strict=True)


def test_links_are_followed_only_within_the_file():
    pj.write("other.h5", CUBE)
    with h5py.File("a.h5", "w") as file:
        file["entry/detector"] = CUBE
        file["entry/data"] = h5py.SoftLink("/entry/detector")
        file["external"] = h5py.ExternalLink("other.h5", "data")
    for name in ("a.h5", "a.h5:entry/data"):
        np.testing.assert_array_equal(pj.read(name), CUBE)
    with pytest.raises(pj.InputError, match="no array 'external'; it has entry/detector"):
        pj.read("a.h5:external")


def test_ambiguous_and_oversized_datasets_are_refused():
    with h5py.File("a.h5", "w") as file:
        file["first"] = CUBE
        file.create_dataset("huge", (10**4,) * 3, "f4", chunks=(100, 8, 8))
    with pytest.raises(pj.InputError, match=r"name one, as in a\.h5:huge"):
        pj.read("a.h5")
    with pytest.raises(pj.InputError, match="limit"):
        pj.read("a.h5:huge")
