import pytest

from jgraphatk.report.escaping import latex, markdown
from jgraphatk.report.formats import latex_table, markdown_table
from jgraphatk.report.study import make_study
from jgraphatk.report.tables import tables
from jgraphatk.report.victim_tables import defense_table
from jgraphatk.settings import BackdoorConfig, InjectConfig
from jgraphatk.sweeps import read_results
from jgraphatk.text import shorten


def by_name(folder):
    return {table.name: table for table in tables(make_study(read_results(folder)))}


def test_a_row_worked_out_by_hand(add, tmp_path):
    add(tmp_path, InjectConfig(), accuracy_clean=[0.8, 0.82, 0.84], accuracy_attacked=[0.75, 0.76, 0.77])
    add(tmp_path, InjectConfig(), seeds=[3], error="out of memory")
    table = by_name(tmp_path)["inject-accuracy"]
    # The differences are −5, −6, −7 and −4, −3, −2, so both margins are 4.303 / √3.
    row = "imgia | 3 | 1 | 82.0 ± 2.0 | 79.0 ± 0.0 | 76.0 ± 1.0 | −6.0 [−8.5, −3.5] | −3.0 [−5.5, −0.5]"
    assert table.rows == [row.split(" | ")]
    assert "true labels" in table.caption
    assert markdown_table(table).splitlines()[-1] == f"| {row} |"
    assert r"imgia & 3 & 1 & 82.0 $\pm$ 2.0 &" in latex_table(table)
    assert r"\cmidrule(lr){4-6} \cmidrule(lr){7-8}" in latex_table(table)


def test_budgets_and_label_access_get_blocks_of_their_own(add, tmp_path):
    for settings in ({}, {"feature_budget": "dense"}, {"attacker_labels": "predicted"}):
        for attack in ("random", "imgia"):
            add(tmp_path, InjectConfig(attack=attack, **settings))
    table = by_name(tmp_path)["inject-accuracy"]
    blocks = ["true sparse", "true dense", "predicted sparse"]
    expected = [f"{block} {attack} 3" for block in blocks for attack in ("imgia", "random")]
    assert [" ".join(row[:4]) for row in table.rows] == expected
    assert table.rules == {2, 4}
    assert latex_table(table).count(r"\midrule") == 3


def test_the_same_settings_on_changed_data_are_two_rows(add, tmp_path):
    add(tmp_path, BackdoorConfig(), origin={"files_hash": "old"}, asr=0.5)
    add(tmp_path, BackdoorConfig(), origin={"files_hash": "new"}, asr=0.9)
    rows = by_name(tmp_path)["backdoor-success"].rows
    assert [(row[0], row[3]) for row in rows] == [("new", "90.0 ± 0.0"), ("old", "50.0 ± 0.0")]


def test_a_defence_with_fewer_paired_seeds_says_how_many(add, tmp_path):
    add(tmp_path, InjectConfig(), seeds=[0])
    add(tmp_path, InjectConfig(defense="jaccard"), accuracy_attacked=0.75)
    assert defense_table(make_study(read_results(tmp_path))).rows[0][2] == "+5.0 (n = 1)"


def test_without_an_attack_only_clean_columns_remain(add, tmp_path):
    add(tmp_path, BackdoorConfig(attack="none"))
    (table,) = by_name(tmp_path).values()
    assert table.rows == [["none", "3", "0", "90.0 ± 0.0", "91.0 ± 0.0"]]


def test_a_long_table_is_cut_into_floats_that_lose_no_row(add, tmp_path):
    for count in range(1, 46):
        add(tmp_path, InjectConfig(fake_nodes=count), seeds=[0])
    text = latex_table(by_name(tmp_path)["inject-accuracy"])
    assert (text.count(r"\begin{table}"), text.count(r"\label"), text.count("& 80.0 &")) == (2, 1, 45)


@pytest.mark.parametrize(
    ("text", "as_markdown", "as_latex"),
    [
        ("a|b_c", r"a\|b\_c", r"a\textbar{}b\_c"),
        (r"\input{x}%", r"\\input{x}%", r"\textbackslash{}input\{x\}\%"),
        ("[x](http://y)", r"\[x](http\://y)", "{[}x{]}(http://y)"),
        ("[+1, +2](y)", r"\[+1, +2](y)", "{[}+1, +2{]}(y)"),
        ("<b>$&", r"\<b\>\$\&", r"\textless{}b\textgreater{}\$\&"),
        ("a\nb\u202e", "a(U+000A)b(U+202E)", "a(U+000A)b(U+202E)"),
        ("^^5c--é图", "^^5c--é图", r"\textasciicircum{}\textasciicircum{}5c-{}-é(U+56FE)"),
    ],
)
def test_escaping(text, as_markdown, as_latex):
    assert (markdown(text), latex(text)) == (as_markdown, as_latex)


def test_shortening_keeps_the_end_of_a_path():
    assert shorten("/data/graphs/of/2024/edges.csv", 18) == "/data/…4/edges.csv"
