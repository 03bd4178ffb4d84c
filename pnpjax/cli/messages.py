"""Errors and warnings, each on one line."""

from rich.console import Console

from pnpjax.errors import InputError

# File names are text: brackets and colons in them must not turn into styles or emoji.
console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
error_console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def describe_error(error: BaseException) -> str | None:
    """The message for an error that input can cause, and None for any other."""
    if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
        return "there is not enough memory for this input"
    return str(error) if isinstance(error, InputError | OSError) else None


def print_diagnostic(kind: str, message: object) -> None:
    """Print an error or a warning, on one line."""
    error_console.print(escape_control_characters(f"{kind}: {message}"))


def escape_control_characters(text: str) -> str:
    """`text` on one line, with control characters escaped."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
