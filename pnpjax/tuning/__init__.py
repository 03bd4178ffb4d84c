"""Parameter selection for a solve: by gradient descent, by grid search or by a learned policy."""

import lazy_loader

# The names are listed in __init__.pyi. They load on first use, since a job needs few of them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
