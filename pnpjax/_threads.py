"""The thread limit under which estimation runs."""

import contextlib
from collections.abc import Generator

from threadpoolctl import threadpool_limits


@contextlib.contextmanager
def limit_blas_threads() -> Generator[None]:
    """Run BLAS on one thread, as a context manager or a decorator.

    Its matrices here are small. After each product its idle threads spin on the cores that XLA
    needs next, which doubles the time of a small job.
    """
    with threadpool_limits(1, "blas"):
        yield
