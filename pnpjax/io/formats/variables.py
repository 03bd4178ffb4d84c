"""Listing the arrays of a file that holds several, and choosing one."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from pnpjax.errors import InputError

MAX_ENTRIES = 100_000
MAX_DEPTH = 32
_MAX_LISTED = 12


class LazyArray(NamedTuple):
    """An array whose values have not been read yet."""

    shape: tuple[int, ...]
    load: Callable[[], np.ndarray]


Tree = Iterable[tuple[str, "LazyArray | Tree"]]


class Selector(NamedTuple):
    """The variable that the user named, or else the number of axes that the job expects."""

    name: str | None = None
    ndim: int | None = None


def flatten_tree(tree: Tree) -> dict[str, LazyArray]:
    """The arrays of nested variables, each under the joined names that lead to it."""
    arrays, entries = {}, itertools.count(1)

    def visit_tree(prefix: str, tree: Tree, depth: int) -> None:
        for name, value in tree:
            if next(entries) > MAX_ENTRIES or depth > MAX_DEPTH:
                raise InputError(
                    f"it has over {MAX_ENTRIES} cells and fields, or {MAX_DEPTH} levels"
                )
            if isinstance(value, LazyArray):
                arrays[prefix + name] = value
            else:
                visit_tree(prefix + name, value, depth + 1)

    visit_tree("", tree, 0)
    return arrays


def select_variable(shapes: Mapping[str, tuple[int, ...]], selector: Selector, file: str) -> str:
    """The name of the selected array, or an error that lists the candidates."""
    if not shapes:
        raise InputError("it holds no array of numbers")
    if selector.name is not None and selector.name in shapes:
        return selector.name
    if selector.name is None:
        # Images and cubes come before vectors, and vectors before scalars.
        extents = {name: min(2, sum(n > 1 for n in shape)) for name, shape in shapes.items()}
        max_extent = max(extents.values())
        names = [name for name in shapes if extents[name] == max_extent]
        names = [name for name in names if len(shapes[name]) == selector.ndim] or names
    else:
        names = [
            n
            for n in shapes
            if n.startswith((selector.name + ".", selector.name + "{", selector.name + "/"))
        ]
        if not names:
            raise InputError(f"it has no array {selector.name!r}; it has {_format_shapes(shapes)}")
    if len(names) > 1:
        listing = _format_shapes({name: shapes[name] for name in names})
        raise InputError(f"it holds {listing}; name one, as in {file}:{names[0]}")
    return names[0]


def _format_shapes(shapes: Mapping[str, tuple[int, ...]]) -> str:
    entries = [
        f"{name} ({'×'.join(map(str, shape)) or 'scalar'})" for name, shape in shapes.items()
    ]
    more = len(entries) - _MAX_LISTED
    return ", ".join(entries[:_MAX_LISTED]) + (f" and {more} more" if more > 0 else "")
