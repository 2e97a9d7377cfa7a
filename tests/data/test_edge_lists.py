import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest

from jgraphatk import data
from jgraphatk.data import files
from jgraphatk.data.ids import number_ids
from jgraphatk.errors import InputError

NUMBERS = [(10, 7), (7, 300), (300, 10), (300, 42)]
NAMES = [("Zoë", "Mary Ann"), ("Mary Ann", "C#"), ("C#", "Zoë"), ("C#", "NA")]


def lines(pairs, form="{},{}"):
    return "".join(form.format(u, v) + "\n" for u, v in pairs)


def named_edges(graph):
    return {frozenset(pair) for pair in graph.node_names()[graph.edges].tolist()}


FORMS = {
    "bare": lambda pairs: lines(pairs),
    "header": lambda pairs: "source,target\n" + lines(pairs),
    "header in capitals": lambda pairs: "SOURCE,Target\n" + lines(pairs),
    "semicolons": lambda pairs: "from;to\n" + lines(pairs, "{};{}"),
    "tabs": lambda pairs: lines(pairs, "{}\t{}"),
    "spaces": lambda pairs: lines(pairs, '  "{}"   "{}" '),
    "padded": lambda pairs: lines(pairs, "{} , {}"),
    "crlf": lambda pairs: ("from,to\n" + lines(pairs)).replace("\n", "\r\n"),
    "cr": lambda pairs: ("from,to\n" + lines(pairs)).replace("\n", "\r"),
    "byte-order mark": lambda pairs: "\ufeff" + lines(pairs),
    "blank rows": lambda pairs: "\n,\nfrom,to\n\n" + lines(pairs, "{},{}\n,\n"),
    "quotes": lambda pairs: '"from","to"\n' + lines(pairs, '"{}","{}"'),
    "title": lambda pairs: "My network\n\nsource,target\n" + lines(pairs),
    "title as wide as the table": lambda pairs: "Exported on,1 May\nsource,target\n" + lines(pairs),
    "padded title without a header": lambda pairs: "My network,\n" + lines(pairs),
    "comments": lambda pairs: '# one, "two\n% three\n' + lines(pairs, "{},{}\n# 1,2"),
    "weights first": lambda pairs: "weight,dst,src\n" + lines(pairs, "0.5,{},{}"),
    "row numbers": lambda pairs: ",p,q\n" + lines(pairs, "5,{},{}"),
    "trailing separator": lambda pairs: "from,to\n" + lines(pairs, "{},{},"),
    "no last line end": lambda pairs: lines(pairs).rstrip(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("pairs", [NUMBERS, NAMES], ids=["numbers", "names"])
@pytest.mark.parametrize("name", ["edges.csv", "edges.txt.gz"])
def test_every_way_of_saving_gives_the_same_graph(write, form, pairs, name):
    graph = data.load(write(name, FORMS[form](pairs)))
    assert named_edges(graph) == set(map(frozenset, pairs))
    assert graph.node_ids.tolist() == sorted({end for pair in pairs for end in pair})


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("1.0,2.0\n2.0,3\n", [1, 2, 3]),
        ("1.000000000000000000e+00 2.000000000000000000e+01\n", [1, 20]),
        ("007,7\n7,08\n", ["007", "08", "7"]),
        ("1234.5670,1234.567\n", ["1234.567", "1234.5670"]),
        ("9007199254740993,9007199254740992\n,\n", [2**53, 2**53 + 1]),
        ("-5,1500000000000000001\n", [-5, 1500000000000000001]),
        ("#a,#b\n#b,#c\n# a comment\n", ["#a", "#b", "#c"]),
        ("1 2 {}\n2 3 {'weight': 4}\n", [1, 2, 3]),
        ("user1,user2\nuser3,user4\n", ["user1", "user2", "user3", "user4"]),
        ("Arête,Côté\n1,2\n2,3\n", [1, 2, 3]),
        ("from,to\nAl B,Cy\nAl\xa0B,Di\n", ["Al B", "Cy", "Di"]),
        ("4,6\n1,2\n2,3\n3,4\n", [1, 2, 3, 4, 6]),
        ("Zoe\u0308,a\nZoë,b\na,b\n", ["Zoë", "a", "b"]),
        ('"Doe, J" "Roe, A"\n"Roe, A" "Doe, J"\n', ["Doe, J", "Roe, A"]),
    ],
)
def test_ids_are_kept_as_written(write, text, ids):
    assert data.load(write("edges.csv", text)).node_ids.tolist() == ids


@pytest.mark.parametrize("name", ["edges.csv", "edges.csv.gz"])
@pytest.mark.parametrize("last", ["007,8\n", "8,007"])
def test_a_leading_zero_is_seen_however_late_it_comes(write, name, last):
    ids = data.load(write(name, "7,1000000000000\n" * 140_000 + last), source_column=1).node_ids
    assert ids.tolist() == ["007", "1000000000000", "7", "8"]


def test_a_late_id_that_a_spreadsheet_rounded_is_refused(write):
    with pytest.raises(InputError, match="line 20001.*rounded"):
        data.load(write("edges.csv", "7,1000000000000\n" * 20_000 + "7,1.23E+12\n"))


def test_small_weights_and_dated_comments_do_not_cost_the_fast_path(write, monkeypatch):
    monkeypatch.delattr("jgraphatk.data.tables.table.parse_ids")
    assert data.load(write("edges.csv", "1,20,1e-05\n# 2020-01-05\n20,300,0.05\n")).num_nodes == 3


def test_what_was_changed_is_noted(write):
    graph = data.load(write("edges.csv", "from,to,weight\n1,2,5\n1,2,5\n2,1,5\n2,3,5\n3,3,5\n"))
    assert graph.notes[:6] == (
        "edges.csv: columns 'from' and 'to' read as undirected edges",
        "edges.csv: weights or other columns ignored: 'weight'",
        "1 self-loops dropped",
        "1 duplicate edges dropped",
        "1 edges listed in both directions counted once",
        "1 one-way edges made undirected",
    )
    assert "no features given" in graph.notes[6]
    assert "'ANN' and 'Ann'" in data.load(write("case.csv", "from,to\nAnn,Bo\nBo,ANN\n")).notes[1]


def test_a_first_row_that_could_be_either_is_the_users_to_decide(write):
    path = write("edges.csv", "hunter,prey\nfox,hare\nowl,hare\n")
    with pytest.raises(InputError, match="line 1: hunter, prey could be a header or an edge.*`header=yes`"):
        data.load(path)
    assert [data.load(path, header=answer).num_nodes for answer in ("yes", "no")] == [3, 5]


def test_columns_are_chosen_by_name_or_position(write):
    path = write("triples.tsv", "s\tr\to\n1\t8\t2\n2\t9\t3\n")
    assert named_edges(data.load(path, source_column="S", target_column=3)) == {
        frozenset({1, 2}),
        frozenset({2, 3}),
    }
    with pytest.raises(InputError, match="`target_column=z`.*one of 's', 'r', 'o'"):
        data.load(path, target_column="z")


MANY = lines((node, node + 1) for node in range(200))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("# nothing\n\n", "no rows of data"),
        ("source,target\n", "a header and no rows"),
        ("\n<!DOCTYPE html>\n<html>1,2", "web page"),
        ("version https://git-lfs.github.com/spec/v1\n", "LFS pointer"),
        (b"\x80\x04\x95", "pickle"),
        (b"\x1f\x8b\x08", r"end its name in \.gz"),
        ("a,é\né,a\n".encode("latin1"), "not UTF-8"),
        ("1,2\n".encode("utf-16-le"), "not UTF-8"),
        ("1\n2\n3\n", "two or more columns"),
        ("1,2\n3\n4,5\n", "line 2 has 1 cells where most rows have 2"),
        (MANY + "\n5,6,7\n", "line 202 has 3 cells"),
        (MANY + "# comment\n5\n", "line 202 has 1 cells"),
        (MANY + ",6\n", "line 201, column 1: the node id is empty"),
        ("from,to\n" + MANY + "5,NaN\n", "line 202, column 'to': the node id is NaN"),
        (MANY + "Total,20100\n", "line 201, column 1: 'Total' stands among ids that are numbers"),
        ("n/a,1\n" + MANY, "line 1, column 1: 'n/a' stands among"),
        ("#REF!,1\n" + MANY, "line 1, column 1: the node id is #REF!"),
        (MANY + "1.23457E+11,4\n", "line 201.*a spreadsheet has rounded"),
        ("from,to\na,b\nfrom,to\nb,c\n", "line 3: the header is repeated"),
        (MANY + '"5,6\n7,8\n', "line 201"),
        ("0,1,1,0\n1,0,0,1\n1,0,0,1\n0,1,1,0\n", "like a matrix"),
        ("1,1\n2,2\n", "no edge between two different nodes"),
    ],
    ids=lambda value: repr(value[-24:]),
)
def test_bad_input_gets_one_line_with_the_file_the_place_and_the_cure(write, content, message):
    with pytest.raises(InputError, match=message) as caught:
        data.load(write("edges.csv", content))
    assert "edges.csv" in str(caught.value) and ";" in str(caught.value) and "\n" not in str(caught.value)


def test_a_long_file_is_read_in_parts_with_the_same_result(write, monkeypatch):
    text = "from,to\n" + lines(((node, node + 1) for node in range(500)), "{},{}\n# comment")
    whole = data.load(write("edges.csv", text)).digest
    monkeypatch.setattr(files, "_FIRST_CHARACTERS", 2000)
    monkeypatch.setattr(files, "_LATER_CHARACTERS", 500)
    assert data.load(write("edges.csv", text)).digest == whole
    with pytest.raises(InputError, match="line 1002, column 'to'"):
        data.load(write("edges.csv", text + "1,x\n"))


def test_a_compressed_file_stops_at_the_limit_and_a_cut_one_is_refused(write, monkeypatch):
    path = write("edges.csv.gz", MANY * 100)
    cut = write("cut.bin", path.read_bytes()[:-20]).rename(path.with_name("cut.csv.gz"))
    with pytest.raises(InputError, match="is not readable"):
        data.load(cut)
    monkeypatch.setitem(files.LIMITS, "bytes", 50_000)
    with pytest.raises(InputError, match="past the limit of 50,000"):
        data.load(path)


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="did you mean cora"):
        data.load("corra")
    with pytest.raises(InputError, match="is a folder"):
        data.load(tmp_path)


RATINGS = [(user, item) for user in range(3) for item in range(4)]


def test_two_columns_without_a_common_id_are_two_sides(write):
    path = write("edges.csv", lines(RATINGS, "u{},film{}"))
    graph = data.load(path)
    assert graph.node_ids[graph.sides].tolist() == ["u0", "u1", "u2"]
    assert data.load(path, bipartite="no").sides is None
    assert data.load(write("star.csv", lines((0, leaf) for leaf in range(1, 9)))).sides is None


def test_users_and_items_that_share_numbers_are_not_merged_in_silence(write):
    path = write("ratings.csv", "userId,movieId\n" + lines(RATINGS))
    with pytest.raises(InputError, match="`bipartite=columns`"):
        data.load(path)
    graph = data.load(path, bipartite="columns")
    assert named_edges(graph) == {frozenset({f"userid:{user}", f"movieid:{item}"}) for user, item in RATINGS}
    assert graph.node_ids[graph.sides].tolist() == ["userid:0", "userid:1", "userid:2"]


@hypothesis.given(st.integers(0, 2**32), st.sampled_from([3, 500, 20_000, 2**63 - 1]), st.booleans())
def test_numbering_agrees_with_numpy(seed, top, signed):
    ids = np.random.default_rng(seed).integers(-top * signed, top, (2000, 2))
    for given in ids, ids.astype(str).astype(object):
        expected, inverse = np.unique(given, return_inverse=True)
        distinct, positions = number_ids(*given.T)
        assert np.array_equal(distinct, expected) and np.array_equal(positions, inverse)


@pytest.mark.parametrize("text", ["id,age,label\n1,31,art\n2,45,law\n", "Node ID,Class\n5,0\n6,1\n"])
def test_a_node_table_is_not_taken_for_edges_unless_its_ends_are_named(write, text):
    with pytest.raises(InputError, match="like a node table"):
        data.load(write("nodes.csv", text))
    assert len(data.load(write("nodes.csv", text), source_column=1, target_column=2).edges) == 2
