"""Every Python example of the docs runs: a page's blocks in order, as a script in an empty folder."""

import inspect
import pkgutil
import re
import runpy
from pathlib import Path

import pooch
import pytest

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
    _, *sections = re.split(r"^## `(.*)`$", (ROOT / "docs" / "api.md").read_text("utf-8"), flags=re.MULTILINE)
    assert sections
    for package, section in zip(sections[::2], sections[1::2], strict=True):
        first_cells = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
        for name, arguments in re.findall(r"`([\w.]+)(?:\((.*?)\))?`", first_cells):
            found = pkgutil.resolve_name(f"{package}.{name}" if "." in name else f"{package}:{name}")
            assert has_own_docstring(found), name
            listed = re.findall(r"\w+", arguments)
            assert not listed or set(listed) <= set(inspect.signature(found).parameters), name
