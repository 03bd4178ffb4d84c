"""The examples in the README and the manual run, and their links lead somewhere.

A page's blocks run in order, in one directory, with the files of `doc_samples`. A `python` block
must work offline, while a `py` or `sh` block may fetch published files.
"""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from doc_samples import write_samples

from pnpjax import training
from pnpjax.cli.app import run
from pnpjax.models import downloads

ROOT = Path(__file__).parent.parent
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("docs/results/*.md")),
]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))

pytestmark = [pytest.mark.usefixtures("unoptimized"), pytest.mark.quick]


def read_markdown(page):
    text = page.read_text("utf-8")
    if page.suffix == ".md":
        return text
    cells = json.loads(text)["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")


def list_examples(page):
    return re.findall(r"^```(python|py|sh)\n(.*?)^```", read_markdown(page), re.M | re.S)


def run_commands(block, monkeypatch):
    """Run each `pnpjax` line. Training takes no step here: its own tests pay to compile one."""
    fit = training.fit
    with monkeypatch.context() as patch:
        patch.setattr(
            training, "fit", lambda *args, **options: fit(*args, **options | {"steps": 0})
        )
        patch.setattr("pnpjax.training.datasets._MAX_WINDOW_COUNT", 3)
        patch.setattr("pnpjax.training.datasets._VALIDATION_BATCH_COUNT", 1)
        for line in block.replace("\\\n", "").splitlines():
            program, *words = shlex.split(line, comments=True) or [""]
            if program == "pnpjax" and words != ["demo"]:  # .ci/run runs the demo
                assert run([name for word in words for name in expand_glob(word)]) == 0, line


def expand_glob(word):
    return sorted(map(str, Path().glob(word))) if "*" in word else [word]


@pytest.mark.parametrize(
    "page", list(filter(list_examples, PAGES)), ids=lambda page: str(page.relative_to(ROOT))
)
def test_examples_run(page, tmp_path, monkeypatch, request):
    def copy_from_data_directory(_, path):
        assert language != "python", f"a python block downloads {path.name}; fence it as py"
        path.parent.mkdir(parents=True, exist_ok=True)
        with monkeypatch.context() as outside:
            outside.setenv("PNPJAX_DATA", data)
            directory = request.getfixturevalue("data_dir")
        shutil.copy(directory / path.relative_to(tmp_path / "data"), path)

    data = os.environ.get("PNPJAX_DATA", "")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PNPJAX_DATA", str(tmp_path / "data"))
    monkeypatch.setattr(downloads, "get_cache_directory", lambda: tmp_path / "cache")
    monkeypatch.setattr(downloads, "_download_file", copy_from_data_directory)
    names = {"__name__": "example"}
    for language, example in list_examples(page):
        write_samples(example)
        if language == "sh":
            run_commands(example, monkeypatch)
        else:
            exec(compile(example, page.name, "exec", dont_inherit=True), names)


@pytest.mark.parametrize("page", PAGES + NOTEBOOKS, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_scripts_exist(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_markdown(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", read_markdown(target), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    for script in re.findall(r"\b(?:experiments|pnpjax|tests)/[\w/]+\.py", read_markdown(page)):
        assert (ROOT / script).exists(), script
