import os
import subprocess
import sys

import pytest

from pnpjax.cli import compile_cache

SCRIPT = """
from pnpjax.cli import app

@app.app.command()
def compile_program():
    import jax
    jax.jit(abs)(-1.0)

app.run(["compile-program"])
"""


def run_script(directory):
    environment = {k: v for k, v in os.environ.items() if "_CACHE_" not in k}
    environment["XDG_CACHE_HOME"] = str(directory)
    command = [sys.executable, "-c", SCRIPT]
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, check=True
    ).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="uses XDG_CACHE_HOME")
def test_truncated_entry_is_replaced(tmp_path):
    run_script(tmp_path)
    (entry,) = tmp_path.glob("pnpjax/compiled/*-cache")
    entry.write_bytes(entry.read_bytes()[:50])
    assert "cache" not in run_script(tmp_path)
    assert entry.stat().st_size > 50


@pytest.mark.skipif(os.name != "posix", reason="uses permission bits")
@pytest.mark.parametrize(
    ("mode", "is_custom", "is_enabled"),
    [(0o755, False, True), (0o775, False, False), (0o775, True, True), (0o777, True, False)],
)
def test_directory_writable_by_others_is_not_used(
    tmp_path, monkeypatch, recwarn, mode, is_custom, is_enabled
):
    directory = tmp_path / "compiled"
    directory.mkdir()
    directory.chmod(mode)
    environment = {"JAX_COMPILATION_CACHE_DIR": str(directory)} if is_custom else {}
    monkeypatch.setattr("pnpjax.models.downloads.get_cache_directory", lambda: tmp_path)
    with monkeypatch.context() as patch:  # pytest needs its own environment back before teardown
        patch.setattr(os, "environ", environment)
        patch.delitem(sys.modules, "jax", raising=False)
        compile_cache.enable_cache()
    assert ("JAX_ENABLE_COMPILATION_CACHE" not in environment) == is_enabled
    assert len(recwarn) == (not is_enabled)


def test_oldest_entries_are_evicted(tmp_path):
    for time, name in enumerate(["notes", "old-cache", "middle-cache", "new-cache"]):
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (time, time))
    compile_cache.evict_oldest_entries(tmp_path, 25)
    assert {path.name for path in tmp_path.iterdir()} == {"middle-cache", "new-cache", "notes"}
