"""The pipeline behind `deblur` and `reconstruct`: a problem, its solve, and the report."""

import lazy_loader

# The names are listed in __init__.pyi. The command imports `kinds` without importing JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
