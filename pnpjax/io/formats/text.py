"""A matrix as delimited text, as a spreadsheet, MATLAB, ImageJ or NumPy saves it.

A table of plain numbers is read as it stands. Only rows of text above it, and labels that an empty
corner cell declares, are skipped; an ambiguous table is an error.
"""

import csv
import re
from pathlib import Path

import numpy as np

from pnpjax.errors import InputError
from pnpjax.io.formats.variables import Selector
from pnpjax.io.raster import Raster

Rows = dict[int, list[str]]  # the cells of each line, by line number

MAX_TEXT_BYTES = 2**28
_SEPARATORS = (",", ";", "\t", "|", None)  # in order of precedence; None is any whitespace
_SAMPLE_LINE_COUNT = 50
_COMMENT = re.compile(r"^\s*%.*|#(?![A-Z/0]+[!?]|N/A).*")  # but not an error such as #DIV/0!
# A missing value, a spreadsheet's error, or a cell without letters cannot be a column name.
_INVALID_VALUE = re.compile(r"(?i)<?n[./]?a\.?>?|null|none|missing|#.*|err:\d+|[\W\d_]+")
_INTEGER = re.compile(r"[-+]?\d+")


def read(path: Path, selector: Selector) -> Raster:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"the limit for text is {MAX_TEXT_BYTES >> 20} MiB; use .npy or .tif")
    content = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in content:
        raise InputError("it is not UTF-8 text")
    lines = {
        number: text
        for number, line in enumerate(content.replace("\N{MINUS SIGN}", "-").splitlines(), 1)
        if (text := _COMMENT.sub("", line).rstrip().rstrip(";"))
    }
    sample = list(lines.values())[-_SAMPLE_LINE_COUNT:]
    separator = max(_SEPARATORS, key=lambda candidate: _score_separator(sample, candidate))
    rows = {n: cells for n, line in lines.items() if any(cells := _split_line(line, separator))}
    header, rows = _split_header(rows, separator)
    _reject_decimal_comma_column(header, [lines[number].strip() for number in rows])
    return Raster(_parse_matrix(_remove_labels(header, rows)), names_axes=False)


def write(raster: Raster, path: Path) -> None:
    separator = {".csv": ",", ".tsv": "\t"}.get(path.suffix.lower(), " ")
    if separator == "," and raster.array.shape[1] == 2 and raster.array.dtype.kind in "iu":
        separator = ", "  # "0,5" could be one number with a decimal comma
    with path.open("w") as file:
        file.writelines(separator.join(map(repr, row.tolist())) + "\n" for row in raster.array)


def _score_separator(lines: list[str], separator: str | None) -> tuple[int, int]:
    """The number of lines that parse completely; if there is none, the number of cells that do."""
    rows = [[_parse_number(c) for c in _split_line(line, separator) if c] for line in lines]
    complete_count = sum(None not in row for row in rows)
    number_count = sum(value is not None for row in rows for value in row)
    return complete_count, 0 if complete_count else number_count


def _split_line(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return [cell.strip('"') for cell in line.split()]
    (cells,) = csv.reader([line], delimiter=separator, skipinitialspace=True)
    while cells and not cells[-1].strip():
        cells.pop()
    return [cell.strip() for cell in cells]


def _split_header(rows: Rows, separator: str | None) -> tuple[list[str], Rows]:
    """The last row of titles or column names, and the rows below it."""
    header: list[str] = []
    width = len(next(reversed(rows.values()), ()))
    for number, cells in rows.items():
        is_value = [
            bool(_parse_number(c) is not None or _INVALID_VALUE.fullmatch(c)) for c in cells
        ]
        # A title may contain a number, but a delimited line of the table's width is a data row.
        max_value_count = 0 if separator and len(cells) == width else sum(map(bool, cells)) / 2
        is_rule = re.fullmatch(r"[-=_*+ ]{3,}", "".join(cells)) and len(cells[0]) > 2
        if not is_rule and (sum(is_value) > max_value_count or _parse_number(cells[0]) is not None):
            return header, {n: row for n, row in rows.items() if n >= number}
        header = cells
    raise InputError("it holds no rows of plain numbers")


def _reject_decimal_comma_column(header: list[str], lines: list[str]) -> None:
    """Raise if two columns of integers have a sign of being one column with decimal commas."""
    if not all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in lines):
        return
    pairs = [line for line in lines if "," in line]
    is_fractional = len(pairs) > 1 and all(re.match("-?0,", line) for line in pairs)
    has_leading_zero = any(re.search(r",0\d", line) for line in pairs)
    if pairs and len(header) != 2 and (header or is_fractional or has_leading_zero):
        raise InputError(
            f"{pairs[0]!r} may be two columns or one number with a decimal comma; "
            "use decimal points, or put a space after each separating comma"
        )


def _remove_labels(header: list[str], rows: Rows) -> Rows:
    """The rows without empty leading columns, and without the labels of an empty corner cell."""
    while not any(cells[0] for cells in rows.values()):
        rows, header = {n: cells[1:] for n, cells in rows.items()}, header[1:]
    (first, cells), *below = rows.items()
    if below and not cells[0] and _is_index(cells[1:]):
        header, rows = cells, dict(below)
    if len(header) == len(cells) > 1 and not header[0]:
        return {number: row[1:] for number, row in rows.items()}
    if len(header) == len(cells) > 1 and len(rows) > 2 and _is_index([r[0] for r in rows.values()]):
        raise InputError(f"column {header[0][:30]!r} may be row numbers; delete it, or its name")
    has_decimals = any(not _INTEGER.fullmatch(cell) for _, row in below for cell in row)
    if len(header) < len(cells) > 2 and _is_index(cells) and has_decimals:
        raise InputError(f"line {first} may be column numbers; delete it, or add decimals")
    return rows


def _is_index(cells: list[str]) -> bool:
    """Whether the cells are 0, 1, 2, … or 1, 2, 3, …."""
    return any(cells == [str(start + i) for i in range(len(cells))] for start in (0, 1))


def _parse_number(cell: str) -> float | None:
    try:
        return None if "_" in cell else float(cell.replace(",", "."))
    except ValueError:
        return None


def _parse_matrix(rows: Rows) -> np.ndarray:
    first, width = next((number, len(cells)) for number, cells in rows.items())
    matrix = np.empty((len(rows), width))
    for row, (number, cells) in zip(matrix, rows.items(), strict=True):
        values = [_parse_number(cell) for cell in cells]
        if None in values:
            raise InputError(f"line {number}: {cells[values.index(None)][:30]!r} is not a number")
        if len(cells) != width:
            raise InputError(f"line {number} has {len(cells)} values, and line {first} has {width}")
        row[:] = values
    commas = [(number, cell) for number, cells in rows.items() for cell in cells if "," in cell]
    if commas and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for _, cell in commas):
        number, cell = commas[0]
        raise InputError(f"line {number}: the comma in {cell} may mark decimals or thousands")
    is_inexact = 2**53 <= abs(matrix).max() <= 2**64
    if is_inexact and all(_INTEGER.fullmatch(cell) for cells in rows.values() for cell in cells):
        integers = [[int(cell) for cell in cells] for cells in rows.values()]
        return np.array(integers, np.int64 if matrix.min() < 0 else np.uint64)
    return matrix
