import csv
import hashlib
import http.server
import os
import threading
import types

import pytest

import pnpjax as pj
from pnpjax.models import downloads

CONTENT = b"weights"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback server, which is the only address in the registry."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            served.requests += 1
            self.send_response(503 if served.requests <= served.failure_count else served.status)
            self.end_headers()
            self.wfile.write(served.content)

    served = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    served.requests, served.status, served.content = 0, 200, CONTENT
    served.failure_count = 0
    monkeypatch.setattr("pooch.core.time", types.SimpleNamespace(sleep=lambda seconds: None))
    served.url = f"http://127.0.0.1:{served.server_port}/net"
    source = downloads.Source(hashlib.sha256(CONTENT).hexdigest(), served.url)
    monkeypatch.setattr(downloads, "registry", lambda: {"weights/net.pth": source})
    monkeypatch.setattr(downloads, "get_cache_directory", lambda: tmp_path / "cache")
    monkeypatch.setenv("PNPJAX_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
    yield served
    served.shutdown()
    served.server_close()


def test_download_is_cached_and_verified(server, tmp_path):
    path = pj.io.fetch("weights/net.pth")
    assert path == pj.io.fetch("weights/net.pth") == tmp_path / "data/weights/net.pth"
    assert (path.read_bytes(), server.requests) == (CONTENT, 1)
    path.write_bytes(b"my own work")
    with pytest.raises(pj.InputError, match="delete or replace"):
        pj.io.fetch("weights/net.pth")
    assert path.read_bytes() == b"my own work"


def test_read_only_data_directory_falls_back_to_cache(server, tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    monkeypatch.setattr(os, "access", lambda path, mode: path != tmp_path / "data")
    assert pj.io.fetch("weights/net.pth") == tmp_path / "cache/data/weights/net.pth"
    assert not list((tmp_path / "data").iterdir())


@pytest.mark.parametrize(("status", "cause"), [(503, "HTTPError"), (200, "checksum is wrong")])
def test_download_error_names_url_and_path(server, tmp_path, status, cause):
    server.status, server.content = status, b"something else"
    with pytest.raises(pj.InputError, match=cause) as caught:
        pj.io.fetch("weights/net.pth")
    assert f"{server.url} and save it as {tmp_path}/data/weights/net.pth" in str(caught.value)
    assert not list((tmp_path / "data/weights").iterdir())


def test_registry_matches_data_directory(data_dir):
    recorded = {}
    for table in data_dir.glob("*/SOURCES.tsv"):
        for row in csv.DictReader(table.read_text().splitlines(), delimiter="\t"):
            recorded[f"{table.parent.name}/{row['file']}"] = row
    for name, source in downloads.registry().items():
        assert source.sha256 == recorded[name]["sha256"]
        assert f"/{recorded[name]['github repo']}/{recorded[name]['commit']}/" in source.url


def test_download_is_retried_with_progress_and_is_readable(server, capsys):
    server.failure_count, previous_umask = 2, os.umask(0o022)
    try:
        path = pj.io.fetch("weights/net.pth")
    finally:
        os.umask(previous_umask)
    assert (path.read_bytes(), server.requests, path.stat().st_mode & 0o777) == (CONTENT, 3, 0o644)
    assert "net.pth: 0.0 MB" in capsys.readouterr().err
