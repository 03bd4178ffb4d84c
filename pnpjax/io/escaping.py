"""Percent-encoding of metadata text that a format cannot store verbatim."""

import dataclasses
import re
from collections.abc import Callable
from urllib.parse import quote, unquote

from pnpjax.io.raster import Raster

MARKER = "percent_encoded_text"
"""The key that a file has if its text was encoded. Other files' text is never decoded."""


def escape_text(text: str, reserved: str = "") -> str:
    """Encode `reserved` and non-printable characters, and leading, trailing or repeated spaces."""
    text = re.sub("%(?=[0-9A-Fa-f]{2})", "%25", text)
    text = "".join(quote(c, safe="") if c in reserved or not c.isprintable() else c for c in text)
    return re.sub("^ | $|(?<= ) ", "%20", text)


def escape_raster(raster: Raster, reserved: str = "") -> tuple[Raster, bool]:
    """`raster` with its text encoded, and whether any of it changed."""
    escaped = map_text(raster, lambda text: escape_text(text, reserved))
    names = ("band_facts", "wavelength_units", "envi_fields")
    return escaped, any(getattr(escaped, name) != getattr(raster, name) for name in names)


def unescape_raster(raster: Raster) -> Raster:
    """The inverse of `escape_raster`."""
    return map_text(raster, unquote)


def map_text(raster: Raster, function: Callable[[str], str]) -> Raster:
    """Apply `function` to the band names, the units and the values of `envi_fields`."""
    band_facts = {
        name: tuple(function(value) if isinstance(value, str) else value for value in values)
        for name, values in raster.band_facts.items()
    }
    return dataclasses.replace(
        raster,
        band_facts=band_facts,
        wavelength_units=raster.wavelength_units and function(raster.wavelength_units),
        envi_fields={key: function(value) for key, value in raster.envi_fields.items()},
    )
