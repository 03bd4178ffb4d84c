"""The registry of the kinds of `reconstruct`. The command reads it, so it imports no arrays."""

import functools
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pnpjax.errors import require_choice

REQUIRED: Any = ...


class Option(NamedTuple):
    """A command-line option that is passed to the kind's `prepare` under the same name.

    Attributes:
        name: The keyword argument. The flag is `--name`, with hyphens for underscores.
        type: `str`, `int`, `float`, `bool` or a tuple type. `"array"` and `"cube"` are paths
            of files that are read as 2-D and 3-D arrays.
        help: The help text.
        default: The default value, or `...` if the option is required.
        flag: A different flag, such as `"--real/--complex"`.
    """

    name: str
    type: Any
    help: str
    default: Any = None
    flag: str | None = None


class Kind(NamedTuple):
    """A kind of measurement: its Python job, its command and the command's help.

    A function may be given as `"module:name"`, and is then imported on first use.

    Attributes:
        name: The first argument of `reconstruct`, and the name of the command.
        prepare: `(y, ..., method="auto") -> PreparedJob`.
        help: The help text. Its first sentence is the summary.
        options: The command's options, besides `--method` and those about files.
        read_input: `(source, options, target) -> (y, like)`, for a command that needs more than
            the file's values. `source` is the `Raster`, and `like` the `Raster` whose shape and
            metadata the result takes, or `None`. It may modify the dictionary `options`, whose
            entry `"input_path"` is the input argument and is not passed on.
        methods: The names that `method` takes besides a denoiser's, for the help text.
    """

    name: str
    prepare: str | Callable[..., Any]
    help: str
    options: Sequence[Option] = ()
    read_input: str | Callable[..., Any] | None = None
    methods: Sequence[str] = ("auto", "convergent", "tv")


SIGMA = Option(
    "sigma", float, "The noise's standard deviation, in the file's units. [default: estimated]"
)

_KINDS: dict[str, Kind] = {}


def register_kind(kind: Kind) -> None:
    """Make `kind` available to `reconstruct`, `prepare_reconstruct` and the command."""
    _KINDS[kind.name] = kind


def list_kinds() -> list[str]:
    """The names of the registered kinds, and of those in the entry-point group `pnpjax.kinds`."""
    return list(_KINDS | _find_entry_points())


def get_kind(name: str) -> Kind:
    """The kind of this name."""
    if name not in _KINDS:
        require_choice("kind", name, list_kinds())
        register_kind(_find_entry_points()[name].load()._replace(name=name))
    return _KINDS[name]


def resolve_function(function: str | Callable[..., Any]) -> Callable[..., Any]:
    """`function`, imported if it is given as `"module:name"`."""
    return pkgutil.resolve_name(function) if isinstance(function, str) else function


@functools.cache
def _find_entry_points() -> dict[str, Any]:
    from importlib import metadata

    return {entry.name: entry for entry in metadata.entry_points(group="pnpjax.kinds")}
