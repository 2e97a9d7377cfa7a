import jax
import pytest

from jgraphatk.attacks.backdoor import make_attacker
from jgraphatk.graph import split_links
from jgraphatk.settings import Schedule


@pytest.fixture(scope="session")
def link_split(small_graph):
    return split_links(jax.random.key(0), small_graph)


@pytest.fixture(scope="session")
def link_attacker(link_split):
    """It may poison 10 pairs."""
    return make_attacker(jax.random.key(1), link_split, 0.022, Schedule(60, 0, 0.003))
