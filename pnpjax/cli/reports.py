"""A job's report, printed or written as JSON."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pnpjax.cli.messages import console, escape_control_characters


def save_report(report: Any, path: Path | None) -> None:
    """Write `report` as JSON, if a path is given."""
    from pnpjax.io.atomic import write_atomically

    if path is not None:
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(json.dumps(_to_json_value(report), indent=2) + "\n")


def show_report(report: Mapping[str, Any], path: Path | None = None) -> None:
    """Print `report`, a line for each entry, and save it if a path is given."""
    save_report(report, path)
    width = max(map(len, report), default=0)
    for name, value in report.items():
        if name == "parts" and "axes" in report:  # of a stack, from `map_stack`
            value = f"{len(value)}; the first: {_format_value(value[0])}"
        console.print(
            escape_control_characters(f"{name.replace('_', ' '):{width}}  {_format_value(value)}")
        )


def _format_value(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{k.replace('_', ' ')} {_format_value(v)}" for k, v in value.items())
    if isinstance(value, list | tuple):
        shown = ", ".join(map(_format_value, value[:8]))
        return f"[{shown}{f', ... {len(value)} in all' if len(value) > 8 else ''}]"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.4g}" if isinstance(value, float) else "none" if value is None else str(value)


def _to_json_value(value: Any) -> Any:
    """JSON has neither paths nor NaN."""
    if isinstance(value, Mapping):
        return {key: _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value
