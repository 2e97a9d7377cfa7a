"""The Graph Trojaning Attack (Xi, Pang, Ji and Wang, USENIX Security 2021), as adapted to nodes."""

import jax
from jaxtyping import Array, PRNGKeyArray

from jgraphatk.attacks import driver
from jgraphatk.attacks.node_backdoor.generator import Generator
from jgraphatk.attacks.node_backdoor.interface import Attacker, NodeBackdoor, attack
from jgraphatk.attacks.node_backdoor.surrogate import OPTIMIZER, Surrogate
from jgraphatk.settings.node_backdoor import NODE_BACKDOORS


@attack
def gta(
    key: PRNGKeyArray,
    attacker: Attacker,
    *,
    attack_steps: int = NODE_BACKDOORS["gta"].defaults["attack_steps"],
) -> NodeBackdoor:
    """GTA: random hosts, and a generator that descends on the poisoned training loss together with a GCN.

    Args:
      key: decides the hosts and the first weights.
      attacker: what `make_attacker` returns.
      attack_steps: of Adam, on both networks at once.

    Returns:
      The backdoor, whose poison holds the `losses`.
    """
    host_key, generator_key, surrogate_key = jax.random.split(key, 3)
    hosts = attacker.draw(host_key, attacker.num_hosts)

    def loss(networks: tuple[Generator, Surrogate], index: Array) -> Array:
        generator, surrogate = networks
        return surrogate.loss(attacker, hosts, generator(attacker.graph.features, hosts))

    start = Generator.init(generator_key, attacker), Surrogate.init(surrogate_key, attacker)
    run = driver.minimize(loss, start, OPTIMIZER, attack_steps)
    return attacker.planted(hosts, run.state.params[0].trigger, run.losses)
