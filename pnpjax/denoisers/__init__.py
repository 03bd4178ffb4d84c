"""Denoisers: callables `(x, sigma) -> x` on (H, W) or (H, W, C) images."""

import lazy_loader

# The names are listed in __init__.pyi. They load on first use, since a job needs few of them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
