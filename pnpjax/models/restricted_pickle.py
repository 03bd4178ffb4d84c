"""Reading a pickle as plain data.

`pickle.Unpickler` with an allow-list runs no code either, but a 9-byte file can make it allocate
gigabytes, and a deeply nested key crashes it. This interpreter handles only the opcodes of data,
imports nothing, and calls only the functions that its caller supplies.
"""

import io
import pickletools
from collections.abc import Callable
from typing import Any

from pnpjax.errors import InputError

MAX_OPCODES = 2_000_000

_LITERALS = {
    *("BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "NONE"),
    *("BINUNICODE", "SHORT_BINUNICODE", "BINSTRING", "SHORT_BINSTRING"),
    *("BINBYTES", "SHORT_BINBYTES", "BYTEARRAY8"),
}
_EMPTY = {"EMPTY_DICT": dict, "EMPTY_LIST": list, "EMPTY_TUPLE": tuple, "EMPTY_SET": list}
# How many items an opcode takes from the stack; None is all since the last mark.
_TUPLES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "TUPLE": None, "FROZENSET": None}
_APPENDS = {"APPEND": 1, "APPENDS": None, "ADDITEMS": None}
_SETITEMS = {"SETITEM": 2, "SETITEMS": None}


class Placeholder(dict[str | int, Any]):
    """Substitutes for an object of an unknown class. It keeps only the items of a dict subclass."""

    def extend(self, items: Any) -> None:
        """Discard the items of a list subclass."""


def load_pickle(
    stream: io.BytesIO, find_global: Callable[[str], Any], load_persistent: Callable[[Any], Any]
) -> Any:
    """The next pickle in `stream`, with `find_global(name)` substituted for each global."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}

    def pop_items(count: int | None) -> list[Any]:
        start = marks.pop() if count is None else len(stack) - count
        items, stack[start:] = stack[start:], []
        return items

    for count, (opcode, argument, _) in enumerate(pickletools.genops(stream)):
        op = opcode.name
        if count > MAX_OPCODES:
            raise InputError(f"its pickle has more than {MAX_OPCODES:,} opcodes")
        if op in _LITERALS:
            stack.append(argument)
        elif op in ("NEWTRUE", "NEWFALSE"):
            stack.append(op == "NEWTRUE")
        elif op in _EMPTY:
            stack.append(_EMPTY[op]())
        elif op in _TUPLES:
            items = pop_items(_TUPLES[op])
            stack.append(tuple(items))
        elif op in _APPENDS:
            items = pop_items(_APPENDS[op])
            stack[-1].extend(items)
        elif op in _SETITEMS:
            items = pop_items(_SETITEMS[op])
            stack[-1].update(build_dict(zip(items[::2], items[1::2], strict=True)))
        elif op == "MARK":
            marks.append(len(stack))
        elif op in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif op in ("BINGET", "LONG_BINGET"):
            stack.append(memo[argument])
        elif op in ("GLOBAL", "STACK_GLOBAL"):
            name = ".".join(pop_items(2) if argument is None else argument.split(" "))
            stack.append(find_global(name))
        elif op in ("REDUCE", "NEWOBJ"):
            function, arguments = pop_items(2)
            stack.append(function(*arguments))
        elif op == "BINPERSID":
            stack.append(load_persistent(stack.pop()))
        elif op == "BUILD":
            stack.pop()  # attributes, such as a state dict's version numbers
        elif op not in ("PROTO", "FRAME", "STOP"):
            raise InputError(f"its pickle uses {op}, which plain data does not need")
    return stack[-1]


def build_dict(pairs: Any = ()) -> dict[str | int, Any]:
    """A dict of the pairs whose keys are short strings or small integers, which hash quickly."""
    return {
        key: value
        for key, value in pairs
        if (len(key) < 256 if isinstance(key, str) else isinstance(key, int) and abs(key) < 2**60)
    }
