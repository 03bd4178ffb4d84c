"""The base class of operators, terms and denoisers."""

import equinox as eqx


class Module(eqx.Module):
    """An Equinox module that is hashed by identity, so that `jax.jit(module)` works."""

    def __hash__(self) -> int:
        return id(self)

    def __eq__(self, other: object) -> bool:
        return self is other
