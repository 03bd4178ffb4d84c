"""FITS files, through astropy. Rows keep the file's order, so the header's WCS stays valid."""

import gzip
import io
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from pnpjax.errors import InputError
from pnpjax.io.formats.variables import Selector, select_variable
from pnpjax.io.guards import require_bytes, require_size
from pnpjax.io.raster import Raster

EXTENSIONS = (
    *(base + packing for packing in ("", ".gz", ".fz") for base in (".fits", ".fit", ".fts")),
    ".fz",
)
# These describe the stored bytes or the file's layout, and would be false of a new file.
_STALE_CARDS = (
    *("BSCALE", "BZERO", "BLANK", "CHECKSUM", "DATASUM", "DATAMIN", "DATAMAX"),
    *("NEXTEND", "INHERIT"),
)
# The groups are axis numbers.
_WCS_CARD = re.compile(
    r"(?:C(?:TYPE|UNIT|RVAL|DELT|RPIX|ROTA|NAME|RDER|SYER)(\d)|(?:PC|CD)0*(\d)_?0*(\d)"
    r"|P[VS](\d)_\d+|WCSAXES)[A-Z]?"
)
_DISTORTION_EXTENSIONS = ("WCSDVARR", "D2IMARR")


def read(path: Path, selector: Selector) -> Raster:
    fits = _import_fits()
    with warnings.catch_warnings(action="ignore"), fits.open(path, memmap=False) as hdus:
        name, hdu = _select_hdu(hdus, selector, path.name)
        header = hdu.header.copy()
        require_size(hdu.shape, abs(header["BITPIX"]) // 8)
        if not (isinstance(hdu, fits.CompImageHDU) or hdu.fileinfo()["file"].compression):
            require_bytes(path, hdu.fileinfo()["datLoc"] + hdu.size)
        array = np.asarray(hdu.data)
        if hdu is not hdus[0]:
            primary = hdus[0].header
            header.extend(_copy_shared_cards(primary) if hdus[0].size else primary, unique=True)
        tables = [str(header[key]).upper() for key in header if re.fullmatch(r"PS\d_0[A-Z]?", key)]
        required = [h for h in hdus[1:] if h.name in (*_DISTORTION_EXTENSIONS, *tables)]
        require_size([sum(extension.size for extension in required)], 1)
        extensions = tuple(extension.copy() for extension in required if extension is not hdu)
    array = array.squeeze(tuple(axis for axis, n in enumerate(array.shape[:-2]) if n == 1))
    has_blanks = array.dtype.kind == "f" and np.isnan(array).any()  # the standard's no-data
    return Raster(
        np.moveaxis(array, 0, -1) if array.ndim == 3 else array,
        variable=name if name != "PRIMARY" else None,
        nodata=np.nan if has_blanks else None,
        fits_header=header,
        fits_extensions=extensions,
    )


def _select_hdu(hdus: Any, selector: Selector, file_name: str) -> tuple[str, Any]:
    names = [hdu.name for hdu in hdus]
    images = {
        name if name and names.count(name) == 1 else str(index): hdu
        for index, (name, hdu) in enumerate(zip(names, hdus, strict=True))
        if hdu.is_image and len(hdu.shape) >= 2
    }
    by_index = {str(hdus.index(hdu)): name for name, hdu in images.items()}
    if selector.name is not None:
        selector = Selector(by_index.get(selector.name, selector.name.upper()))
    elif "0" in by_index or "SCI" in images:
        selector = Selector(by_index.get("0", "SCI"))
    else:
        images = {k: hdu for k, hdu in images.items() if hdu.name not in _DISTORTION_EXTENSIONS}
    name = select_variable({name: hdu.shape for name, hdu in images.items()}, selector, file_name)
    return name, images[name]


def _copy_shared_cards(header: Any) -> Any:
    """The cards of `header` that describe the observation, and not one particular array."""
    cards = [
        card
        for card in header.copy(strip=True).cards
        if card.keyword not in ("BUNIT", "EXTNAME", "EXTVER")
        if not (
            _WCS_CARD.fullmatch(card.keyword) or re.match(r"[AB]P?_|D2IM|CPDIS|DP\d", card.keyword)
        )
    ]
    return type(header)(cards)


def write(raster: Raster, path: Path) -> None:
    fits = _import_fits()
    header = fits.Header() if raster.fits_header is None else raster.fits_header.copy()
    for card in _STALE_CARDS:
        header.remove(card, ignore_missing=True)
    array = raster.with_alpha()
    array = np.ascontiguousarray(np.moveaxis(array, -1, 0) if array.ndim == 3 else array)
    outer_shape = [header[f"NAXIS{axis}"] for axis in range(header.get("NAXIS", 0), 2, -1)]
    if [n for n in outer_shape if n > 1] == list(array.shape[:-2]):
        array = array.reshape(*outer_shape, *array.shape[-2:])
    elif outer_shape:
        _remove_outer_wcs_axes(header)
    if path.suffix.lower() == ".fz":  # quantize_level=0 makes it lossless for floats
        image = fits.CompImageHDU(array, header, compression_type="GZIP_2", quantize_level=0)
        hdus = [fits.PrimaryHDU(header=_copy_shared_cards(header)), image]
    else:
        hdus = [fits.PrimaryHDU(array, header)]
    buffer = io.BytesIO()  # astropy writes to a file by `tofile`, which can miss a full disk
    fits.HDUList([*hdus, *raster.fits_extensions]).writeto(buffer, output_verify="silentfix+ignore")
    content = buffer.getbuffer()
    path.write_bytes(gzip.compress(content, 6) if path.suffix.lower() == ".gz" else content)


def _remove_outer_wcs_axes(header: Any) -> None:
    """Delete the WCS cards beyond the two image axes, which no longer describe the array."""
    for key in set(header):
        match = _WCS_CARD.fullmatch(key)
        if match and max(map(int, filter(None, match.groups())), default=3) > 2:
            del header[key]


def _import_fits() -> Any:
    try:
        from astropy.io import fits
    except ImportError:
        raise InputError("FITS files need astropy: pip install astropy") from None
    return fits
