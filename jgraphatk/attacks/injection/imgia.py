"""IMGIA, the imperceptible graph injection attack (Chen, Ye, Wang and Zhao, Complex & Intell. Syst. 2023)."""

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from jgraphatk.attacks.injection.ascent import FEATURE_STEP, LINK_STEP, Fakes, ascend
from jgraphatk.attacks.injection.features import Features, column_moment, normal_features
from jgraphatk.attacks.injection.interface import attack
from jgraphatk.attacks.injection.mask import Mask
from jgraphatk.attacks.injection.random import random_links
from jgraphatk.attacks.losses import LOSSES
from jgraphatk.attacks.problem import Problem
from jgraphatk.graph import Injection


@attack
def imgia(
    key: PRNGKeyArray,
    problem: Problem,
    *,
    attack_steps: int = 200,
    attack_loss: str = "tanh_margin",
    homophily_weight: float = 1.0,
) -> Injection:
    """IMGIA (Chen, Ye, Wang and Zhao 2023): sampled features and learnt links, adjusted to look homophilous.

    Features are drawn from a normal fitted to the real ones (Eq. 4-5). A mask over all fake × real pairs is
    learnt by gradient (Eq. 6-7). Then both move to maximise harm + λ · mean homophily (Eq. 8-11). Unlike in
    the paper, a projection holds the budget, and the iterate that is best once rounded is kept.

    Args:
      key: for the attack's random draws.
      problem: the victim, the graph, the targets and the budget.
      attack_steps: gradient steps, half for generation and half for adjustment.
      attack_loss: "tanh_margin", "probability_margin" or "cross_entropy".
      homophily_weight: λ.

    Returns:
      The fake nodes and their edges. Its `losses` are minus the relaxed objective before each step.

    Examples:
      >>> from jgraphatk.attacks.injection import make_problem
      >>> from jgraphatk.graph import NodeSplit, injection_budget, make_graph
      >>> graph = make_graph([(0, 1), (1, 2), (2, 3)], [[1, 0], [1, 0], [0, 1], [0, 1]], [0, 0, 1, 1])
      >>> split = NodeSplit(train=jnp.array([2]), val=jnp.array([3]), test=jnp.array([0, 1]))
      >>> victim = lambda graph: graph.adjacency.normalized() @ (graph.features @ jnp.eye(2))
      >>> problem = make_problem(victim, graph, split, injection_budget(graph, nodes=1))
      >>> fake = imgia(jax.random.key(0), problem, attack_steps=20)
      >>> fake.features.shape, len(fake.used_edges()), fake.losses.shape
      ((1, 2), 1, (20,))
    """
    return _imgia(key, problem, attack_steps, attack_loss, homophily_weight)


@attack
def imgia_e1(
    key: PRNGKeyArray,
    problem: Problem,
    *,
    attack_steps: int = 200,
    attack_loss: str = "tanh_margin",
    homophily_weight: float = 1.0,
) -> Injection:
    """The first variant of `imgia` in its paper: learnt features, and random links that never move.

    Args:
      key: for the attack's random draws.
      problem: the victim, the graph, the targets and the budget.
      attack_steps: gradient steps, half for generation and half for adjustment.
      attack_loss: "tanh_margin", "probability_margin" or "cross_entropy".
      homophily_weight: λ.

    Returns:
      The fake nodes and their edges. Its `losses` are minus the relaxed objective before each step.
    """
    return _imgia(key, problem, attack_steps, attack_loss, homophily_weight, links=0, generating=FEATURE_STEP)


@attack
def imgia_e2(
    key: PRNGKeyArray,
    problem: Problem,
    *,
    attack_steps: int = 200,
    attack_loss: str = "tanh_margin",
    homophily_weight: float = 1.0,
) -> Injection:
    """The second variant of `imgia` in its paper: both the features and the links are learnt.

    Args:
      key: for the attack's random draws.
      problem: the victim, the graph, the targets and the budget.
      attack_steps: gradient steps, half for generation and half for adjustment.
      attack_loss: "tanh_margin", "probability_margin" or "cross_entropy".
      homophily_weight: λ.

    Returns:
      The fake nodes and their edges. Its `losses` are minus the relaxed objective before each step.
    """
    return _imgia(key, problem, attack_steps, attack_loss, homophily_weight, generating=FEATURE_STEP)


@attack
def imgia_sampled(
    key: PRNGKeyArray,
    problem: Problem,
    *,
    attack_steps: int = 200,
    attack_loss: str = "tanh_margin",
    homophily_weight: float = 1.0,
) -> Injection:
    """Our ablation of `imgia`: the sampled features stay, and the adjustment moves only the links.

    Args:
      key: for the attack's random draws.
      problem: the victim, the graph, the targets and the budget.
      attack_steps: gradient steps, half for generation and half for adjustment.
      attack_loss: "tanh_margin", "probability_margin" or "cross_entropy".
      homophily_weight: λ.

    Returns:
      The fake nodes and their edges. Its `losses` are minus the relaxed objective before each step.
    """
    return _imgia(key, problem, attack_steps, attack_loss, homophily_weight, adjusting=0)


def _imgia(
    key: PRNGKeyArray,
    problem: Problem,
    steps: int,
    loss: str,
    weight: float,
    links: float = LINK_STEP,
    generating: float = 0,
    adjusting: float = FEATURE_STEP,
) -> Injection:
    """Generation, then adjustment. The last three are the step sizes of links, and of features in each."""
    feature_key, link_key, generation_key, adjustment_key = jax.random.split(key, 4)
    # The cosine is blind to scale, so nothing else would keep continuous rows as short as real ones.
    typical_length = jnp.sqrt(column_moment(problem.graph.features, 2).sum())
    features = Features.starting_at(normal_features(feature_key, problem), problem, typical_length)
    mask = (
        Mask.uniform(link_key, problem) if links else random_links(link_key, problem, problem.graph.is_node)
    )
    half, harm = steps // 2, LOSSES[loss]
    first = ascend(generation_key, problem, Fakes(mask, features), half, harm, 0, links, generating)
    second = ascend(adjustment_key, problem, first.best, steps - half, harm, weight, links, adjusting)
    return second.best.injection(problem, jnp.concatenate([first.losses, second.losses]))
