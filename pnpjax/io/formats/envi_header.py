"""The text of an ENVI header.

GDAL ignores a key that is indented or oddly spaced, and then guesses the interleave or the
byte order. So the fields are parsed here.
"""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pnpjax.errors import InputError, require_choice
from pnpjax.io.escaping import escape_text

MAX_HEADER_BYTES = 2**24
_MAX_LINE_LENGTH = 2000

LAYOUT_KEYS = {
    *("samples", "lines", "bands", "header offset"),
    *("data type", "interleave", "byte order"),
}
UNSUPPORTED_KEYS = ("major frame offsets", "minor frame offsets", "file compression")
RESERVED_CHARACTERS = "{},;="
AXIS_ORDERS = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}
_DATA_TYPES = {
    **{"1": "u1", "2": "i2", "3": "i4", "4": "f4", "5": "f8", "6": "c8", "9": "c16"},
    **{"12": "u2", "13": "u4", "14": "i8", "15": "u8"},
}


@dataclasses.dataclass(frozen=True)
class Header:
    """The fields that have a value, by their keys in lower case. A list keeps its braces."""

    fields: dict[str, str]

    @staticmethod
    def parse(path: Path) -> Header:
        """The header in a file."""
        if path.stat().st_size > MAX_HEADER_BYTES:
            raise InputError(f"the limit for a header is {MAX_HEADER_BYTES >> 20} MiB")
        text = path.read_text(encoding="utf-8-sig", errors="replace").lstrip()
        if not has_signature(path):
            raise InputError(f"{path.name} must be plain text that starts with ENVI")
        fields = {}
        for key, value in _parse_entries(text):
            if value.strip("{ }"):
                if key in LAYOUT_KEYS and fields.get(key, value).lower() != value.lower():
                    raise InputError(f"the header gives {key!r} as {fields[key]} and as {value}")
                fields[key] = value
        for key in UNSUPPORTED_KEYS:
            if re.search("[1-9]", fields.get(key, "")):
                raise InputError(f"the header's {key!r} must be zero")
        return Header(fields)

    def get_integer(self, key: str, default: int | None = None) -> int:
        """The value of a field that counts something."""
        value = self.fields.get(key, str(default))
        if not value.isdecimal():
            raise InputError(f"the header needs an integer for {key!r}")
        return int(value)

    def get_band_values(self, key: str, kind: Callable[[str], Any]) -> tuple[Any, ...]:
        """The items of a list with one for each band, or none if it is absent."""
        if key not in self.fields:
            return ()
        items = self.fields[key].partition("}")[0].strip("{, ").split(",")
        if len(items) == self.shape[2]:
            return tuple(kind(item.strip()) for item in items)
        if kind is str:  # names may hold commas, and nothing is computed from them
            return ()
        raise InputError(f"the header's {key!r} has {len(items)} values for {self.shape[2]} bands")

    @property
    def shape(self) -> tuple[int, ...]:
        """Rows, columns and bands."""
        return tuple(self.get_integer(key) for key in ("lines", "samples", "bands"))

    @property
    def dtype(self) -> np.dtype:
        """The stored type. With no byte order given, it is little-endian."""
        code, order = self.get_integer("data type"), self.get_integer("byte order", default=0)
        require_choice("data type", str(code), _DATA_TYPES)
        require_choice("byte order", str(order), "01")
        return np.dtype("<>"[order] + _DATA_TYPES[str(code)])

    @property
    def axis_order(self) -> tuple[int, int, int]:
        """The axes of `shape` as they are stored, slowest first."""
        interleave = self.fields.get("interleave", "bip" if self.shape[2] == 1 else "").lower()
        require_choice("interleave", interleave, AXIS_ORDERS)
        return AXIS_ORDERS[interleave]

    @property
    def nodata(self) -> float | None:
        """The value to ignore."""
        value = self.fields.get("data ignore value")
        if value is None:
            return None
        try:
            text = value.strip("{ }")
            return int(text) if text.lstrip("-").isdecimal() else float(text)
        except ValueError:
            raise InputError("the header needs a number for 'data ignore value'") from None


def has_signature(path: Path) -> bool:
    """Whether the file starts with the word ENVI."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(1024).lstrip()[:4].upper() == "ENVI"


def get_type_code(dtype: np.dtype) -> str:
    """The value of `data type` for `dtype`."""
    return next(code for code, name in _DATA_TYPES.items() if dtype == name)


def normalize_key(key: str) -> str:
    """`key` in lower case, with single spaces for separators and reserved characters."""
    return " ".join(re.sub("[_{};=]", " ", key.lower()).split())


def format_list(items: Iterable[Any]) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


def escape_value(value: str) -> str:
    """`value`, with its reserved characters encoded only if it would not parse back unchanged."""
    escaped = escape_text(value)
    with contextlib.suppress(InputError):
        if escaped.strip("{ }") and list(_parse_entries(f"key = {escaped}")) == [("key", escaped)]:
            return escaped
    return escape_text(value, RESERVED_CHARACTERS)


def write_header(path: Path, fields: Mapping[str, Any]) -> None:
    """Write `fields`, with one line for each item of a long list, since GDAL limits line length."""
    lines = ["ENVI"]
    for key, value in fields.items():
        is_long_list = str(value).startswith("{") and len(value) > _MAX_LINE_LENGTH
        lines.append(f"{key} = {re.sub(', (?![;{])', ',\n', value) if is_long_list else value}")
    path.write_text("\n".join([*lines, ""]), encoding="utf-8")


def _parse_entries(text: str) -> Iterator[tuple[str, str]]:
    """Each key and its value, which runs on until all its braces are closed."""
    text = re.sub(r"=\s+\{", "= {", text)  # a list may start on the next line
    lines = (line for line in text.splitlines() if not line.lstrip().startswith(";"))
    for line in lines:
        key, _, value = (" ".join(part.split()) for part in line.partition("="))
        parts = [value if value.startswith("{") else value.partition(";")[0]]
        depth = _count_open_braces(key + parts[0])
        while depth > 0:
            if (more := next(lines, None)) is None:
                raise InputError(f"the header's {key!r} has an opening brace that is never closed")
            parts.append(more.strip())
            depth += _count_open_braces(more)
        if depth < 0:  # so the lines above it may be text, and not the fields that they seem
            raise InputError(f"the header has an unmatched closing brace, at {key[:40]!r}")
        yield normalize_key(key), " ".join(parts).strip()


def _count_open_braces(text: str) -> int:
    return text.count("{") - text.count("}")
