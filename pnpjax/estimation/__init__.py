"""Noise models, PSFs, boundaries and acquisition geometry, estimated from the data."""

import lazy_loader

# The names are listed in __init__.pyi. They load on first use, since most import JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
