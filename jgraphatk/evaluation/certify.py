"""One trial of the task of certificates."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgraphatk import models
from jgraphatk.attacks import flip, injection
from jgraphatk.attacks.portfolio import race_columns
from jgraphatk.attacks.problem import Problem
from jgraphatk.certificates import (
    BiSmoothing,
    SparseSmoothing,
    VoteBounds,
    certifies_flips,
    collective_certificate,
    count_votes,
    injection_radii,
    vote_bounds,
)
from jgraphatk.certificates.radii import ABSTAIN
from jgraphatk.defenses.pipeline import member_key
from jgraphatk.evaluation.metrics import finite, share
from jgraphatk.evaluation.node_victims import NodeVictims, split_arrays
from jgraphatk.evaluation.stages import Stages
from jgraphatk.evaluation.trial import Trial, start
from jgraphatk.graph import (
    Graph,
    GraphArrays,
    Injection,
    check_injection,
    dense_budget,
    flip_budget,
    inject,
    injection_budget,
)
from jgraphatk.graph.pairs import is_among
from jgraphatk.keys import host_rng
from jgraphatk.settings import CertifyConfig
from jgraphatk.settings.methods import NONE
from jgraphatk.training.locality import receptive_field

_LONGEST_CURVE = 200  # Flips up to which the report's curve is followed, if the budget is below that.


def certify_trial(graph: Graph, config: CertifyConfig, seed: int, stages: Stages | None = None) -> Trial:
    """Smooths a classifier, certifies its test nodes, and attacks it within the same budget.

    Args:
      graph: the clean graph, with labels.
      config: the model, the noise and the budget. Its data settings are not read.
      seed: decides all that is random.
      stages: shares work with other trials of this graph and seed.

    Returns:
      The trial's row, the attacked graph and the split.
    """
    with start(graph, config, seed, stages, CertifyConfig) as context:
        victims, stage, arrays = NodeVictims.of(context), context.stages.run, context.on_device(graph)
        split, noise = victims.split, _noise(config)
        train = functools.partial(victims.fitter(), member_key(context.root_key), victims.visible())
        noisy = config.victim_settings | vars(noise)
        base = stage("base", noisy, lambda: train() if config.is_trained else train(perturb=noise))

        def votes_on(seen: Graph) -> np.ndarray:
            return count_votes(context.key("votes"), base, seen, noise, config.samples)

        def fit_mlp() -> np.ndarray:
            fit = victims.fitter(models.mlp(graph.num_classes))
            return finite(fit(member_key(context.root_key), victims.visible())(arrays))

        votes = stage("votes", noisy | {"samples": config.samples}, lambda: votes_on(graph))
        bounds = vote_bounds(votes, config.confidence)
        right = split.test[bounds.classes[split.test] == graph.labels[split.test]]
        budget, radii = _radii(config, noise, VoteBounds(*(part[right] for part in bounds)))
        record = victims.clean_columns(*victims.clean(lambda pipeline: finite(pipeline(arrays))))
        record |= {
            "accuracy_smoothed": len(right) / len(split.test),
            "accuracy_certified": int((radii >= getattr(config, budget)).sum()) / len(split.test),
            "accuracy_mlp": victims.accuracy(stage("mlp", config.surrogate_settings, fit_mlp)),
            "abstained": share(bounds.classes[split.test] == ABSTAIN),
            "certified_budget": budget,
            "confidence_per_node": f"{100 * config.confidence:.12g}%",
        }
        if isinstance(noise, BiSmoothing) and len(right):
            record |= stage("collective", None, lambda: _collective(victims, base, noise, votes, right))
        samples, attacked = {"radii": radii, "test_nodes": np.array(len(split.test))}, graph
        if config.attack != NONE:
            attacked, race = stage("attack", None, lambda: _attack(victims, base, noise.survival))
            again = vote_bounds(stage("victim", None, lambda: votes_on(attacked)), config.confidence)
            record |= {"accuracy_attacked": victims.accuracy(again.classes), "adapted": 1} | race
        return context.finish(split.digest, Trial(record, attacked, split_arrays(split), samples))


def worst(key: PRNGKeyArray, problem: Problem) -> Injection:
    """The portfolio of the problem's kind of budget."""
    return (flip.worst if problem.budget.edge_flips else injection.worst)(key, problem)


def _noise(config: CertifyConfig) -> BiSmoothing | SparseSmoothing:
    if config.is_against_flips:
        return SparseSmoothing(config.edge_deletion, config.edge_addition)
    return BiSmoothing(config.edge_deletion, config.node_deletion)


def _radii(config: CertifyConfig, noise: Any, bounds: VoteBounds) -> tuple[str, Int[np.ndarray, "nodes"]]:
    """The setting along which the budget grows, and each node's radius in it, or −1. Others stay fixed."""
    if not config.is_against_flips:
        return "fake_nodes", injection_radii(bounds, noise, config.edges_per_fake)
    flips = {"added": config.added_edges or 0, "deleted": config.deleted_edges or 0}
    kind, radii = "added" if flips["added"] else "deleted", np.full(len(bounds.classes), ABSTAIN)
    for count in range(max(_LONGEST_CURVE, flips[kind]) + 1):
        if not (holds := certifies_flips(bounds, noise, **flips | {kind: count})).any():
            break
        radii += holds
    return f"{kind}_edges", radii


def _collective(
    victims: NodeVictims, base: Any, noise: BiSmoothing, votes: np.ndarray, right: np.ndarray
) -> dict[str, Any]:
    """The shares of some right test nodes that are certified."""
    context, split = victims
    config, hops = context.config, receptive_field(base)
    targets = host_rng(context.key("targets")).permutation(right)[: config.num_targets]
    # The votes have decided which nodes are right, so the bounds must hold for all test nodes at once.
    bounds = vote_bounds(votes, 1 - (1 - config.confidence) / len(split.test))
    radii = injection_radii(bounds, noise, config.edges_per_fake)[targets]
    columns = {"targets": len(targets), "certified_singly": share(radii >= config.fake_nodes)}
    if hops is None or noise.survival == 1:
        return columns
    budget = {"fake_nodes": config.fake_nodes, "edges_per_fake": config.edges_per_fake}
    safe = collective_certificate(context.graph, bounds, noise, targets, **budget, hops=hops)
    return columns | {"certified_collectively": safe / len(targets)}


class _MeanField(struct.PyTreeNode):
    """What the attacker optimises against: the model, with each real edge at its chance of surviving.

    New edges keep their whole weight, as they matter only in the samples that hold them.

    Attributes:
      clean: the clean adjacency's values.
      deletes: whether deletions count and additions do not, or the other way round.
    """

    base: Any
    clean: Float[Array, "slots"]
    survival: float
    deletes: bool

    def __call__(self, graph: GraphArrays) -> Float[Array, "n classes"]:
        old, new = jnp.split(graph.adjacency.entries().values, [len(self.clean)])
        old, new = jnp.where(self.deletes, old, self.clean), jnp.where(self.deletes, 0, new)
        return self.base(
            graph.replace(adjacency=graph.adjacency.with_values(jnp.append(self.survival * old, new)))
        )


def _attack(victims: NodeVictims, base: Any, survival: float) -> tuple[Graph, dict[str, Any]]:
    """The attacked graph, and the columns of the race. Deletions and additions each have their own attack."""
    context, split = victims
    graph, config = context.graph, context.config
    clean, attacked, race = context.on_device(graph).adjacency.entries().values, graph, {}
    if config.is_against_flips:
        counts = {True: config.deleted_edges, False: config.added_edges}
        budgets = {deletes: flip_budget(graph, count) for deletes, count in counts.items() if count}
    else:
        degree = config.edges_per_fake
        budgets = {False: dense_budget(graph, injection_budget(graph, config.fake_nodes, degree, degree))}
    for deletes, budget in budgets.items():
        problem = flip.make_problem(_MeanField(base, clean, survival, deletes), graph, split, budget)
        found = jax.device_get(config.bind("attack")(context.key("attack"), problem))
        check_injection(graph, found, budget)
        flips, race = found.used_flips(), race_columns(found)
        found = dataclasses.replace(
            found, flipped_edges=flips[is_among(flips, graph.edges) == deletes], flip_weights=None
        )
        attacked = inject(attacked, found)
    return attacked, race
