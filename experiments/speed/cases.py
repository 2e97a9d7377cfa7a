"""Every case. Methods come from the library's tables, so a new one is timed by itself."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from absl import app

from experiments.speed import headline
from experiments.speed.case import SECONDS, Case, Work, Yardstick, peer, unit, work
from experiments.speed.works import (
    LABELS,
    command,
    documented_name,
    epoch,
    epoch_peers,
    on_baseline,
    pipeline_peer,
    selection_peer,
)
from jgraphatk.settings.backdoor import BACKDOORS
from jgraphatk.settings.classifiers import CLASSIFIERS
from jgraphatk.settings.defenses import LINK_DEFENSES
from jgraphatk.settings.flip import FLIP_ATTACKS
from jgraphatk.settings.inject import INJECTION_ATTACKS
from jgraphatk.settings.links import AUTOENCODERS, DECODERS, ENCODERS
from jgraphatk.settings.methods import NONE, Table

SMALL, LARGE = "cora", "physics"
GRAPHS = (SMALL, LARGE, "pubmed", "hubs", "dense")
GRAPH_NAMES = (*GRAPHS, "100k", "1m", "10m")
GRB_DEFAULT_STEPS = 500

_PARSERS = {
    "csv": "pandas.read_csv",
    "named_csv": "pandas.read_csv",
    "npz": "numpy.load",
    "mtx": "scipy.io.mmread",
    "graphml": "networkx.read_graphml",
}
_METHOD_FLAGS = {
    "backdoor": {
        "model": AUTOENCODERS,
        "encoder": ENCODERS,
        "decoder": DECODERS,
        "attack": BACKDOORS,
        "defense": LINK_DEFENSES,
    },
    "inject": {"model": CLASSIFIERS, "attack": INJECTION_ATTACKS},
}


def all_cases(quick: bool = False, device: str = "cpu", own_graphs: Sequence[str] = ()) -> list[Case]:
    """The headline cases first, and then the others by group. Every method runs on each of `own_graphs`."""
    steps, seeds = (2, 1) if quick else (GRB_DEFAULT_STEPS, 10)
    graphs = (*GRAPHS, *own_graphs)
    goals = list((headline.on_a_cpu if device == "cpu" else headline.on_a_gpu)(seeds))
    others = [
        *(case for graph in graphs for case in _epochs(graph, device)),
        *_against_grb(steps),
        *_flips(quick, device),
        *_node_backdoors(),
        *_certificates(),
        *(case for graph in graphs for case in _methods(graph)),
        *_selection(),
        *_readers(),
        *_commands(seeds),
        *_first_commands(graphs, varied_on=(SMALL, *own_graphs)),
        *_scale(device),
        *_against_the_baseline(),
    ]
    taken = {(case.ours, each.work) for case in goals for each in case.yardsticks}
    for case in others:
        if left := [each for each in case.yardsticks if (case.ours, each.work) not in taken]:
            goals.append(dataclasses.replace(case, yardsticks=left))
    return goals


def select(cases: Sequence[Case], wanted: Sequence[str]) -> list[Case]:
    """The cases whose name has all the parts of any wanted entry; all of them if nothing is wanted."""

    def matches(entry: str, case: Case) -> bool:
        return set(entry.split("/")) <= set(case.name.split("/"))

    for entry in wanted:
        if not any(matches(entry, case) for case in cases):
            raise app.UsageError(f"--only={entry} matches no case; --list shows their names")
    return [case for case in cases if not wanted or any(matches(entry, case) for entry in wanted)]


def _names(table: Table) -> list[str]:
    return [name for name in table if name != NONE]


def _alternatives(table: Table) -> list[str]:
    """The methods other than the default, which is a table's first."""
    return [name for name in list(table)[1:] if name != NONE]


def _in_epochs(graph: str, model: str, goal: float | None = None) -> list[Yardstick]:
    return [unit(f"our {model.upper()} epoch", epoch(graph, model), goal)]


def _attack(graph: str, attack: str, **settings: Any) -> Work:
    return work("ours:whole_attack", graph, attack=documented_name(INJECTION_ATTACKS, attack), **settings)


def _epochs(graph: str, device: str) -> Iterator[Case]:
    for model in (*AUTOENCODERS, *CLASSIFIERS):
        goal = 3 if (model, device) == ("gnn_guard", "gpu") else None
        yardsticks = epoch_peers(graph, model) or _in_epochs(graph, "gcn", goal)
        yield Case("epochs", f"{model}-epoch", epoch(graph, model), yardsticks)
    for encoder in _alternatives(ENCODERS):
        yardsticks = epoch_peers(graph, "gae", encoder) or _in_epochs(graph, "gae")
        yield Case("epochs", f"gae-{encoder}-epoch", epoch(graph, "gae", encoder), yardsticks)
    for decoder in _alternatives(DECODERS):
        ours = epoch(graph, "gae", decoder=decoder)
        yield Case("epochs", f"gae-{decoder}-epoch", ours, _in_epochs(graph, "gae"))
    if graph == LARGE:
        kernels = unit("its bare kernels", work("kernels:gae_epoch", graph))
        yield Case("epochs", "gae-overhead", epoch(graph, "gae"), [kernels])


def _against_grb(steps: int) -> Iterator[Case]:
    def step_of(attack: str, graph: str, goal: float) -> list[Yardstick]:
        theirs = work("peers.injection:attack_step", graph, attack=attack)
        return [peer(f"a step of GRB's {attack.upper()}", theirs, goal)]

    for graph, goal in ((SMALL, 5), (LARGE, 10)):
        ours = work("ours:attack_step", graph, attack="imgia")
        yield Case("grb", "imgia-step", ours, step_of("pgd", graph, goal))
    for attack in ("pgd", "tdgia"):
        # GRB's 500 steps on Physics would take from ten minutes to an hour.
        for title, opaque, goal in (("any-victim", True, 10), ("gcn-shortcut", False, 30)):
            ours = work("ours:attack_step", LARGE, attack=attack, dense=True, opaque=opaque)
            yield Case("grb", f"{attack}-step-{title}", ours, step_of(attack, LARGE, goal))
        whole = work("peers.injection:whole_attack", SMALL, attack=attack, steps=steps)
        ours = _attack(SMALL, attack, dense=True, attack_steps=steps)
        yield Case("grb", f"{attack}-gcn-shortcut", ours, [peer(f"GRB's {attack.upper()}", whole, 10)])


def _flips(quick: bool, device: str) -> Iterator[Case]:
    def ours(graph: str, attack: str, **settings: Any) -> Work:
        return work("ours:flip_attack", graph, attack=attack, **settings)

    steps, goal = (
        4 if quick else FLIP_ATTACKS["prbcd"].defaults["attack_steps"],
        10 if device == "cpu" else 30,
    )
    for graph in GRAPHS[:3]:
        # On a CPU, PyG's whole attack takes minutes on the larger graphs.
        size = {"steps": steps, "timed_steps": steps if graph == SMALL or device == "gpu" else min(steps, 10)}
        peers = [
            peer(label, work("peers.flips:prbcd", graph, style=style, **size), least)
            for style, label, least in (
                ("stock", "PyG's PR-BCD", goal),
                ("tuned", "the same, with XW fixed", None),
            )
        ]
        equal = ours(graph, "prbcd", attack_steps=steps, block_size=250_000, step_size=2000.0)
        yield Case("flips", "prbcd", equal, peers)
    theirs = peer("DeepRobust's Metattack", work("peers.flips:metattack_flip", SMALL), 20)
    yield Case("flips", "metattack-flip", ours(SMALL, "metattack", flips=20), [theirs])
    yield Case("flips", "metattack-flip", ours("pubmed", "metattack", flips=2), _in_epochs("pubmed", "gcn"))
    for attack in ("grbcd", "lrbcd", "nettack"):
        yield Case("flips", attack, ours(SMALL, attack), _in_epochs(SMALL, "gcn"))


def _node_backdoors() -> Iterator[Case]:
    peers = [
        peer(LABELS[style], work("peers.node_backdoor:ugba_step", SMALL, style=style, hosts=40), goal)
        for style, goal in (("stock", 5), ("tuned", None))
    ]
    yield Case("node-backdoors", "ugba-step", work("ours:ugba_step", SMALL, hosts=40), peers)
    brief = command("node_backdoor", LARGE, seeds=1, poisoned_nodes=160, attack_steps=10, max_epochs=10)
    yield Case("node-backdoors", "brief-ugba", brief, [Yardstick(SECONDS, None)])


def _certificates() -> Iterator[Case]:
    styles = {
        "stock": "PyG's loop",
        "fixed": "the same, with XW fixed",
        "tuned": "the same, on batches of survivors",
    }
    for graph in GRAPHS[:3]:
        peers = [
            peer(label, work("peers.smoothing:sample", graph, style=style), None if style == "tuned" else 10)
            for style, label in styles.items()
        ]
        yield Case("certificates", "smoothing-sample", work("ours:smoothing_sample", graph), peers)


def _methods(graph: str) -> Iterator[Case]:
    def brief(**settings: str) -> Work:
        """Short trainings, which show the method's own work the better."""
        return work("ours:trial", graph, task="backdoor", max_epochs=10, **{"attack": NONE} | settings)

    for attack in _names(INJECTION_ATTACKS):
        yield Case("injections", f"{attack}-attack", _attack(graph, attack), _in_epochs(graph, "gcn"))
    for group, setting, table in (("backdoors", "attack", BACKDOORS), ("defenses", "defense", LINK_DEFENSES)):
        plain = unit("the same without it", brief())
        for name in _names(table):
            yield Case(group, f"{name}-brief-trial", brief(**{setting: name}), [plain])
    yield Case("detectors", "suspicion", work("ours:suspicion", graph), _in_epochs(graph, "gae"))


def _selection() -> Iterator[Case]:
    for graph in (LARGE, "pubmed"):
        yield Case(
            "selection", "exact-selection", work("ours:exact_selection", graph), [selection_peer(graph)]
        )


def _readers() -> Iterator[Case]:
    for form, parser in _PARSERS.items():
        graph = "pubmed" if form == "graphml" else "100k"
        parsing = unit(parser, work("readers:bare_parse", graph, form=form, parser=parser))
        yield Case("readers", f"read-{form}", work("readers:load", graph, form=form), [parsing])
        yield Case("readers", f"info-{form}", work("readers:info", graph, form=form), [parsing])


def _commands(seeds: int) -> Iterator[Case]:
    importing = unit("import jax", work("commands:import_jax", SMALL), 1 / 3)
    yield Case("commands", "help", work("commands:show_help", SMALL), [importing])
    size = {"seeds": seeds, "runs": min(seeds, 3)}
    peers = [pipeline_peer(SMALL, style, None, **size) for style in ("tuned", "gathered", "stock")]
    yield Case("commands", "backdoor-empty-cache", command("backdoor", SMALL, **size), peers)
    yield Case("commands", "backdoor-warm-cache", command("backdoor", SMALL, warm=True, **size), peers)


def _first_commands(graphs: Sequence[str], varied_on: Sequence[str]) -> Iterator[Case]:
    """One seed with an empty compilation cache: the defaults on `graphs`, and every method on `varied_on`."""
    importing = [unit("import jax", work("commands:import_jax", SMALL))]
    for graph in graphs:
        yardsticks = [pipeline_peer(graph, "tuned", seeds=1)] if graph in GRAPHS[:3] else importing
        yield Case("first-runs", "backdoor", command("backdoor", graph, seeds=1), yardsticks)
        yield Case("first-runs", "inject", command("inject", graph, seeds=1), importing)
        yield Case("first-runs", "detect", command("detect", graph), importing)
    for graph in varied_on:
        for task, tables in _METHOD_FLAGS.items():
            default = unit("the defaults", command(task, graph, seeds=1))
            for flag, table in tables.items():
                for name in _alternatives(table):
                    ours = command(task, graph, seeds=1, **{flag: name})
                    yield Case("first-runs", f"{task}-{flag}-{name}", ours, [default])


def _scale(device: str) -> Iterator[Case]:
    brief = {"seeds": 1, "max_epochs": 10, "patience": 0}
    jobs = {
        "gae-epoch": epoch("1m", "gae"),
        "gcn-epoch": epoch("1m", "gcn"),
        "brief-backdoor": command("backdoor", "1m", **brief),
        "brief-inject": command("inject", "1m", attack_steps=10, **brief),
    }
    for title, ours in jobs.items():
        yield Case("scale", title, ours, [unit("the same on 100k", ours._replace(graph="100k"))])
    for task in _METHOD_FLAGS if device == "gpu" else ():
        yield Case("scale", f"{task}-one-seed", command(task, "10m", seeds=1), [Yardstick(SECONDS, None)])


def _against_the_baseline() -> Iterator[Case]:
    """Warm trials: the defaults on the large graph, and every other attack and defence on the small one."""
    for task, tables in _METHOD_FLAGS.items():
        trials = {f"{task}-trial": work("ours:trial", LARGE, task=task)}
        for setting in sorted(tables.keys() & {"attack", "defense"}):
            for name in _alternatives(tables[setting]):
                trials[f"{task}-{name}-trial"] = work("ours:trial", SMALL, task=task, **{setting: name})
        for title, ours in trials.items():
            yield Case("baseline", title, ours, [on_baseline(ours, 1)])
