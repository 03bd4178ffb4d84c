"""`pnpjax reconstruct KIND`: a command for each registered kind, built from its registration."""

import inspect
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from pnpjax.cli.file_options import FileOptions, add_file_options
from pnpjax.cli.shared import Layout, NoData
from pnpjax.restoration.kinds import REQUIRED, Kind, Option, get_kind, list_kinds, resolve_function
from pnpjax.tasks.reconstruction import reconstruct_with_report

_COMPLEX_FORMATS = (".npy", ".npz", ".mat")
_ARRAY_NDIMS = {"array": 2, "cube": 3}


class _KindGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list_kinds()

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        return _build_command(get_kind(cmd_name)) if cmd_name in list_kinds() else None


app = typer.Typer(
    cls=_KindGroup,
    rich_markup_mode=None,
    help="Recover images from incomplete, indirect or faint measurements.",
)


def _build_command(kind: Kind) -> Any:
    def run_command(
        files: FileOptions, *, nodata: NoData = None, layout: Layout = "bands-last", **options: Any
    ) -> None:
        def process_file(path: str, target: Path) -> dict[str, Any]:
            from pnpjax.io import read_raster

            source = read_raster(path, layout=layout).with_nodata(nodata)
            return _reconstruct_raster(kind, source, options | {"input_path": path}, files, target)

        texts = [value for value in options.values() if isinstance(value, str)]
        files.run(process_file, *(text for text in texts if Path(text.split(":")[0]).exists()))

    method_help = f"{', '.join(kind.methods)}, or a denoiser's name or weights file."
    own = map(_build_parameter, [*kind.options, Option("method", str, method_help, "auto")])
    files, *shared, _ = inspect.signature(run_command).parameters.values()
    run_command.__signature__ = inspect.Signature([files, *own, *shared])  # pyright: ignore[reportFunctionMemberAccess]
    single = typer.Typer(add_completion=False, rich_markup_mode=None)
    single.command(kind.name, help=kind.help)(add_file_options(run_command))
    return typer.main.get_command(single)


def _build_parameter(option: Option) -> inspect.Parameter:
    flag = option.flag or f"--{option.name.replace('_', '-')}"
    value_type = str if option.type in _ARRAY_NDIMS else option.type
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if option.default is REQUIRED else option.default,
        annotation=Annotated[value_type, typer.Option(flag, help=option.help)],
    )


def _reconstruct_raster(
    kind: Kind, source: Any, options: dict[str, Any], files: FileOptions, target: Path
) -> dict[str, Any]:
    from pnpjax import io
    from pnpjax.cli import kind_inputs

    for option in kind.options:
        if option.type in _ARRAY_NDIMS and (path := options[option.name]) is not None:
            options[option.name] = kind_inputs.read_array(path, _ARRAY_NDIMS[option.type])
    read_input = resolve_function(kind.read_input or kind_inputs.read_measurements)
    y, like = read_input(source, options, target)
    options.pop("input_path", None)
    if like is not None:
        return files.restore(lambda: reconstruct_with_report(kind.name, y, **options), like, target)
    io.check_writable(target, (1, 1), dtype=files.dtype)
    x, report = reconstruct_with_report(kind.name, y, **options)
    if x.dtype.kind == "c" and target.suffix.lower() not in _COMPLEX_FORMATS:
        x, report = abs(x), report | {"image": "magnitude"}
    io.write(target, x, dtype=files.dtype, stretch=files.stretch)
    return report
