"""Named models, weights files, training checkpoints, importers and downloads."""

import lazy_loader

# The names are listed in __init__.pyi. They load on first use, since most import JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
