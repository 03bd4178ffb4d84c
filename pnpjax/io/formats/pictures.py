"""PNG, JPEG and BMP, through Pillow. imagecodecs supplies the 16-bit color PNG that it lacks."""

import dataclasses
import io
import struct
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pnpjax.errors import InputError
from pnpjax.io.formats.exif import ORIENTATION_TAG, serialize_exif
from pnpjax.io.formats.variables import Selector
from pnpjax.io.raster import Raster
from pnpjax.io.spacing import compute_resolution, parse_resolution

MAX_PIXELS = 178_956_970  # Pillow's limit
_PNG_DEPTH_OFFSET, _PNG_HEADER_BYTES = 24, 33
_PNG_CHUNK_TYPES = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"tEXt", b"zTXt", b"iTXt")
# These text chunks may repeat the orientation, which is applied on reading.
_ORIENTATION_KEYWORDS = (b"XML:com.adobe.xmp", b"Raw profile type", b"exif\0")
_MAX_JPEG_DPI = 2**16 - 1


def read(path: Path, selector: Selector) -> Raster:
    from PIL import Image, UnidentifiedImageError

    # Pillow reduces a 16-bit color TIFF to 8 bits, so it gets only those that `tiff.read` sends.
    formats = ["TIFF"] if path.suffix.lower().startswith(".tif") else ["PNG", "JPEG", "BMP"]
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(path, formats=formats)
    except UnidentifiedImageError:
        raise InputError("it is not a PNG, JPEG or BMP picture") from None
    except Image.DecompressionBombError:
        raise InputError(f"it claims more than {MAX_PIXELS:,} pixels, the limit") from None
    with image:
        png = path.read_bytes() if image.format == "PNG" else b""
        if png and getattr(image, "is_animated", False):
            warnings.warn(f"{path} is an animation; its first frame is read", stacklevel=2)
        exif = image.getexif()
        orientation = exif.get(ORIENTATION_TAG, 1)
        block = serialize_exif(exif, has_description=image.format != "TIFF")
        array = _decode_pixels(image, png, orientation)
        is_converted = image.mode in ("CMYK", "YCbCr", "LAB")
        # For a JPEG without a physical density, Pillow substitutes 72 dpi.
        has_dpi = image.format != "JPEG" or image.info.get("jfif_unit") or 282 in exif
        spacing = parse_resolution(image.info.get("dpi", ()) if has_dpi else (), orientation)
        array, alpha = split_alpha(array, array.ndim == 3 and array.shape[2] in (2, 4))
        return Raster(
            array,
            alpha=alpha,
            colour_profile=None if is_converted else image.info.get("icc_profile"),
            spacing=spacing,
            spacing_unit="inch" if spacing else None,
            exif=block,
            png_chunks=tuple(_read_png_chunks(png)),
        )


def _decode_pixels(image: Any, png: bytes, orientation: int) -> np.ndarray:
    from PIL import ImageOps

    has_color_key = image.mode != "P" and "transparency" in image.info
    if png and (png[_PNG_DEPTH_OFFSET] == 16 or has_color_key):
        import imagecodecs

        return apply_orientation(imagecodecs.png_decode(png), orientation)
    picture: Any = ImageOps.exif_transpose(image)
    if image.mode in ("P", "PA"):
        mode = "RGBA" if image.has_transparency_data else "RGB"
        return collapse_gray_channels(np.array(picture.convert(mode)))
    if image.mode in ("CMYK", "YCbCr", "LAB"):
        return np.array(picture.convert("RGB"))
    return np.asarray(picture) != 0 if image.mode == "1" else np.array(picture)


def _read_png_chunks(png: bytes) -> Iterator[tuple[bytes, bytes]]:
    offset = _PNG_HEADER_BYTES
    while offset + 12 <= len(png):
        size, kind = struct.unpack_from(">I4s", png, offset)
        if kind in _PNG_CHUNK_TYPES and not png.startswith(_ORIENTATION_KEYWORDS, offset + 8):
            yield kind, png[offset + 8 : offset + 8 + size]
        offset += size + 12


def write(raster: Raster, path: Path) -> None:
    is_bmp = path.suffix.lower() == ".bmp"
    options = {"icc_profile": raster.colour_profile, "exif": raster.exif or b""}
    if (dpi := compute_resolution(raster, "inch")) and (is_bmp or max(dpi) <= _MAX_JPEG_DPI):
        options["dpi"] = dpi
    name = "BMP" if is_bmp else "JPEG"
    path.write_bytes(
        _encode_pixels(_get_pixels(raster), name, quality=95, subsampling=0, **options)
    )


def write_png(raster: Raster, path: Path) -> None:
    pixels = _get_pixels(_unpremultiply_alpha(raster) if raster.premultiplied else raster)
    if pixels.dtype == np.uint16 and pixels.ndim == 3:
        import imagecodecs

        png = bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels)))
    else:
        png = _encode_pixels(pixels, "PNG")
    chunks = list(raster.png_chunks)
    if raster.colour_profile:
        chunks.append((b"iCCP", b"ICC profile\0\0" + zlib.compress(raster.colour_profile)))
    if raster.exif:
        chunks.append((b"eXIf", raster.exif.removeprefix(b"Exif\0\0")))
    if (resolution := compute_resolution(raster, "m")) and max(resolution) < 2**31:
        chunks.append((b"pHYs", struct.pack(">IIB", *map(round, resolution), 1)))
    metadata = b"".join(
        len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)
        for kind, data in chunks
    )
    path.write_bytes(png[:_PNG_HEADER_BYTES] + metadata + png[_PNG_HEADER_BYTES:])


def _encode_pixels(pixels: np.ndarray, format_name: str, **options: Any) -> bytes:
    """Encode in memory, since Pillow does not detect a partial write to a file."""
    from PIL import Image

    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, format_name, **options)
    return buffer.getvalue()


def _unpremultiply_alpha(raster: Raster) -> Raster:
    array, opaque = raster.array, np.iinfo(raster.array.dtype).max
    gain = opaque / np.maximum(raster.alpha, 1)
    straight = np.rint(array * (gain[..., None] if array.ndim == 3 else gain))
    return dataclasses.replace(raster, array=np.minimum(straight, opaque).astype(array.dtype))


def _get_pixels(raster: Raster) -> np.ndarray:
    pixels = raster.with_alpha()
    if pixels.shape[2:] == (1,):
        return pixels[..., 0]
    return pixels * np.uint8(255) if pixels.dtype == bool and pixels.ndim == 3 else pixels


def apply_orientation(array: np.ndarray, orientation: int) -> np.ndarray:
    """`array` rotated and flipped by an EXIF or TIFF orientation, 1 to 8."""
    if orientation in (5, 6, 7, 8):
        array = array.swapaxes(0, 1)
    rows = -1 if orientation in (3, 4, 7, 8) else 1
    columns = -1 if orientation in (2, 3, 6, 7) else 1
    return array[::rows, ::columns]


def collapse_gray_channels(colors: np.ndarray) -> np.ndarray:
    """RGB or RGBA values with one gray channel, if R, G and B are equal everywhere."""
    if (colors[..., 1:3] != colors[..., :1]).any():
        return colors
    return colors[..., 0] if colors.shape[2] == 3 else colors[..., 2:]


def split_alpha(array: np.ndarray, has_alpha: bool) -> tuple[np.ndarray, np.ndarray | None]:
    """The color channels, without an axis if there is only one, and the last channel as alpha."""
    if not has_alpha:
        return array, None
    return array[..., 0] if array.shape[2] == 2 else array[..., :-1], array[..., -1]
