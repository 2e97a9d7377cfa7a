"""Every case and its goals. Methods come from the library's tables, so a new one is timed by itself."""

import dataclasses
from collections.abc import Iterator, Sequence

from absl import app

from experiments.speed import worker
from experiments.speed.case import Case, Work, Yardstick, baseline, peer, work
from jgraphatk.settings.backdoor import AUTOENCODERS, BACKDOORS, DECODERS, ENCODERS
from jgraphatk.settings.defenses import LINK_DEFENSES
from jgraphatk.settings.inject import CLASSIFIERS, INJECTION_ATTACKS
from jgraphatk.settings.methods import NONE, Table

HEADLINE = "headline"
STOCK, TUNED = "stock PyG", "tuned PyTorch"
SMALL, LARGE = "cora", "physics"
REAL_GRAPHS = (SMALL, LARGE, "pubmed")
GRAPHS = (*REAL_GRAPHS, "hubs", "dense")
GPU_GOAL = 3
GRB_DEFAULT_STEPS = 500

# The least speed-up of an epoch over stock PyG and over tuned PyTorch.
_EPOCH_GOALS: dict[tuple[str, str], tuple[float, float | None]] = {
    ("gae", "cora"): (8, 2),
    ("gae", "pubmed"): (8, 2),
    ("gae", "physics"): (28, 3.5),
    **{(model, "cora"): (4, 2) for model in ("vgae", "arga", "arvga")},
    **{(model, "physics"): (12, 2) for model in ("vgae", "arga", "arvga")},
    ("gcn", "cora"): (10, 2),
    ("gcn", "physics"): (40, 2),
    ("gat", "physics"): (8, None),
    ("sage", "physics"): (8, None),
}
_PEER_STYLES = {"gcn": ("stock", "tuned"), "gat": ("stock",), "sage": ("stock",)}  # By kind of layer.
_LABELS = {"stock": STOCK, "tuned": TUNED}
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


def all_cases(quick: bool = False, device: str = "cpu") -> list[Case]:
    """The headline cases first, and then the others by group."""
    steps, seeds = (2, 1) if quick else (GRB_DEFAULT_STEPS, 10)
    listed = [
        *_autoencoders(),
        *_classifiers(),
        *_selection(),
        *_injections(steps),
        *_backdoors(),
        *_protections(),
        *_readers(),
        *_commands(seeds),
        *_first_commands(),
        *_scale(),
    ]
    listed = listed if device == "cpu" else [_with_gpu_goals(case) for case in listed]
    return sorted(listed, key=lambda case: case.group != HEADLINE)


def select(cases: Sequence[Case], wanted: Sequence[str]) -> list[Case]:
    """The cases whose name has all the parts of any wanted entry; all of them if nothing is wanted."""

    def matches(entry: str, case: Case) -> bool:
        return set(entry.split("/")) <= set(case.name.split("/"))

    for entry in wanted:
        if not any(matches(entry, case) for case in cases):
            raise app.UsageError(f"--only={entry} matches no case; --list shows their names")
    return [case for case in cases if not wanted or any(matches(entry, case) for entry in wanted)]


def _with_gpu_goals(case: Case) -> Case:
    yardsticks = [each._replace(goal=GPU_GOAL if each.label == STOCK else None) for each in case.yardsticks]
    return dataclasses.replace(case, yardsticks=yardsticks)


def _names(table: Table) -> list[str]:
    return [name for name in table if name != NONE]


def _link_epoch(graph: str, **settings: str) -> Work:
    return work("ours:link_epoch", graph, **{"model": "gae"} | settings)


def _gae_epochs(graph: str) -> list[Yardstick]:
    return [baseline("our GAE epoch", _link_epoch(graph))]


def _epoch_peers(task: str, graph: str, name: str, layer: str, **settings: str) -> list[Yardstick]:
    goals = _EPOCH_GOALS.get((name, graph), (None, None))
    return [
        peer(_LABELS[style], work(f"peers.epochs:{task}", graph, style=style, layer=layer, **settings), goal)
        for style, goal in zip(_PEER_STYLES.get(layer, ()), goals, strict=False)
    ]


def _autoencoders() -> Iterator[Case]:
    for graph in GRAPHS:
        for model in AUTOENCODERS:
            group = HEADLINE if model == "gae" and graph in (SMALL, LARGE) else "epochs"
            peers = _epoch_peers("link_epoch", graph, model, "gcn", model=model)
            yield Case(group, f"{model}-epoch", _link_epoch(graph, model=model), peers)
        for encoder in _names(ENCODERS)[1:]:
            peers = _epoch_peers("link_epoch", graph, f"{encoder} encoder", encoder, model="gae")
            ours = _link_epoch(graph, encoder=encoder)
            yield Case("epochs", f"gae-{encoder}-epoch", ours, peers or _gae_epochs(graph))
        for decoder in _names(DECODERS)[1:]:
            yield Case(
                "epochs", f"gae-{decoder}-epoch", _link_epoch(graph, decoder=decoder), _gae_epochs(graph)
            )
    kernels = baseline("its bare kernels", work("kernels:gae_epoch", LARGE))
    yield Case("epochs", "gae-overhead", _link_epoch(LARGE), [kernels])


def _classifiers() -> Iterator[Case]:
    for graph in GRAPHS:
        gcn = baseline("our GCN epoch", work("ours:node_epoch", graph, model="gcn"))
        for model in CLASSIFIERS:
            group = HEADLINE if model == "gcn" and graph in (SMALL, LARGE) else "epochs"
            peers = _epoch_peers("node_epoch", graph, model, model)
            yield Case(group, f"{model}-epoch", work("ours:node_epoch", graph, model=model), peers or [gcn])


def _selection() -> Iterator[Case]:
    for graph, goal in ((LARGE, 5), ("pubmed", None)):
        tiled = peer(TUNED, work("peers.selection:exact_selection", graph), goal)
        yield Case("selection", "exact-selection", work("ours:exact_selection", graph), [tiled])


def _injections(steps: int) -> Iterator[Case]:
    def grb(attack: str) -> Work:
        return work("peers.injection:whole_attack", SMALL, attack=attack, steps=steps)

    def grb_step(attack: str, graph: str) -> tuple[str, Work]:
        return f"a step of GRB's {attack.upper()}", work("peers.injection:attack_step", graph, attack=attack)

    for graph, goal in ((SMALL, 5), (LARGE, 10)):
        ours = work("ours:attack_step", graph, attack="imgia")
        yield Case(HEADLINE, "imgia-step", ours, [peer(*grb_step("pgd", graph), goal)])
    for attack in ("pgd", "tdgia"):
        ours = work("ours:whole_attack", SMALL, attack=attack, dense=True, attack_steps=steps)
        yield Case(HEADLINE, f"dense-{attack}", ours, [peer(f"GRB's {attack.upper()}", grb(attack), 10)])
        # GRB's 500 steps on Physics would take from ten minutes to an hour.
        ours = work("ours:attack_step", LARGE, attack=attack, dense=True)
        yield Case(HEADLINE, f"dense-{attack}-step", ours, [peer(*grb_step(attack, LARGE), 30)])
    for attack in _names(INJECTION_ATTACKS):
        tdgia = baseline("GRB's TDGIA", grb("tdgia"), 1)
        yield Case(HEADLINE, f"{attack}-attack", work("ours:whole_attack", SMALL, attack=attack), [tdgia])
        for graph in GRAPHS[1:]:
            ours = work("ours:whole_attack", graph, attack=attack)
            yield Case("injections", f"{attack}-attack", ours, [baseline(*grb_step("pgd", graph))])


def _backdoors() -> Iterator[Case]:
    clean = baseline("our clean training", work("ours:backdoor_trial", SMALL, attack=NONE), 8)
    for attack in _names(BACKDOORS):
        yield Case(HEADLINE, f"{attack}-trial", work("ours:backdoor_trial", SMALL, attack=attack), [clean])
        # Short trainings, which show the attack's own work the better.
        for graph in GRAPHS[1:]:
            ours, unattacked = (
                work("ours:backdoor_trial", graph, attack=name, max_epochs=10) for name in (attack, NONE)
            )
            yield Case(
                "backdoors", f"{attack}-brief-trial", ours, [baseline("the same, unattacked", unattacked)]
            )


def _protections() -> Iterator[Case]:
    detectors = worker.call("protections:detector_names").value
    for kind, names in (("defense", _names(LINK_DEFENSES)), ("detector", detectors)):
        for graph in GRAPHS:
            for name in names:
                yield Case(
                    f"{kind}s", name, work(f"protections:{kind}", graph, name=name), _gae_epochs(graph)
                )


def _readers() -> Iterator[Case]:
    for form, parser in _PARSERS.items():
        graph = "pubmed" if form == "graphml" else "100k"
        parsing = baseline(parser, work("readers:bare_parse", graph, form=form, parser=parser))
        yield Case("readers", f"read-{form}", work("readers:load", graph, form=form), [parsing])
        yield Case("readers", f"info-{form}", work("readers:info", graph, form=form), [parsing])


def _commands(seeds: int) -> Iterator[Case]:
    importing = baseline("import jax", work("commands:import_jax", SMALL), 1 / 3)
    yield Case("commands", "help", work("commands:show_help", SMALL), [importing])
    size = {"seeds": seeds, "runs": min(seeds, 3)}
    for cache, goals in (("empty", (5, 1.5)), ("warm", (None, None))):
        ours = work("commands:jgraphatk", SMALL, command="backdoor", warm=cache == "warm", **size)
        peers = [
            peer(label, work("commands:torch_pipeline", SMALL, style=style, **size), goal)
            for (style, label), goal in zip(_LABELS.items(), goals, strict=True)
        ]
        yield Case("commands", f"backdoor-{cache}-cache", ours, peers)


def _first_commands() -> Iterator[Case]:
    """One seed with an empty compilation cache: the defaults on every graph, and every method on Cora."""

    def once(command: str, graph: str, **flags: str) -> Work:
        return work("commands:jgraphatk", graph, command=command, seeds=1, **flags)

    importing = [baseline("import jax", work("commands:import_jax", SMALL))]
    for graph in GRAPHS:
        tuned = peer(TUNED, work("commands:torch_pipeline", graph, style="tuned", seeds=1))
        yardsticks = [tuned] if graph in REAL_GRAPHS else importing
        yield Case("first-runs", "backdoor", once("backdoor", graph), yardsticks)
        yield Case("first-runs", "inject", once("inject", graph), importing)
        yield Case("first-runs", "detect", work("commands:jgraphatk", graph, command="detect"), importing)
    for command, tables in _METHOD_FLAGS.items():
        default = baseline("the defaults", once(command, SMALL))
        for flag, table in tables.items():
            for name in (name for name in list(table)[1:] if name != NONE):
                yield Case(
                    "first-runs", f"{command}-{flag}-{name}", once(command, SMALL, **{flag: name}), [default]
                )


def _scale() -> Iterator[Case]:
    brief = {"seeds": 1, "max_epochs": 10, "patience": 0}
    jobs = {
        "gae-epoch": (_link_epoch("1m"), 13),
        "gcn-epoch": (work("ours:node_epoch", "1m", model="gcn"), 13),
        "brief-backdoor": (work("commands:jgraphatk", "1m", command="backdoor", **brief), None),
        "brief-inject": (work("commands:jgraphatk", "1m", command="inject", attack_steps=10, **brief), None),
    }
    for title, (ours, goal) in jobs.items():
        yield Case("scale", title, ours, [baseline("the same on 100k", ours._replace(graph="100k"), goal)])
