"""Progress callbacks for long jobs."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence

Listener = Callable[[str, int, int], None]

_listener: contextvars.ContextVar[Listener | None] = contextvars.ContextVar(
    "listener", default=None
)


@contextlib.contextmanager
def reporting_to(listener: Listener) -> Iterator[None]:
    """A context in which jobs call `listener(stage, parts done, parts in all)`.

    >>> with reporting_to(print):
    ...     _ = list(track("ab", "Reading"))
    Reading 0 2
    Reading 1 2
    Reading 2 2
    """
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report_progress(stage: str, done: int, total: int) -> None:
    """Call the listener, if one is set, with `done` of the `total` parts of `stage`."""
    if listener := _listener.get():
        listener(stage, done, total)


def track[Item](items: Sequence[Item], stage: str | None) -> Iterator[Item]:
    """Yield `items`, and report them as the parts of `stage` if it is named and has several."""
    for done in range(len(items) + 1):
        if stage and len(items) > 1:
            report_progress(stage, done, len(items))
        if done < len(items):
            yield items[done]
