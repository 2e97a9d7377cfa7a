"""Every Python example of the docs runs: a page's blocks in order, as a script in an empty folder."""

import inspect
import re
import runpy
from pathlib import Path

import pooch
import pytest

from tests.api_page import NAMES

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in (*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md")))
    if BLOCK.search(page.read_text("utf-8"))
]


def script_of(text):
    """A page with all but its Python left blank, so that a traceback's line numbers are the page's."""
    pieces = BLOCK.split(text)
    return "".join(
        "\n" + piece if index % 2 else "\n" * piece.count("\n") for index, piece in enumerate(pieces)
    )


def test_a_script_keeps_the_pages_lines():
    assert script_of(
        "# Title\n```python\na = 1\n```\n```sh\nls\n```\n```python\nb = 2\n```\n"
    ).splitlines() == (["", "", "a = 1", "", "", "", "", "", "b = 2", ""])
    assert ROOT / "docs" / "own-data.md" in PAGES


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_examples_run(page, tmp_path, monkeypatch):
    if "import torch" in page.read_text("utf-8"):
        pytest.importorskip("torch_geometric")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JGRAPHATK_DATA_DIR", str(tmp_path))
    monkeypatch.setattr(pooch, "retrieve", lambda *_, **__: pytest.fail("an example must not download"))
    script = tmp_path / f"{page.name}.py"
    script.write_text(script_of(page.read_text("utf-8")), "utf-8")
    runpy.run_path(str(script), run_name="__main__")


def has_own_docstring(found):
    """Python makes one up for a partial, a dataclass or a named tuple that has none."""
    made_up = ("partial(", "Create a new function", f"{getattr(found, '__name__', '')}(")
    return bool(found.__doc__) and not found.__doc__.startswith(made_up)


def test_the_api_page_lists_documented_names_and_arguments_that_exist():
    assert len(NAMES) > 80
    for name in NAMES:
        assert has_own_docstring(name.found), name.name
        assert not name.arguments or set(name.arguments) <= set(inspect.signature(name.found).parameters), (
            name.name
        )


def test_every_documented_function_says_what_it_takes_and_returns():
    functions = [name for name in NAMES if inspect.isroutine(inspect.unwrap(name.found))]
    short = [
        name.name
        for name in functions
        if "Args:" not in name.found.__doc__
        or (
            "Returns:" not in name.found.__doc__
            and inspect.signature(name.found).return_annotation not in (None, "None")
        )
    ]
    assert not short
