"""Differentiable plug-and-play and unrolled image restoration in JAX."""

import lazy_loader

# The names are listed in __init__.pyi. They load on first use, so that --help does not import JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
