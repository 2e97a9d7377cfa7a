"""Our side, at the library's defaults. It keeps to the public API, so it also runs on a baseline."""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from experiments.speed.timing import Timing, clock, per_call, per_step, thread_clock
from jgraphatk import data, defenses, evaluation, models, sparse
from jgraphatk import graph as jg
from jgraphatk.attacks import injection
from jgraphatk.settings import LINK_SCHEDULE, NODE_SCHEDULE, BackdoorConfig, InjectConfig, Schedule
from jgraphatk.training import fit_links, fit_nodes

# A waiting worker must not take the GPU's memory, so nothing at this level may make an array.
_key = functools.partial(jax.random.key, 0)
_CYCLE = 20  # Attacks round their graph every few steps, and that work must be counted too.
_TOGETHER_EPOCHS = 300
_SAMPLES = 5000  # For each second of effort.
_UGBA_STEPS = 100  # Enough to outweigh the choice of hosts.
_TRIALS: dict[str, tuple[Callable[..., object], type]] = {
    "backdoor": (evaluation.backdoor_trial, BackdoorConfig),
    "inject": (evaluation.inject_trial, InjectConfig),
}


def link_epoch(file: str, effort: float, model: str, encoder: str, decoder: str, seeds: int = 1) -> Timing:
    """An epoch of `fit_links`. The three parts go by their names in `jgraphatk.models`."""
    autoencoder = getattr(models, model)(getattr(models, encoder), getattr(models, decoder)())
    split = jg.split_links(_key(), data.load(file))

    def fit(key: jax.Array, split: Any, schedule: Schedule) -> Any:
        return fit_links(key, autoencoder, split, schedule)

    return _epoch(fit, split.on_device() if seeds > 1 else split, LINK_SCHEDULE, seeds, effort)


def node_epoch(file: str, effort: float, model: str, seeds: int = 1) -> Timing:
    """An epoch of `fit_nodes`."""
    graph = data.load(file)
    network, split = getattr(models, model)(graph.num_classes), jg.split_nodes(_key(), graph)

    def fit(key: jax.Array, graph: Any, schedule: Schedule) -> Any:
        return fit_nodes(key, network, graph, split, schedule)

    return _epoch(fit, jg.to_arrays(graph) if seeds > 1 else graph, NODE_SCHEDULE, seeds, effort)


def exact_selection(file: str, effort: float) -> Timing:
    """The lowest-scoring non-edges among all pairs, as many as a 1% poison takes."""
    graph = data.load(file)
    embeddings = np.random.default_rng(0).standard_normal((graph.num_nodes, 64), np.float32)
    count = round(0.0085 * len(graph.edges))
    # Both sides start from values on the device.
    given = jax.device_put(embeddings), count, sparse.from_scipy(graph.adjacency)
    search = functools.partial(sparse.top_pairs, *given, lowest=True)
    return per_call(lambda: np.asarray(search()), effort)


def whole_attack(file: str, effort: float, attack: str, dense: bool = False, **settings: Any) -> Timing:
    """One injection of 1% nodes against a trained GCN."""
    problem, method = _problem(file, dense), getattr(injection, attack)
    return per_call(lambda: jax.block_until_ready(method(_key(), problem, **settings)), effort)


def attack_step(file: str, effort: float, attack: str, dense: bool = False, opaque: bool = False) -> Timing:
    """What one more of `attack_steps` costs. IMGIA's is the mean of a mask step and a homophily step.

    An `opaque` victim is the same GCN inside a function, so that no attack can take a shortcut for GCNs.
    """
    problem, method = _problem(file, dense, opaque), getattr(injection, attack)

    def run(steps: int) -> object:
        return jax.block_until_ready(method(_key(), problem, attack_steps=steps))

    return _per_compiled_step(run, effort, _CYCLE)


def flip_attack(file: str, effort: float, attack: str, flips: int | None = None, **settings: Any) -> Timing:
    """One attack on a trained GCN with 5% of the edges. Given a number of `flips`, the time for each."""
    from jgraphatk.attacks import flip  # A baseline may lack it.

    graph = data.load(file)
    split, budget = jg.split_nodes(_key(), graph), jg.flip_budget(graph, flips or len(graph.edges) // 20)
    victim = fit_nodes(_key(), models.gcn(graph.num_classes), graph, split, _exactly(10, NODE_SCHEDULE))
    problem, method = flip.make_problem(victim, graph, split, budget), getattr(flip, attack)
    timing = per_call(lambda: jax.block_until_ready(method(_key(), problem, **settings)), effort)
    return timing._replace(seconds=timing.seconds / (flips or 1))


def ugba_step(file: str, effort: float, hosts: int) -> Timing:
    """What one more step of UGBA costs, on unbounded rows. As in the peers, no edge is hidden."""
    from jgraphatk.attacks import node_backdoor  # A baseline may lack it.

    graph = data.load(file)
    split = jg.split_nodes(_key(), graph, train=0.2)
    attacker = node_backdoor.make_attacker(
        graph, split.replace(test=split.test[:1]), split.test[1:], hosts, unbounded=True
    )

    def run(steps: int) -> object:
        return jax.block_until_ready(node_backdoor.ugba(_key(), attacker, attack_steps=steps))

    return _per_compiled_step(run, effort, max(1, round(effort * _UGBA_STEPS)))


def smoothing_sample(file: str, effort: float) -> Timing:
    """One sample of a GCN's votes under bi-smoothing, as a share of a whole count."""
    from jgraphatk.certificates import BiSmoothing, count_votes  # A baseline may lack it.

    graph, samples = data.load(file), max(1, round(effort * _SAMPLES))
    base = fit_nodes(
        _key(),
        models.gcn(graph.num_classes),
        graph,
        jg.split_nodes(_key(), graph),
        _exactly(10, NODE_SCHEDULE),
    )
    timing = per_call(lambda: count_votes(_key(), base, graph, BiSmoothing(), samples), effort)
    return timing._replace(seconds=timing.seconds / samples)


def trial(file: str, effort: float, task: str, host_only: bool = False, **settings: Any) -> Timing:
    """A whole trial, with a new seed in each call. With `host_only`, the calling thread's CPU time in it."""
    (run, config_type), graph, seeds = _TRIALS[task], data.load(file), itertools.count()
    config = config_type(**settings)
    return per_call(
        lambda: run(graph, config, next(seeds)), 1.5 * effort, thread_clock if host_only else clock
    )


def suspicion(file: str, effort: float) -> Timing:
    """The default detector, and so all that it combines. A fresh `Graph` pays for whatever a graph caches."""
    graph = data.load(file)
    return per_call(lambda: np.asarray(defenses.suspicion(graph.replace())), effort)


def _epoch(fit: Callable[..., Any], inputs: Any, schedule: Schedule, seeds: int, effort: float) -> Timing:
    """Several seeds train as one program, and the time is that of an epoch of one of them."""
    if seeds == 1:
        return per_step(
            lambda epochs: jax.block_until_ready(fit(_key(), inputs, _exactly(epochs, schedule))), effort
        )
    together = jax.jit(jax.vmap(fit, (0, None, None)), static_argnums=2)
    keys = jax.random.split(_key(), seeds)

    def run(epochs: int) -> object:
        return jax.block_until_ready(together(keys, inputs, _exactly(epochs, schedule)))

    timing = _per_compiled_step(run, effort, max(1, round(effort * _TOGETHER_EPOCHS)))
    return timing._replace(seconds=timing.seconds / seeds)


def _per_compiled_step(run: Callable[[int], object], effort: float, steps: int) -> Timing:
    """`per_step` of a program that may be compiled anew for each length."""
    first = clock(run, 1)
    run(steps + 1)
    return per_step(run, effort, steps)._replace(first_seconds=first)


def _exactly(epochs: int, schedule: Schedule) -> Schedule:
    """Early stopping keeps its books, as the peers' does, but its patience never runs out."""
    return dataclasses.replace(schedule, max_epochs=epochs, patience=epochs + 1)


def _problem(file: str, dense: bool, opaque: bool = False) -> Any:
    graph, config = data.load(file), InjectConfig()
    if dense:  # GRB's setting, as in `peers.injection`.
        box: dict[str, Any] = {"feature_budget": "dense", "feature_low": -1.0, "feature_high": 1.0}
        degree = 2 * len(graph.edges) // graph.num_nodes
        config = InjectConfig(**box, edges_per_fake=degree, attacker_labels="predicted")
    split, budget = jg.split_nodes(_key(), graph), jg.trial_budget(graph, config)
    trained = fit_nodes(_key(), models.gcn(graph.num_classes), graph, split, _exactly(50, NODE_SCHEDULE))
    victim: Any = jax.tree_util.Partial(_applied, trained) if opaque else trained
    return injection.make_problem(victim, graph, split, budget, attacker_labels=config.attacker_labels)


def _applied(victim: Callable[[Any], jax.Array], graph: Any) -> jax.Array:
    return victim(graph)
