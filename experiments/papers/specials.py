"""The papers' tables and figures that are not summaries of trials."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import matplotlib.style
import scipy.sparse as sp

from experiments.papers.exhibits import Scope
from experiments.papers.layout import picture, pipe_table
from experiments.speed.timing import per_call
from jgraphatk import data, models
from jgraphatk.attacks import backdoor, injection
from jgraphatk.attacks.injection.features import normal_features
from jgraphatk.attacks.injection.gafnc import gan_features
from jgraphatk.attacks.injection.tdgia import tdgia
from jgraphatk.defenses import suspicion
from jgraphatk.evaluation.observations import observe
from jgraphatk.graph import poison_links, split_links, split_nodes, trial_budget
from jgraphatk.report.figures.drawing import STYLE, plot
from jgraphatk.report.figures.samples import Sample, draw_tsne, read_samples, samples
from jgraphatk.report.study import make_study
from jgraphatk.settings import InjectConfig
from jgraphatk.settings.defenses import DEFENSES
from jgraphatk.settings.inject import INJECTION_ATTACKS
from jgraphatk.sweeps import sweep
from jgraphatk.training import fit_links, fit_nodes

_STATISTICS = ("nodes", "edges", "features", "classes", "mean_degree", "features_per_node")


def statistics(datasets: Sequence[str], scope: Scope, **settings: Any) -> str:
    """The graphs' sizes. Each undirected edge counts once."""
    summaries = {name: data.summarize(data.load(name, **settings)) for name in map(scope.dataset, datasets)}
    rows = ([name, *(f"{summary[key]:,}" for key in _STATISTICS)] for name, summary in summaries.items())
    return pipe_table(["dataset", *(key.replace("_", " ") for key in _STATISTICS)], rows)


def false_alarms(datasets: Sequence[str], scope: Scope) -> str:
    """The nodes, and the edges with them, that screening cuts off where there is no attack."""

    def shares(name: str) -> list[str]:
        graph = data.load(name)
        flagged = jax.device_get(suspicion(graph)) > DEFENSES["screen"].defaults["screen_threshold"]
        return [name, f"{100 * flagged.mean():.2f}", f"{100 * flagged[graph.edges].any(1).mean():.2f}"]

    return pipe_table(["dataset", "nodes", "edges"], map(shares, dict.fromkeys(map(scope.dataset, datasets))))


def bridge_embeddings(dataset: str, stem: str, scope: Scope) -> str:
    """t-SNE of a backdoored GAE's embeddings, with the bridges and their ends marked."""
    split_key, proxy_key, attack_key, victim_key = jax.random.split(jax.random.key(0), 4)
    split = split_links(split_key, data.load(scope.dataset(dataset)))
    poison = backdoor.homophily_backdoor(attack_key, backdoor.make_attacker(proxy_key, split)).poison
    poisoned = poison_links(split, poison)
    embeddings = sp.csr_array(fit_links(victim_key, models.gae(), poisoned).embed(poisoned.train_graph))
    real, fake = embeddings[: -poison.num_nodes], embeddings[-poison.num_nodes :]
    arrays = observe(split.train_graph.replace(features=real), poison.replace(features=fake))
    title = f"Embeddings of a backdoored GAE, {scope.dataset(dataset)}"
    with matplotlib.style.context(STYLE, after_reset=True):
        return picture(plot(stem, title, "", [Sample(title, arrays)], draw_tsne, (5, 4.2)), scope.out / stem)


def single_trials(axes: Mapping[str, Any], kind: str, stem: str, scope: Scope) -> str:
    """One of the report's figures of single trials, with a panel per attack."""
    study = make_study(sweep(scope.configs(InjectConfig, axes), out=scope.trials, seeds=1))
    with matplotlib.style.context(STYLE, after_reset=True):
        trials, _ = read_samples(study, scope.trials)
        drawn = next(drawn for drawn in samples(study, trials) if drawn.name == f"inject-{kind}")
        return picture(drawn, scope.out / stem)


def feature_times(datasets: Sequence[str], scope: Scope) -> str:
    """Milliseconds for all fake nodes' features, once compiled."""
    steps = {
        name: 2 if scope.quick else INJECTION_ATTACKS[name].defaults["attack_steps"]
        for name in ("gafnc", "tdgia")
    }
    generators: dict[str, Callable[..., Any]] = {
        "IMGIA's sampling": jax.jit(normal_features),
        "GAFNC's GAN": jax.jit(functools.partial(gan_features, steps=steps["gafnc"])),
        "TDGIA's optimisation, with its link choice": functools.partial(tdgia, attack_steps=steps["tdgia"]),
    }

    def milliseconds(name: str) -> list[str]:
        key, graph = jax.random.key(0), data.load(name, largest_component=True)
        split = split_nodes(key, graph)
        victim = fit_nodes(key, models.gcn(graph.num_classes), graph, split)
        problem = injection.make_problem(victim, graph, split, trial_budget(graph, InjectConfig()))
        calls = (lambda f=f: jax.block_until_ready(f(key, problem)) for f in generators.values())
        return [f"{1e3 * per_call(call, 0 if scope.quick else 1).seconds:,.1f}" for call in calls]

    names = dict.fromkeys(map(scope.dataset, datasets))
    return pipe_table(["dataset", *generators], ([name, *milliseconds(name)] for name in names))
