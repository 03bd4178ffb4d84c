"""Conversion between pixel spacing and the resolution that picture formats store."""

from collections.abc import Sequence
from typing import Any

from pnpjax.io.raster import Raster

_METERS = {"pm": 1e-12, "nm": 1e-9, "um": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0, "inch": 0.0254}
_SYNONYMS = dict.fromkeys(["µm", "μm", r"\u00B5m", "micron", "microns"], "um") | {"in": "inch"}


def normalize_unit(unit: Any) -> str | None:
    """The name that `Raster.spacing_unit` uses for a file's `unit`."""
    return None if unit is None else _SYNONYMS.get(str(unit), str(unit))


def convert_length(length: float, unit: str | None, target: str | None) -> float:
    """`length` in the `target` unit, or unchanged if either unit is unknown."""
    if unit != target and unit in _METERS and target in _METERS:
        return length * _METERS[unit] / _METERS[target]
    return length


def parse_resolution(resolution: Sequence[float], orientation: int = 1) -> dict[str, float]:
    """The spacing for (x, y) pixels per unit, after the EXIF `orientation` is applied."""
    if not all(value > 0 for value in resolution):
        return {}
    axes = "YX" if orientation in (5, 6, 7, 8) else "XY"
    return {axis: 1 / float(value) for axis, value in zip(axes, resolution, strict=False)}


def compute_resolution(raster: Raster, unit: str | None) -> tuple[float, float] | None:
    """(x, y) pixels per `unit`, or None if `raster` has no spacing that converts to it."""
    source = raster.spacing_unit
    if not raster.spacing.keys() >= {"X", "Y"} or not (source == unit or source in _METERS):
        return None
    x, y = (1 / convert_length(raster.spacing[axis], source, unit) for axis in "XY")
    return x, y
