import pytest

from jgraphatk.errors import InputError
from jgraphatk.settings import BackdoorConfig, InjectConfig
from jgraphatk.sweeps import grid
from jgraphatk.sweeps.jobs import plan


def test_a_setting_multiplies_only_the_points_that_it_affects():
    configs = grid(BackdoorConfig, attack=["homophily", "none"], p_floor=[0.1, 0.5], model=["gae", "vgae"])
    assert [(c.attack, c.p_floor, c.model) for c in configs] == [
        ("homophily", 0.1, "gae"),
        ("homophily", 0.1, "vgae"),
        ("homophily", 0.5, "gae"),
        ("homophily", 0.5, "vgae"),
        ("none", None, "gae"),
        ("none", None, "vgae"),
    ]


def test_a_default_that_is_spelt_out_is_the_same_point():
    default = BackdoorConfig().resolved()["hidden"]
    assert len(grid(BackdoorConfig, hidden=[None, default, default + 1])) == 2


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"attack": "none", "node_ratio": InjectConfig.node_ratio}, "`node_ratio` has no effect"),
        ({"fake_nodes": 3, "node_ratio": [0.1, 0.2]}, "`node_ratio` has no effect"),
        ({"attack": "random", "homophily_weight": 2}, "belongs to `attack=imgia"),
        ({"attack": ["imgia", "imgya"]}, "did you mean imgia"),
        ({"epochs": 3}, "not a setting"),
        ({"model": []}, "empty list"),
        ({"patience": range(1000), "max_epochs": range(1, 1001)}, "1,000,000 points"),
    ],
)
def test_bad_grids_are_refused(axes, message):
    with pytest.raises(InputError, match=message):
        grid(InjectConfig, **axes)


def test_the_graph_and_then_the_seed_vary_slowest():
    configs = grid(BackdoorConfig, model=["gae", "vgae"], dataset=["cora", "citeseer"])
    order = [(job.config.dataset, job.seed, job.config.model) for job in plan(configs * 2, range(2))]
    assert order == [(d, s, m) for d in ("cora", "citeseer") for s in (0, 1) for m in ("gae", "vgae")]
