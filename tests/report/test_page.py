import base64
import html.parser
import re
import shutil
import subprocess
import sys

import matplotlib
import numpy as np
import pytest

from jgraphatk.errors import InputError
from jgraphatk.evaluation.observations import observe
from jgraphatk.graph import Injection, make_graph
from jgraphatk.report import escaping, write_report
from jgraphatk.report.figures import plots
from jgraphatk.report.study import make_study
from jgraphatk.settings import BackdoorConfig, InjectConfig
from jgraphatk.sweeps import read_results

HOSTILE = "<script>alert(1)</script> $\\nope{$ \\input{x} %#&_^~|`\"'[*] 图\n.csv"
HOSTILE_ID = "$\\nope$<i>"


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.images, self.text = set(), [], {}, ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        values = dict(attributes)
        self.links += [values["href"]] if "href" in values else []
        if "src" in values:
            svg = base64.b64decode(values["src"].removeprefix("data:image/svg+xml;base64,"), validate=True)
            self.images[values["alt"]] = svg.decode()

    def handle_data(self, data):
        self.text += data


def observations():
    """Of a ring of 30 nodes with one bridge."""
    rng, ring = np.random.default_rng(0), np.arange(30)
    ids = [f"{HOSTILE_ID}{node}" for node in ring]
    graph = make_graph(np.stack([ring, np.roll(ring, 1)], 1), rng.random((30, 8)), node_ids=ids)
    poison = Injection(np.ones((1, 8)), np.array([[0, 30], [9, 30]]), flipped_pairs=np.array([[0, 9]]))
    logits = ("edges", "trigger_off", "trigger_on", "clean_model_trigger_off", "clean_model_trigger_on")
    return observe(graph, poison, rng.random((2, 31))) | {name: rng.normal(size=50) for name in logits}


@pytest.fixture(scope="module")
def folder(add, tmp_path_factory):
    """Both tasks, a sweep, a defence and a failure, under names that would run as code."""
    folder = tmp_path_factory.mktemp("results")
    for settings in ({}, {"poison_rate": 0.05}, {"defense": "jaccard"}):
        add(folder, BackdoorConfig(dataset=HOSTILE, **settings), observations=observations())
    add(folder, InjectConfig(dataset=HOSTILE), seeds=[0])
    add(folder, InjectConfig(dataset="".join(sorted(escaping._LATEX_LETTERS))), error=HOSTILE)
    with matplotlib.rc_context({"text.usetex": True}):
        write_report(folder)
    return folder


@pytest.fixture(scope="module")
def page(folder):
    return Page(folder / "report.html")


def test_the_page_opens_with_the_finding(page):
    assert page.text.index("The trigger creates false links") < page.text.index("Attack success: non-edges")
    assert "10 finished trials, 3 failed" in page.text


def test_every_figure_is_in_the_page_and_every_file_is_linked(folder, page):
    figures = ["by-poison_rate", "attack-against-defense", "scores", "homophily", "tsne", "neighbourhood"]
    assert len(page.images) == len(figures)
    for name in figures:
        assert (folder / "report" / f"backdoor-{name}.pdf").read_bytes().startswith(b"%PDF")
    files = {f"report/{path.name}" for path in folder.glob("report/[!.]*") if path.stem != "tables"}
    assert {link for link in page.links if not link.startswith("#")} == files
    assert not page.tags & {"link", "iframe", "object"}


def test_names_stay_text_in_the_page_and_its_figures(page):
    assert "script" not in page.tags
    assert HOSTILE.replace("\n", "(U+000A)") in page.text
    # matplotlib writes each text into a comment before its outlines.
    assert f"<!-- {html.escape(HOSTILE_ID)}9 -->" in page.images["Around one fake node"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex with booktabs")
def test_the_latex_compiles(folder, tmp_path):
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", folder / "report" / "tables.tex"]
    done = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, errors="replace", timeout=120
    )
    assert done.returncode == 0, done.stdout[-2000:]
    assert "Missing character" not in (tmp_path / "tables.log").read_text(errors="replace")


@pytest.mark.parametrize("config", [BackdoorConfig, InjectConfig])
@pytest.mark.parametrize(
    ("attack", "error", "words"),
    [("none", "", "No attack was run."), ("own:attack", "boom", "Every trial failed.")],
)
def test_a_folder_with_nothing_to_compare(add, tmp_path, config, attack, error, words):
    add(tmp_path, config(attack=attack), error=error)
    text = Page(write_report(tmp_path)).text
    assert words in text
    assert not re.search(r"\bnan\b", text, re.IGNORECASE)


def test_a_running_sweep_shows_what_has_ended(add, tmp_path):
    add(tmp_path, InjectConfig(), seeds=[0])
    (tmp_path / "trials" / ".half-written.tmp").write_text("{")
    assert "One seed gives figures" in Page(write_report(tmp_path)).text
    add(tmp_path, InjectConfig(), seeds=[1, 2])
    assert "The attack lowers accuracy" in Page(write_report(tmp_path)).text


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(b"PK")])
def test_damaged_observations_cost_only_their_own_figures(add, tmp_path, damage):
    homophily = {f"homophily_{part}": np.linspace(0, 1, 9) for part in ("before", "after", "fake")}
    add(tmp_path, InjectConfig(), seeds=[0, 1], observations=homophily)
    first, second = sorted(tmp_path.glob("trials/*.npz"))
    damage(first)
    page = Page(write_report(tmp_path))
    assert f"{first.name} is missing or damaged" in page.text and second.name not in page.text
    assert "seed=1" in page.images["Homophily before and after"]
    damage(second)
    page = Page(write_report(tmp_path))
    assert second.name in page.text and "The attack lowers accuracy" in page.text and not page.images


def test_a_users_page_and_edited_tables_are_kept(add, tmp_path):
    add(tmp_path, InjectConfig())
    (tmp_path / "report.html").write_text("my page")
    write_report(tmp_path)
    (tmp_path / "report" / "inject-accuracy.tex").write_text("my table")
    add(tmp_path, InjectConfig(), seeds=[3], accuracy_clean=0.9)
    assert "4 finished trials" in Page(write_report(tmp_path)).text
    assert sorted(path.read_text() for path in tmp_path.rglob("*.kept-*")) == ["my page", "my table"]


def test_a_folder_without_trials_is_refused(tmp_path):
    with pytest.raises(InputError, match="no trials"):
        write_report(tmp_path)


def test_curves_hold_the_means_and_never_mix_label_access(add, tmp_path):
    for access, accuracies in {"true": (0.7, 0.6), "predicted": (0.78, 0.75)}.items():
        for ratio, accuracy in zip((0.01, 0.02), accuracies, strict=True):
            add(tmp_path, InjectConfig(node_ratio=ratio, attacker_labels=access), accuracy_attacked=accuracy)
    add(tmp_path, InjectConfig(attack="random", feature_budget="dense"))
    drawn, _ = plots(make_study(read_results(tmp_path)), tmp_path)
    # One attack under each budget is no curve over the budget.
    assert [plot.name for plot in drawn] == ["inject-by-attacker_labels", "inject-by-node_ratio"]
    curves = {
        re.search(r"(\w+)\slabels", axes.get_title("left"))[1]: axes.lines[0].get_xydata().round(6).tolist()
        for axes in drawn[-1].figure.axes
    }
    assert curves == {"true": [[0.01, 70], [0.02, 60]], "predicted": [[0.01, 78], [0.02, 75]]}


def test_a_fresh_process_writes_the_same_page_without_jax(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "copy", ignore=shutil.ignore_patterns("report*"))
    script = "import sys, jgraphatk.report as r; r.write_report(sys.argv[1]); sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, tmp_path / "copy"], check=True, timeout=300)
    assert (tmp_path / "copy" / "report.html").read_bytes() == (folder / "report.html").read_bytes()
