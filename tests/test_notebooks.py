"""The notebooks run offline, and their saved outputs are fit to be read."""

import json
import re
from pathlib import Path

import pytest

from pnpjax.models import downloads

NOTEBOOKS = sorted(Path(__file__).parent.parent.glob("notebooks/*.ipynb"))
each_notebook = pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.stem)


def read_code_cells(notebook):
    cells = json.loads(notebook.read_text("utf-8"))["cells"]
    return [cell for cell in cells if cell["cell_type"] == "code"]


@pytest.mark.quick
@each_notebook
@pytest.mark.slow
def test_cells_run(notebook, tmp_path, monkeypatch, capsys, unoptimized):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(downloads, "registry", dict)  # so that nothing can be fetched
    names = {"__name__": "notebook"}
    for cell in read_code_cells(notebook):
        exec(compile("".join(cell["source"]), notebook.name, "exec", dont_inherit=True), names)
    assert not re.search(r"\bnan\b", capsys.readouterr().out)


@each_notebook
def test_saved_outputs_have_figures_and_no_errors(notebook):
    cells = read_code_cells(notebook)
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert all("data" in output or output.get("name") == "stdout" for output in outputs)
    assert notebook.stat().st_size < 500_000
