"""An array together with what its file says about it."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pnpjax.io import nodata
from pnpjax.io.guards import require_size
from pnpjax.tiling.windowed import mapped

# The ENVI fields that are independent of the bands.
_SCENE_FIELDS = (
    *("acquisition time", "sensor type", "sun azimuth", "sun elevation", "cloud cover"),
    *("x start", "y start", "pixel size", "security tag", "map info", "coordinate system string"),
    *("projection info", "geo points", "rpc info"),
)


@dataclasses.dataclass(frozen=True, eq=False)
class Raster:
    """An image or cube, and the metadata that `write(..., like=raster)` carries to a result.

    Attributes:
        array: The values, (H, W) or (H, W, bands), in the file's own type and units. From
            `open_raster` they may be `Windowed`, and so then is whatever the methods here return.
        alpha: The opacity channel, which is kept out of `array`.
        files: The files that were read. They are never written over.
        variable: The name of the array inside a MAT, NPZ, HDF5 or FITS file.
        names_axes: Whether the format says which axis holds the bands.
        nodata: The value that stands for a missing measurement.
        masked: The pixels that a TIFF's mask band marks as missing.
        wavelengths: The center of each band, in `wavelength_units`.
        georeference: `crs`, and `transform` or `gcps` or `rpcs`, as rasterio takes them.
        band_facts: Per-band `descriptions`, `scales`, `offsets` and `units`, likewise.
        envi_fields: The other fields of an ENVI header, such as `fwhm`, `bbl` and `sun elevation`.
        fits_header: An `astropy.io.fits.Header`.
        colour_profile: An ICC profile.
        axes: A letter for each axis of `array`, such as `"YXZC"`, if the file declares them: Z is
            depth, C channel, T time, S the samples of a pixel (RGB) and R an OME file's series.
        spacing: The distance between samples along `"X"`, `"Y"` and `"Z"`, where known.
        spacing_unit: Its unit, such as `"um"` or `"inch"`.
        imagej_fields: The other metadata of an ImageJ TIFF, as tifffile takes it.
        ome_fields: Likewise for an OME-TIFF.
        attributes: The attributes of an HDF5 dataset, such as `units`.
        fits_extensions: The HDUs that the WCS in `fits_header` refers to.
        premultiplied: Whether `array` has been multiplied by `alpha`.
        exif: The EXIF block, without its orientation.
        png_chunks: The type and data of a PNG's color and text chunks.
    """

    array: Any
    alpha: Any = None
    files: tuple[Path, ...] = ()
    variable: str | None = None
    names_axes: bool = True
    nodata: float | None = None
    masked: Any = None
    wavelengths: np.ndarray | None = None
    wavelength_units: str | None = None
    georeference: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    band_facts: Mapping[str, tuple[Any, ...]] = dataclasses.field(default_factory=dict)
    envi_fields: Mapping[str, str] = dataclasses.field(default_factory=dict)
    fits_header: Any = None
    colour_profile: bytes | None = None
    axes: str | None = None
    spacing: Mapping[str, float] = dataclasses.field(default_factory=dict)
    spacing_unit: str | None = None
    imagej_fields: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    ome_fields: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    attributes: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    fits_extensions: tuple[Any, ...] = ()
    premultiplied: bool = False
    exif: bytes | None = None
    png_chunks: tuple[tuple[bytes, bytes], ...] = ()

    @property
    def spatial_dims(self) -> int:
        """3 if the file declares a depth axis, and otherwise 2."""
        return 3 if "Z" in (self.axes or "") else 2

    def in_memory(self) -> Raster:
        """The same raster, with NumPy arrays."""
        require_size(self.array.shape, self.array.dtype.itemsize)
        arrays = {name: getattr(self, name) for name in ("array", "alpha", "masked")}
        loaded = {name: np.asarray(array) for name, array in arrays.items() if array is not None}
        return dataclasses.replace(self, **loaded)

    def with_alpha(self) -> Any:
        """The values, with the opacity as a last channel if there is one."""
        if self.alpha is None:
            return self.array
        return mapped(lambda *parts: np.dstack(parts), self.array, self.alpha)

    def with_nodata(self, value: float | None) -> Raster:
        """The same raster, in which `value` too stands for a missing measurement."""
        if value is None:
            return self
        if self.nodata is None or not nodata.is_representable(self.nodata, self.array.dtype):
            return dataclasses.replace(self, nodata=value)
        declared = self.array.dtype.type(self.nodata)
        array = mapped(
            lambda old: np.where(nodata.find_matches(old, value), declared, old), self.array
        )
        return dataclasses.replace(self, array=array)

    @property
    def marks_gaps(self) -> bool:
        """Whether the file has a way to say that a value is missing."""
        return self.nodata is not None or self.masked is not None

    def missing(self) -> Any:
        """Where the values are the file's no-data value, or are masked."""
        return mapped(self._find_missing, *self._get_array_and_mask())

    def with_nan(self) -> Any:
        """A copy of the values as floats, with NaN where they are `missing`."""

        def convert_to_float(stored: np.ndarray, *masked: np.ndarray) -> np.ndarray:
            values = stored.astype(np.promote_types(stored.dtype, np.float32))
            if self.marks_gaps:
                values[self._find_missing(stored, *masked)] = np.nan
            return values

        return mapped(convert_to_float, *self._get_array_and_mask())

    def measurements(self) -> Any:
        """The values, with NaN also at transparent pixels and in an ENVI header's bad bands."""
        bad = self._find_bad_bands()
        if not bad and self.alpha is None:
            return self.with_nan() if self.marks_gaps else self.array

        def mask_excluded(values: np.ndarray, *alpha: np.ndarray) -> np.ndarray:
            np.atleast_3d(values)[..., bad] = np.nan
            if alpha:
                values[alpha[0] == 0] = np.nan
            return values

        return mapped(mask_excluded, self.with_nan(), *([] if self.alpha is None else [self.alpha]))

    def completing(self, result: Any) -> Any:
        """A result of the `measurements`, with the file's own values in what those left out."""
        if not self._find_bad_bands() and self.alpha is None:
            return result
        return mapped(lambda new, old: np.where(np.isnan(new), old, new), result, self.with_nan())

    def _get_array_and_mask(self) -> list[Any]:
        return [self.array] if self.masked is None else [self.array, self.masked]

    def _find_missing(self, stored: np.ndarray, *masked: np.ndarray) -> np.ndarray:
        if self.nodata is None:
            missing = np.zeros(stored.shape, bool)
        else:
            missing = nodata.find_matches(stored, self.nodata)
        if masked:
            missing[masked[0]] = True
        return missing

    def _find_bad_bands(self) -> list[int]:
        flags = re.findall(r"\d[\d.]*(?:[eE][+-]?\d+)?", self.envi_fields.get("bbl", ""))
        if (len(flags),) != self.array.shape[2:]:
            return []
        return [band for band, flag in enumerate(flags) if float(flag) == 0]

    def holding(self, array: Any) -> Raster:
        """`array`, with as much of this raster's metadata as is still true of it."""
        if array.shape == self.array.shape:
            return dataclasses.replace(self, array=array)
        if array.shape[:2] != self.array.shape[:2]:
            is_resampled = self.array.ndim > 2 and array.shape[2:] == self.array.shape[2:]
            return Raster(array, axes=self.axes if is_resampled else None)
        header = self.fits_header
        if header is not None:
            header = header.copy()
            header.remove("BUNIT", ignore_missing=True)
        return Raster(
            array,
            georeference=self.georeference,
            envi_fields={k: v for k, v in self.envi_fields.items() if k in _SCENE_FIELDS},
            fits_header=header,
            fits_extensions=self.fits_extensions,
            spacing={axis: step for axis, step in self.spacing.items() if axis in "XY"},
            spacing_unit=self.spacing_unit,
        )
