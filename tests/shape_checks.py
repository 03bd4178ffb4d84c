"""Check the package's jaxtyping shape annotations on every call that returns.

jaxtyping's import hook evaluates annotations at definition, which fails on forward references,
and checks before the call, which would hide the package's own input errors. So this uses
`sys.monitoring`, and leaves the functions unwrapped.
"""

import annotationlib
import atexit
import functools
import inspect
import sys
from pathlib import Path
from typing import Any, TypeAliasType, Union, get_args, get_origin

import jaxtyping

import pnpjax

_PACKAGE_DIRECTORY = str(Path(pnpjax.__file__).parent)
_TOOL_ID = 4
_pending_arguments = {}

violations = {}
"""A message for each qualified function name whose annotation was contradicted."""


def list_shape_types(annotation):
    """The alternatives of `annotation` that are jaxtyping arrays, reduced to their shapes."""
    if isinstance(annotation, TypeAliasType):
        return list_shape_types(annotation.__value__)
    if get_origin(annotation) is Union:
        return [shape for option in get_args(annotation) for shape in list_shape_types(option)]
    if isinstance(annotation, type) and issubclass(annotation, jaxtyping.AbstractArray):
        return [jaxtyping.Shaped[Any, annotation.dim_str]]
    return []


@functools.cache
def get_shape_types(module_name, qualified_name):
    function = sys.modules[module_name]
    for name in qualified_name.split("."):
        function = inspect.getattr_static(function, name, None)
    function = inspect.unwrap(
        getattr(function, "fget", None) or getattr(function, "method", function)
    )
    if not inspect.isfunction(function):
        return {}
    annotations = annotationlib.get_annotations(function, format=annotationlib.Format.FORWARDREF)
    return {name: types for name in annotations if (types := list_shape_types(annotations[name]))}


def find_mismatch(shape_types, values):
    """The first array in `values` whose shape contradicts its annotation or an earlier array."""
    with jaxtyping.jaxtyped("context"):
        for name, types in shape_types.items():
            value = values.get(name)
            is_array = hasattr(value, "shape") and hasattr(value, "dtype")
            if is_array and not any(isinstance(value, shape) for shape in types):
                return f"{name} has shape {value.shape}, annotated {types[0].dim_str!r}"
    return None


def _get_frame_types(frame):
    code = frame.f_code
    if not code.co_filename.startswith(_PACKAGE_DIRECTORY) or "<" in code.co_qualname:
        return {}
    return get_shape_types(frame.f_globals["__name__"], code.co_qualname)


def _record_arguments(code, _):
    frame = sys._getframe(1)
    if not _get_frame_types(frame):
        return sys.monitoring.DISABLE
    _pending_arguments[id(frame)] = dict(frame.f_locals)


def _check_result(code, _, result):
    frame = sys._getframe(1)
    if not (shape_types := _get_frame_types(frame)):
        return sys.monitoring.DISABLE
    values = _pending_arguments.pop(id(frame), {}) | {"return": result}
    if message := find_mismatch(shape_types, values):
        violations[f"{frame.f_globals['__name__']}.{code.co_qualname}"] = message


def install_shape_checks():
    events = sys.monitoring.events
    sys.monitoring.use_tool_id(_TOOL_ID, "shape checks")
    sys.monitoring.register_callback(_TOOL_ID, events.PY_START, _record_arguments)
    sys.monitoring.register_callback(_TOOL_ID, events.PY_RETURN, _check_result)
    sys.monitoring.set_events(_TOOL_ID, events.PY_START | events.PY_RETURN)
    atexit.register(sys.monitoring.set_events, _TOOL_ID, events.NO_EVENTS)
