"""IMGIA, the imperceptible graph injection attack (Chen, Ye, Wang and Zhao, Complex & Intell. Syst. 2023)."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from jgraphatk.attacks.injection.ascent import Fakes, StepSizes, ascend, attack_objective
from jgraphatk.attacks.injection.features import Features, column_moment, normal_features
from jgraphatk.attacks.injection.interface import Problem
from jgraphatk.attacks.injection.losses import LOSSES
from jgraphatk.attacks.injection.mask import Mask
from jgraphatk.attacks.injection.random import random_links
from jgraphatk.graph import Injection
from jgraphatk.keys import bulk_key
from jgraphatk.settings.inject import INJECTION_ATTACKS
from jgraphatk.settings.methods import preset

_DEFAULTS = INJECTION_ATTACKS["imgia"].defaults


@functools.partial(jax.jit, static_argnames=("attack_loss", "learn_links", "learn_features"))
def imgia(
    key: PRNGKeyArray,
    problem: Problem,
    *,
    attack_steps: int = _DEFAULTS["attack_steps"],
    attack_loss: str = _DEFAULTS["attack_loss"],
    homophily_weight: float = _DEFAULTS["homophily_weight"],
    learn_links: bool = True,
    learn_features: bool = False,
) -> Injection:
    """Samples features (Eq. 4-5), learns a link mask (Eq. 6-7), then adjusts both for homophily (Eq. 8-11).

    Args:
      attack_steps: gradient steps, half for generation and half for adjustment.
      attack_loss: a name in `LOSSES`.
      homophily_weight: λ.
      learn_links: generate links by mask learning, rather than at random.
      learn_features: generate features by mask learning, rather than keep the sampled ones.
    """
    feature_key, link_key, generation_key, adjustment_key = jax.random.split(bulk_key(key), 4)
    budget, loss = problem.budget, LOSSES[attack_loss]
    # The cosine is blind to scale, so nothing else would keep continuous rows as short as real ones.
    typical_length = jnp.sqrt(column_moment(problem.graph.features, 2).sum())
    features = Features.starting_at(normal_features(feature_key, problem), problem, typical_length)
    anywhere = jnp.ones(problem.num_nodes, bool)
    mask = Mask.uniform(link_key, problem) if learn_links else random_links(link_key, problem, anywhere)

    sizes = StepSizes()
    generating = sizes._replace(
        links=sizes.links if learn_links else None, features=sizes.features if learn_features else None
    )
    steps = attack_steps // 2
    fakes = ascend(
        generation_key, attack_objective(problem, loss), Fakes(mask, features), budget, steps, generating
    )
    adjusting = sizes._replace(links=generating.links)
    objective = attack_objective(problem, loss, homophily_weight)
    return ascend(adjustment_key, objective, fakes, budget, attack_steps - steps, adjusting).injection(budget)


imgia_e1 = preset(
    imgia, "`imgia` with learnt features and random links.", learn_links=False, learn_features=True
)
imgia_e2 = preset(imgia, "`imgia` with both features and links learnt.", learn_features=True)
