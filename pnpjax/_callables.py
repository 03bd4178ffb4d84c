"""Callables as arguments of `jax.jit`."""

import functools
import hashlib
import inspect
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.core import eval_jaxpr

_MAX_DEPTH = 12


def as_pytree(function: Callable[..., Any]) -> Callable[..., Any]:
    """A callable that `jax.jit` accepts as an argument.

    A pytree keeps its leaves. Any other object is static, and is traced again after one of its
    attributes changes.
    """
    if not jax.tree_util.all_leaves([function]):
        return function
    if inspect.isfunction(function):
        return jax.tree_util.Partial(function)
    return _StaticCallable(function)


def convert_closure(
    function: Callable[[Any], Any], like: Callable[[], Any]
) -> Callable[[Any], Any]:
    """`as_pytree`, under which lambdas that compute the same from `like()` share one program.

    A lambda that is written inside a call is a new object each time. So it is identified by its
    lowered program, and the arrays that it refers to become leaves.
    """
    if not inspect.isfunction(function) or "<" not in function.__qualname__:
        return as_pytree(function)
    argument = jax.eval_shape(like)
    traced, output = jax.make_jaxpr(function, return_shape=True)(argument)

    def evaluate(constants: list[Any], x: Any) -> Any:
        return jax.tree.structure(output).unflatten(eval_jaxpr(traced.jaxpr, constants, x))

    constants = list(traced.consts)
    text = jax.jit(evaluate).lower(jax.eval_shape(lambda: constants), argument).as_text()
    if "callback" in text:  # the text does not identify a Python callback
        return as_pytree(function)
    key = _CacheKey(evaluate, (text, function.__code__, jax.tree.structure(output)))
    return _Closure(_StaticCallable(evaluate, key), constants)


class _Closure(NamedTuple):
    evaluate: Callable[[list[Any], Any], Any]
    constants: list[Any]

    def __call__(self, x: Any) -> Any:
        return self.evaluate(self.constants, x)


@jax.tree_util.register_pytree_node_class
class _StaticCallable:
    """A pytree without leaves whose structure includes the current attributes of `func`."""

    def __init__(self, func: Callable[..., Any], key: _CacheKey | None = None) -> None:
        self.func, self._key = func, key

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.func(*args, **kwargs)

    def __repr__(self) -> str:
        return repr(self.func)

    def tree_flatten(self) -> tuple[tuple[()], _CacheKey]:
        # An unflattened copy keeps its key, so that its structure is constant during a trace.
        return (), self._key or _CacheKey(self.func, _compute_fingerprint(self.func, set(), 0))

    @classmethod
    def tree_unflatten(cls, key: _CacheKey, _: Any) -> _StaticCallable:
        return cls(key.value, key)


class _CacheKey:
    """A reference to `value` that is hashed and compared by `fingerprint`."""

    def __init__(self, value: Any, fingerprint: Hashable) -> None:
        self.value, self.fingerprint = value, fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _CacheKey) and self.fingerprint == other.fingerprint


def _compute_fingerprint(value: Any, visited: set[int], depth: int) -> Hashable:
    """A hashable value that changes when `value`, or an object that it refers to, is mutated."""
    if isinstance(value, int | float | complex | str | bytes | np.generic | None):
        return type(value), repr(value)
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype.str, hashlib.blake2b(value.tobytes()).digest()
    identity = _CacheKey(value, id(value))
    is_opaque = isinstance(value, jax.Array | type) or inspect.ismodule(value)
    if is_opaque or inspect.isfunction(value) or id(value) in visited or depth > _MAX_DEPTH:
        return identity
    visited.add(id(value))

    if inspect.ismethod(value):  # each attribute access creates a new bound method
        identity, children = None, [value.__func__, value.__self__]
    elif isinstance(value, functools.partial):
        children = [value.func, value.args, value.keywords]
    elif isinstance(value, dict):
        children = [*value, *value.values()]
    elif isinstance(value, list | tuple | set):
        children = list(value)
    else:
        slots = [slot for _, slot in inspect.getmembers(type(value), inspect.ismemberdescriptor)]
        children = [getattr(value, slot.__name__, None) for slot in slots]
        children += getattr(value, "__dict__", {}).values()
    return identity, *(_compute_fingerprint(child, visited, depth + 1) for child in children)
