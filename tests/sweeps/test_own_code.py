"""Users' functions and modules as values, their own settings, and chains of defences."""

import dataclasses
import functools
import inspect
import subprocess
import sys
import types

import flax.linen as nn
import pytest
from flax import nnx

from jgraphatk.defenses import Defense
from jgraphatk.errors import InputError
from jgraphatk.settings import BackdoorConfig, InjectConfig
from jgraphatk.settings.inject import INJECTION_DEFENSES
from jgraphatk.sweeps import grid, label_columns, sweep
from jgraphatk.sweeps.jobs import plan
from jgraphatk.sweeps.store import as_table


class Net(nn.Module):
    outputs: int
    width: int = 4
    hidden: int = 4

    def __call__(self, graph):
        return graph


class NnxNet(nnx.Module):
    def __init__(self, inputs, outputs, width=4, *, rngs):
        self.width = width


def init(key, graph, outputs, width=4):
    return width


def apply(params, graph, scale=1.0):
    return scale


def attack(key, problem, strength=0.5, attack_steps=7, learning_rate=1.0, sign=True):
    return strength, attack_steps, learning_rate, sign


def test_every_form_of_model_has_a_readable_name():
    forms = [Net, Net(3, width=8), (init, apply), functools.partial(Net, width=2)]
    names = [config.model.removeprefix(f"{__name__}:") for config in grid(InjectConfig, model=forms)]
    assert names == ["Net", "Net(outputs=3, width=8)", "(init, apply)", "Net(width=2)"]
    assert [len(grid(InjectConfig, model=models)) for models in ((init, apply), (Net, NnxNet))] == [1, 2]


def test_a_setting_reaches_every_form_of_model():
    def bound(model, **more):
        return InjectConfig(model=model, width=9, **more).bind("model")

    assert bound(Net)(outputs=3) == bound(Net(3)) == Net(3, width=9)
    assert bound(NnxNet)(1, 2, rngs=None).width == 9
    first, second = bound((init, apply), scale=2)
    assert (first(None, None, 3), second(None, None)) == (9, 2.0)


def test_own_settings_are_axes_of_the_methods_that_take_them():
    configs = grid(InjectConfig, attack=[attack, "pgd"], strength=[1, 2, 2.0], attack_steps=3)
    assert [config.bind("attack")(None, None) for config in configs[:2]] == [(1, 3, 1, True), (2, 3, 1, True)]
    assert [config.resolved("attack").get("attack.strength") for config in configs] == [1, 2, None]
    assert len({frozenset(config.resolved("attack").items()) for config in configs}) == 3
    assert len({frozenset(config.resolved("model").items()) for config in configs}) == 1
    assert "attack.strength" in label_columns(as_table(job.row({}) for job in plan(configs, [0])))
    assert [config.hidden for config in grid(InjectConfig, model=["gcn", Net, NnxNet], hidden=5)] == [
        5,
        5,
        None,
    ]


def test_a_dotted_name_reaches_a_parameter_that_is_named_like_a_setting_of_ours():
    config = InjectConfig(attack=attack, learning_rate=0.25, **{"attack.learning_rate": 3, "sign": "false"})
    assert (config.learning_rate, config.bind("attack")(None, None)) == (0.25, (0.5, 7, 3, False))
    assert dataclasses.replace(config, strength=4).bind("attack")(None, None) == (4, 7, 3, False)


@pytest.mark.parametrize("make", [InjectConfig, functools.partial(grid, InjectConfig)])
@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"max_epoch": 3}, r"`max_epoch` is not a setting \(did you mean max_epochs"),
        ({"attack": attack, "strenght": 3}, "did you mean strength"),
        ({"attack": attack, "model.strength": 3}, "your methods take attack.attack_steps"),
        ({"attack": attack, "problem": 3}, "not a setting"),
        ({"attack": attack, "strength": "high"}, "`attack.strength` takes a number"),
        ({"attack": attack, "strength": None}, "takes a number"),
        ({"attack": attack, "homophily_weight": 1}, "no effect"),
        ({"model": 3}, "a name, an import path or a callable"),
        ({"defense": "prune+screen", "ensemble_size": 2}, "no effect"),
    ],
)
def test_a_wrong_keyword_is_named(make, given, message):
    with pytest.raises(InputError, match=message):
        make(**given)


def test_a_sweep_names_a_wrong_keyword_and_help_shows_a_configs_fields():
    with pytest.raises(InputError, match="did you mean seeds"):
        sweep([InjectConfig()], seed=3)
    assert "poison_rate" in inspect.signature(BackdoorConfig).parameters


def test_each_link_of_a_chain_gets_the_settings_that_it_takes(monkeypatch):
    for name in ("prune", "jaccard", "screen"):
        echo = dataclasses.replace(INJECTION_DEFENSES[name], path="builtins:dict")
        monkeypatch.setitem(INJECTION_DEFENSES, name, echo)
    monkeypatch.setattr("jgraphatk.defenses.chain", lambda *links: links)

    def mine(similarity_threshold=None, keep=1):
        return similarity_threshold, keep

    def links(defense, **settings):
        return InjectConfig(defense=defense, **settings).bind("defense")()

    assert links("prune+jaccard") == ({"similarity_threshold": 0.1}, {"similarity_threshold": 0.01})
    assert links(("prune", mine, "screen"), similarity_threshold=0.3, keep=2) == (
        {"similarity_threshold": 0.3},
        (0.3, 2),
        {"screen_threshold": 3.5},
    )
    assert links((Defense(members=2), mine), members=3) == (Defense(members=3), (None, 1))


NOTEBOOK = """
import flax.linen as nn, jax, numpy as np
SHIFT = np.array([0.0, 0.0, 0.0])
@jax.jit
def squash(x):
    return jax.nn.relu(x) * 2
class Net(nn.Module):
    outputs: int
    width: int = 4
    @nn.compact
    def __call__(self, graph):
        kernel = self.param("kernel", nn.initializers.normal(0.1), (graph.features.shape[1], self.width))
        return nn.Dense(self.outputs)(squash(graph.features @ kernel)) + SHIFT[None]
def scaled(factor):
    return lambda outputs: Net(outputs, factor)
UNUSED = 1
"""


@pytest.mark.parametrize("model", ["Net", "Net(3)", "scaled(5)", "'__main__:Net'"])
def test_a_notebooks_code_is_keyed_by_what_it_computes(model, monkeypatch):
    def key(source):
        monkeypatch.setitem(sys.modules, "__main__", main := types.ModuleType("__main__"))
        exec(compile(source, f"cell {len(source)}", "exec"), vars(main))
        return plan([InjectConfig(model=eval(model, vars(main)))], [0])[0].trial_id

    first = key(NOTEBOOK)
    assert key("# Moved down a line.\n" + NOTEBOOK.replace("UNUSED = 1", "UNUSED = 2")) == first
    edits = [("* 2", "* 3"), ("relu", "gelu"), ("0.0]", "1.0]"), ("int = 4", "int = 5"), ("(0.1)", "(0.2)")]
    assert len({first, *(key(NOTEBOOK.replace(*edit)) for edit in edits)}) == 1 + len(edits)


def test_closures_of_one_name_are_different_trials():
    def scaled(factor):
        return lambda key, problem: factor

    assert len(plan(grid(InjectConfig, attack=[scaled(1), scaled(2), scaled(1)]), [0])) == 2


SESSION = """
from jgraphatk.settings import InjectConfig
from jgraphatk.settings.defenses import DEFENSES
from jgraphatk.sweeps import grid, sweep
configs = grid(InjectConfig, dataset="synthetic:100", model=Net, width=3, attack="none", max_epochs=1)
def show(out, **more):
    row = sweep(configs, out=out, seeds=1, **more).iloc[0]
    print(row["trial_id"], row["model"], row["model.width"], row.get("accuracy_clean"), repr(row["error"]))
for best in (0, 1):
    SHIFT = 1e3 * np.eye(data.load("synthetic:100").num_classes)[best]
    show("here")
show("there", workers=1)
"""


def test_a_notebooks_model_runs_here_and_on_a_worker_and_an_edit_shows(tmp_path):
    script = f"from jgraphatk import data\n{NOTEBOOK}{SESSION}"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    before, after, on_worker = map(str.split, done.stdout.splitlines())
    assert before[1:3] == ["__main__:Net", "3"] and before[4:] == ["''"]
    assert before[0] != after[0] and before[3] != after[3]  # Each names one class only.
    assert on_worker == after
