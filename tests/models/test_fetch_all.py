import pytest

import pnpjax as pj
from pnpjax.models import downloads

pytestmark = pytest.mark.usefixtures("unoptimized")


def test_fetch_all_is_sorted(monkeypatch):
    monkeypatch.setattr(downloads, "registry", lambda: dict.fromkeys(["a/2", "ab/0", "a/1"]))
    monkeypatch.setattr(downloads, "fetch", str)
    assert pj.io.fetch_all("a") == ["a/1", "a/2"]
