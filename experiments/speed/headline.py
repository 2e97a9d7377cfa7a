"""The project's goals for speed on each device, as the few cases that test them."""

from collections.abc import Iterator

from experiments.speed.case import GPU_BUSY, SECONDS, Case, Yardstick, work
from experiments.speed.works import command, epoch, epoch_peers, on_baseline, pipeline_peer, selection_peer
from jgraphatk.settings.links import AUTOENCODERS

HEADLINE = "headline"


def on_a_cpu(seeds: int) -> Iterator[Case]:
    for graph in ("cora", "pubmed"):
        for model in (*AUTOENCODERS, "gcn"):
            yield _epoch(graph, model, tuned=2, gathered=2)
    yield _epoch("physics", "gae", tuned=5, gathered=5, stock=40)
    yield _epoch("physics", "gcn", tuned=2.5, stock=50)
    size = {"seeds": seeds, "runs": min(seeds, 3)}
    tuned = pipeline_peer("cora", "tuned", 2, **size)
    yield Case(HEADLINE, "backdoor-empty-cache", command("backdoor", "cora", **size), [tuned])
    # So few epochs and steps leave little but the work around the compiled loops.
    for task, goal, steps in (("backdoor", 8, {}), ("inject", None, {"attack_steps": 3})):
        ours = work("ours:trial", "physics", task=task, host_only=True, max_epochs=3, **steps)
        yield Case(HEADLINE, f"{task}-host-work", ours, [on_baseline(ours, goal)])
        ours = work("ours:trial", "cora", task=task)
        yield Case(HEADLINE, f"{task}-trial", ours, [on_baseline(ours, 1)])
    for model in ("gae", "gcn"):
        yield Case(HEADLINE, f"{model}-epoch", epoch("1m", model), [on_baseline(epoch("1m", model), 2)])


def on_a_gpu(seeds: int) -> Iterator[Case]:
    for model in ("gae", "gcn"):
        for graph in ("cora", "pubmed", "physics"):
            yield _epoch(graph, model, tuned=2, gathered=2)
        peers = epoch_peers("cora", model, tuned=6, gathered=6)
        yield Case(HEADLINE, f"{model}-epoch-of-10-seeds", epoch("cora", model, seeds=10), peers)
    search = work("ours:exact_selection", "physics")
    yield Case(HEADLINE, "exact-selection", search, [selection_peer("physics", 2)])
    tuned = pipeline_peer("physics", "tuned", 5, seeds=seeds)
    yield Case(HEADLINE, "backdoor-empty-cache", command("backdoor", "physics", seeds=seeds), [tuned])
    for task, limit in (("backdoor", 15), ("inject", 10)):
        ours = command(task, "physics", seeds=seeds, warm=True)
        yield Case(
            HEADLINE, f"{task}-warm-cache", ours, [Yardstick(SECONDS, limit), Yardstick(GPU_BUSY, 0.5)]
        )
    yield Case(HEADLINE, "backdoor-one-seed", command("backdoor", "1m", seeds=1), [Yardstick(SECONDS, 60)])


def _epoch(graph: str, model: str, **goals: float) -> Case:
    return Case(HEADLINE, f"{model}-epoch", epoch(graph, model), epoch_peers(graph, model, "gcn", **goals))
