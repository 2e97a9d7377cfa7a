"""Files that look like something else. Each is read rightly, or the load stops and asks."""

import hypothesis
import hypothesis.strategies as st
import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

from jgraphatk import data
from jgraphatk.errors import InputError

RING = sorted(map(sorted, nx.circulant_graph(24, [1, 2]).edges))  # 24 nodes and 48 edges.
LARGE = list(nx.gnm_random_graph(300, 3000, seed=0).edges)


def rows(form, pairs=RING, first=0):
    return "".join(
        form.format(u=u + first, v=v + first, row=row, type=row % 2 + 1, many=row % 40, time=10**9 + row // 3)
        + "\n"
        for row, (u, v) in enumerate(pairs)
    )


def counts(graph):
    return graph.num_nodes, len(graph.edges)


@pytest.mark.parametrize(
    "text",
    [
        "24 48\n" + rows("{u} {v}"),
        "24.0 48.0\n" + rows("{u}.0 {v}.0"),
        "48 24\n" + rows("{u} {v}"),
        "24,48\n" + rows("{u},{v}", first=1),
        "24 48\n" + rows("{u} {v}\n{v} {u}"),
        "24 48\n" + rows("n{u} n{v}"),
        "My graph\n24 48\n" + rows("{u} {v}"),
        "24 24 48\n" + rows("{u} {v} 1", first=1),
    ],
    ids=lambda text: repr(text[:14]),
)
def test_a_first_line_of_counts_is_no_edge(write, text):
    graph = data.load(write("edges.txt", text))
    assert counts(graph) == (24, 48)
    assert "read as the numbers of nodes and edges" in graph.notes[0]


def test_counts_bring_in_the_isolated_nodes(write):
    assert counts(data.load(write("edges.txt", "26 49\n" + rows("{u} {v}") + "0 25\n"))) == (26, 49)


@pytest.mark.parametrize("line", ["30 48", "24 50"])
def test_counts_that_only_half_fit_are_the_users_to_decide(write, line):
    path = write("edges.txt", f"{line}\n" + rows("{u} {v}"))
    with pytest.raises(InputError, match="line 1.*could be the numbers of nodes and edges"):
        data.load(path)
    assert [counts(data.load(path, header=answer)) for answer in ("yes", "no")] == [(24, 48), (26, 49)]


@pytest.mark.parametrize(
    ("text", "ends", "expected"),
    [
        (rows("n{u}\tkind{type}\tn{v}"), (1, 3), (24, 48)),
        (rows("{type} {u} {v}", first=100), (2, 3), (24, 48)),
        (rows("{type} {u} {v}"), (2, 3), (24, 48)),
        (rows("{u} {many} {v}", LARGE), (1, 3), (300, 3000)),
        (rows("{row},{u},{v}", LARGE), (2, 3), (300, 3000)),
        (rows("{time} {u} {v}", LARGE), (2, 3), (300, 3000)),
    ],
    ids=["triples", "type first", "types among the ids", "many relations", "row number", "time"],
)
def test_columns_that_are_not_the_ends_are_asked_about(write, text, ends, expected):
    path = write("edges.txt", text)
    with pytest.raises(InputError, match="`source_column` and `target_column`"):
        data.load(path)
    assert counts(data.load(path, source_column=ends[0], target_column=ends[1])) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("".join(f"{node},{node % 3}\n" for node in range(24)), "only 3 distinct values"),
        (
            "".join(f"{node} {(node + 1) % 24} {(node + 2) % 24}\n" for node in range(24)),
            "lists of neighbours",
        ),
        (rows("{u},{v}") * 3, "96 of 144 rows would be dropped"),
    ],
    ids=["labels", "neighbours", "repeats"],
)
def test_rows_that_may_be_no_edges_are_asked_about_unless_the_ends_are_named(write, text, message):
    path = write("edges.txt", text)
    with pytest.raises(InputError, match=message):
        data.load(path)
    assert data.load(path, source_column=1, target_column=2).num_nodes == 24


@hypothesis.given(st.integers(0, 10**6), st.sampled_from(["{u} {v}", "{u} {v} {type}", "{u} {v} {time}"]))
@hypothesis.settings(max_examples=30)
def test_ordinary_edge_lists_raise_no_question(tmp_path_factory, seed, form):
    source = nx.barabasi_albert_graph(30 + seed % 100, 1 + seed % 4, seed)
    path = tmp_path_factory.mktemp("lists") / "edges.txt"
    path.write_text(rows(form, np.random.default_rng(seed).permutation(list(source.edges))))
    assert counts(data.load(path)) == (len(source), len(source.edges))


def test_many_graphs_that_share_ids_are_not_laid_over_each_other(write):
    write("num-node-list.csv.gz", "3\n4\n")
    with pytest.raises(InputError, match="holds 2 graphs"):
        data.load(write("edge.csv.gz", "0,1\n1,2\n0,1\n1,2\n2,3\n"))
    write("num-node-list.csv.gz", "3\n")
    assert counts(data.load(write("edge.csv.gz", "0,1\n1,2\n"))) == (3, 2)
    with pytest.raises(InputError, match="'graph_id' marks several graphs"):
        data.load(write("all.csv", "graph_id,src,dst\n0,0,1\n1,0,1\n1,1,2\n"))
    assert counts(data.load(write("all.csv", "graph_id,src,dst\n0,0,1\n1,2,3\n"))) == (4, 2)


def test_users_and_items_without_a_header_are_told_of_the_flag(write):
    path = write(
        "plays.tsv", "".join(f"{u}\t{(3 * u + 5 * k) % 20}\t{4 + k}\n" for u in range(10) for k in range(4))
    )
    assert any("`bipartite=columns`" in note for note in data.load(path).notes)
    assert counts(data.load(path, bipartite="columns")) == (30, 40)
    assert not any(
        "--bipartite" in note for note in data.load(write("both.txt", rows("{u} {v}\n{v} {u}"))).notes
    )


@pytest.mark.parametrize("header", ["shopper,basket", "patient_id,gene_id", "user,item"])
def test_two_numberings_under_any_two_names_are_asked_about(write, header):
    path = write(
        "edges.csv",
        header + "\n" + rows("{u},{v}", [(u, (7 * u + k + 1) % 40) for u in range(10) for k in (0, 9, 20)]),
    )
    with pytest.raises(InputError, match="may be two kinds of node; `bipartite=columns`"):
        data.load(path)
    assert data.load(path, bipartite="columns").sides is not None


@pytest.mark.parametrize(
    ("header", "loop"), [("user,friend", ""), ("follower,followee", "3,3\n"), ("u,v", "3,3\n")]
)
def test_one_numbering_under_two_names_is_read(write, header, loop):
    assert counts(data.load(write("edges.csv", f"{header}\n{loop}" + rows("{u},{v}")))) == (24, 48)


def graphml(*graphs):
    return f'<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{"".join(graphs)}</graphml>'


def part(nodes, edges, inner="", kind="undirected"):
    listed = [f'<node id="{node}"/>' for node in nodes] + [
        f'<edge source="{u}" target="{v}"/>' for u, v in edges
    ]
    return f'<graph edgedefault="{kind}">{inner}{"".join(listed)}</graph>'


@pytest.mark.parametrize("mark", ["", ' yfiles.foldertype="group"'])
def test_nested_graphml_is_read_whole(write, mark):
    inner = part("xy", ["xy", "yz"], f'<node id="z">{part("w", ["wx"])}</node>')
    graph = data.load(
        write("g.graphml", graphml(part("ab", ["ab", "ag", "bx"], f'<node id="g"{mark}>{inner}</node>')))
    )
    assert ["".join(ends) for ends in graph.node_names()[graph.edges]] == ["ab", "ag", "bx", "wx", "xy", "yz"]


def test_a_second_graph_in_graphml_is_refused_and_direction_is_noted(write):
    with pytest.raises(InputError, match="holds 2 graphs"):
        data.load(write("g.graphml", graphml(part("ab", ["ab"]), part("cd", ["cd"]))))
    directed = data.load(write("g.graphml", graphml(part("ab", ["ab"], kind="directed"))))
    assert "1 one-way edges made undirected" in directed.notes


def test_an_npz_gives_its_sparse_labels_and_names_what_is_not_read(tmp_path):
    def load(labels):
        matrices = {"adj": sp.csr_array(np.eye(3, k=1)), "labels": sp.csr_array(labels)}
        parts = "data", "indices", "indptr", "shape"
        arrays = {f"{name}_{key}": getattr(matrix, key) for name, matrix in matrices.items() for key in parts}
        np.savez(tmp_path / "g.npz", train_mask=[True, False, False], **arrays)
        return data.load(tmp_path / "g.npz")

    graph = load([[0, 1], [0, 0], [1, 0]])
    assert graph.labels.tolist() == [1, -1, 0]
    assert {"g.npz: arrays not read: train_mask", "2 one-way edges made undirected"} <= set(graph.notes)
    several = load([[1, 1], [0, 1], [1, 0]])
    assert several.num_classes == 0 and "labels not read" in several.notes[0]
