import contextlib
import os
from pathlib import Path

import jax
import numpy as np
import pytest
import shape_checks

# Most of the suite's time is compilation, which these shorten by a fifth. With XLA_FLAGS set
# to the empty string, the tests run the code generation that users get.
_XLA_FLAGS = [
    "--xla_cpu_parallel_codegen_split_count=1",
    "--xla_llvm_disable_expensive_passes=true",
    "--xla_backend_extra_options=xla_cpu_disable_loop_unrolling,xla_cpu_disable_slp_vectorizer,"
    "xla_cpu_disable_tiled_emitter",
]
os.environ.setdefault("XLA_FLAGS", " ".join(_XLA_FLAGS))
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # workers share a GPU, if any
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle threads would spin on others' cores
shape_checks.install_shape_checks()


@pytest.fixture(autouse=True)
def _require_annotated_shapes():
    yield
    violations = dict(shape_checks.violations)
    shape_checks.violations.clear()
    assert not violations


@pytest.fixture(scope="session")
def data_dir():
    """The directory of public data and published weights. In CI its absence is a failure."""
    directory = os.environ.get("PNPJAX_DATA")
    if directory and (Path(directory) / "golden").is_dir():
        return Path(directory)
    (pytest.fail if os.environ.get("CI") else pytest.skip)(
        "PNPJAX_DATA names no full data directory"
    )


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@contextlib.contextmanager
def _disable_optimizations():
    jax.config.update("jax_disable_most_optimizations", True)
    try:
        yield
    finally:
        jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(scope="module")
def unoptimized():
    """For modules that compile many tiny programs, and so spend their time in the optimizer."""
    with _disable_optimizations():
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """The same for doctests, which lie outside this directory and so get none of its fixtures."""
    with (
        _disable_optimizations()
        if isinstance(item, pytest.DoctestItem)
        else contextlib.nullcontext()
    ):
        return (yield)


@pytest.fixture(scope="module", autouse=True)
def _clear_compilation_caches():
    """Each holds memory mappings, and a whole suite's worth would near the system's limit."""
    yield
    jax.clear_caches()


@pytest.fixture
def count_compilations():
    """A context manager whose list receives the name of each program that XLA compiles."""

    @contextlib.contextmanager
    def record_names():
        names = []

        def listen(event, _, fun_name=None, **__):
            if event.endswith("backend_compile_duration"):
                names.append(fun_name)

        jax.monitoring.register_event_duration_secs_listener(listen)
        try:
            yield names
        finally:
            jax.monitoring.unregister_event_duration_listener(listen)

    return record_names
