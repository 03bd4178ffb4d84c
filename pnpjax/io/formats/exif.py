"""EXIF blocks, in the form that is carried from one picture or TIFF to another."""

import contextlib
import struct
import warnings
from pathlib import Path
from typing import Any

ORIENTATION_TAG = 0x0112
# Make, model, XMP, date, artist and copyright. The other tags describe the stored pixels.
_IMAGE_TAGS = (271, 272, 700, 306, 315, 33432)
_DESCRIPTION_TAG = 270
_SUB_IFD_TAGS = (34665, 34853)  # EXIF and GPS
# The maker note and the interoperability pointer hold offsets into the original file.
_STALE_TAGS = (37500, 40965)
_PREFIX_BYTES = 14  # b"Exif\0\0" and a TIFF header
_ENTRY_BYTES = 12


def serialize_exif(source: Any, *, has_description: bool = True) -> bytes | None:
    """The tags of a `PIL.Image.Exif` that remain true of a processed image."""
    from PIL import Image

    exif = Image.Exif()
    tags = (*_IMAGE_TAGS, _DESCRIPTION_TAG) if has_description else _IMAGE_TAGS
    # Corrupt EXIF data must not make the pixels unreadable.
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        exif.update({tag: source[tag] for tag in tags if tag in source})
        for tag in _SUB_IFD_TAGS:
            if entries := {k: v for k, v in source.get_ifd(tag).items() if k not in _STALE_TAGS}:
                exif[tag] = entries
        return exif.tobytes() if exif else None
    return None


def has_tiff_exif(tags: Any) -> bool:
    """Whether a TIFF page with these tags has any that `read_tiff_exif` returns."""
    return any(tag in tags for tag in (*_IMAGE_TAGS, *_SUB_IFD_TAGS))


def read_tiff_exif(path: Path) -> bytes | None:
    """`serialize_exif` of the first page of a classic TIFF."""
    from PIL import Image

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        exif = Image.Exif()
        exif.load_from_fp(file)
        return serialize_exif(exif, has_description=False)


def append_tiff_exif(path: Path, block: bytes) -> None:
    """Add EXIF tags to a little-endian classic TIFF; tifffile and GDAL cannot write sub-IFDs.

    The tags are appended, followed by a new first IFD with the old entries and theirs.
    """
    from PIL import Image

    exif = Image.Exif()
    exif.load(block)
    exif.update({tag: exif.get_ifd(tag) for tag in _SUB_IFD_TAGS if tag in exif})
    exif.endian = "<"
    with path.open("r+b") as file:
        magic, first_offset = struct.unpack("<4sI", file.read(8))
        if magic != b"II*\0":
            return

        def read_entries(offset: int) -> dict[int, bytes]:
            file.seek(offset)
            entries = [file.read(_ENTRY_BYTES) for _ in range(*struct.unpack("<H", file.read(2)))]
            return {int.from_bytes(entry[:2], "little"): entry for entry in entries}

        old_entries, next_pointer = read_entries(first_offset), file.read(4)
        exif_offset = (file.seek(0, 2) + 1) // 2 * 2
        file.seek(exif_offset)
        file.write(exif.tobytes(exif_offset)[_PREFIX_BYTES:])
        entries = sorted((read_entries(exif_offset) | old_entries).items())
        first_offset = (file.seek(0, 2) + 1) // 2 * 2
        file.seek(first_offset)
        file.write(struct.pack("<H", len(entries)))
        file.write(b"".join(entry for _, entry in entries) + next_pointer)
        file.seek(4)
        file.write(struct.pack("<I", first_offset))
