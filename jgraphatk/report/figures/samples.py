"""Figures of single trials, drawn from their observations."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import scipy.sparse as sp
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from jgraphatk.errors import InputError
from jgraphatk.report.figures.drawing import ATTACKED, BASELINE, CONTROL, INK, Plot, label, plot
from jgraphatk.report.study import Setup, Study
from jgraphatk.sweeps import read_observations

_MAX_TRIALS = 12  # Each t-SNE takes a second or two.
_SQUARE = (3.2, 2.9)
_BINS = 30
_MODELS = {"Backdoored model": "", "Clean model": "clean_model_"}  # With their observations' prefixes.
_NODE_STYLES: list[dict[str, Any]] = [  # By the number of hops from a fake node.
    {"label": "fake", "color": ATTACKED, "marker": "^"},
    {"label": "neighbour", "color": CONTROL},
    {"label": "other real", "color": "#aab0b8"},
]


class Sample(NamedTuple):
    """One trial's observations, and the title of its panel."""

    title: str
    arrays: dict[str, np.ndarray]

    def parts(self, prefix: str, *names: str) -> list[np.ndarray]:
        """The observations called `prefix_name`."""
        return [self.arrays[f"{prefix}_{name}"] for name in names]


def read_samples(study: Study, folder: Path) -> tuple[list[Sample], list[str]]:
    """One trial per graph and attack, and a sentence on each that could not be read or was left out."""
    chosen: dict[str, Setup] = {}
    for setup in study.plainest_first():
        if setup.is_attacked and len(setup.trials):
            chosen.setdefault(setup.describe(("dataset", "attack")), setup)
    shown = [setup for setup in study.setups if setup in chosen.values()]
    too_many = f"Figures of single trials show only the first {_MAX_TRIALS} of {len(shown):,}."
    trials, notes = [], [too_many] * (len(shown) > _MAX_TRIALS)
    for setup in shown[:_MAX_TRIALS]:
        for seed, trial_id in setup.trials["trial_id"].items():
            title = f"{setup.describe(study.naming)}, seed={seed}"
            try:
                trials.append(Sample(title, read_observations(folder, trial_id)))
                break
            except InputError:
                notes.append(
                    f"No figure shows {title}, because trials/{trial_id}.npz is missing or damaged. Running "
                    "the same command again restores it."
                )
    return trials, notes


def samples(study: Study, trials: list[Sample]) -> Iterator[Plot]:
    """Score distributions, homophily, t-SNE and one neighbourhood, where a trial recorded what they need."""
    if scores := [(trial, model) for trial in trials if "trigger_on" in trial.arrays for model in _MODELS]:
        title = "Scores with the trigger off and on"
        caption = "Link scores of held-out pairs. Right of the dashed line, a pair is taken for a link."
        yield plot(f"{study.name}-scores", title, caption, scores, _scores, (5.0, 2.4))
    for name, (needed, title, draw) in _FIGURES.items():
        if panels := [trial for trial in trials if needed in trial.arrays]:
            yield plot(f"{study.name}-{name}", title, _CAPTIONS[name], panels, draw, _SQUARE)


def _scores(axes: Axes, panel: tuple[Sample, str]) -> None:
    (title, arrays), model = panel
    off, on = (arrays[f"{_MODELS[model]}trigger_{state}"] for state in ("off", "on"))
    # Both models' panels share their bins, which a few extreme logits do not get to stretch.
    every = [arrays[f"{prefix}trigger_{state}"] for prefix in _MODELS.values() for state in ("off", "on")]
    low, high = np.quantile(np.concatenate([*every, arrays["edges"]]), [0.002, 0.99])
    width = (high - low) / _BINS or 1
    bins = width * np.arange(low // width, high // width + 2)  # One edge lies on the threshold.
    _histogram(axes, off, bins, "non-edges, trigger off", BASELINE, filled=True)
    _histogram(axes, on, bins, "non-edges, trigger on", ATTACKED, filled=True)
    if not _MODELS[model]:
        _histogram(axes, arrays["edges"], bins, "real edges", INK)
    axes.axvline(0, color=INK, linestyle="--", linewidth=0.7)
    axes.set(title=f"{model}: {title}", xlabel="Logit (end bins hold the tails)", ylabel="Share of pairs (%)")


def _homophily(axes: Axes, trial: Sample) -> None:
    before, after, fake = trial.parts("homophily", "before", "after", "fake")
    bins = np.linspace(-1 if min(map(np.min, (before, after, fake))) < 0 else 0, 1, _BINS + 1)
    _histogram(axes, before, bins, "real, before", BASELINE, filled=True)
    _histogram(axes, after, bins, "real, after", CONTROL)
    _histogram(axes, fake, bins, "fake", ATTACKED, filled=True)
    axes.set(title=trial.title, xlabel="Node homophily", ylabel="Share of each group (%)")


def _histogram(
    axes: Axes, values: np.ndarray, bins: np.ndarray, name: str, color: str, filled: bool = False
) -> None:
    shares = 100 * np.histogram(values.astype(float).clip(bins[0], bins[-1]), bins)[0] / max(1, len(values))
    axes.stairs(shares, bins, fill=filled, facecolor=(color, 0.3), edgecolor=color, linewidth=1, label=name)


def draw_tsne(axes: Axes, trial: Sample) -> None:
    """t-SNE of the sampled features by cosine distance, with fake nodes and their neighbours marked."""
    # scikit-learn is slow to import, and a report without fake nodes has no use for it.
    from sklearn.manifold import TSNE
    from sklearn.metrics.pairwise import cosine_distances

    data, indices, indptr, counts = trial.parts("sample", "data", "indices", "indptr", "counts")
    shape = counts.sum(), int(indices.max(initial=0)) + 1
    rows = sp.csr_array((data, indices.astype(np.int32), indptr), shape)
    perplexity = min(30, (rows.shape[0] - 1) / 3)
    tsne = TSNE(perplexity=perplexity, metric="precomputed", init="random", max_iter=500, random_state=0)
    groups = np.split(tsne.fit_transform(cosine_distances(rows)), np.cumsum(counts)[:-1])
    for points, style, size in zip(groups, _NODE_STYLES[::-1], (7, 14, 28), strict=True):
        axes.scatter(points[:, 0], points[:, 1], size, ec="white", linewidths=0.3, **style)
    axes.set(title=trial.title, xticks=[], yticks=[], frame_on=False)


def _neighbourhood(axes: Axes, trial: Sample) -> None:
    names, hops, edges, flipped = trial.parts("drawn", "names", "hops", "edges", "flipped")
    graph = nx.empty_graph(len(names))
    graph.add_edges_from(np.concatenate([edges, flipped]).tolist())
    layout = nx.kamada_kawai_layout(graph)
    points = np.array([layout[node] for node in graph])
    injected = (hops[edges] == 0).any(1)
    axes.add_collection(LineCollection(points[edges[~injected]], colors=BASELINE, linewidths=0.7))
    axes.add_collection(LineCollection(points[edges[injected]], colors=ATTACKED, linewidths=1.6))
    for hop, (style, size) in enumerate(zip(_NODE_STYLES, (130, 80, 36), strict=True)):
        axes.scatter(points[hops == hop, 0], points[hops == hop, 1], size, ec="white", zorder=3, **style)
    if len(flipped):
        lines = LineCollection(points[flipped], colors=INK, linewidths=1, linestyles="--", label="false link")
        axes.add_collection(lines)
    backing = {"boxstyle": "round,pad=0.1", "fc": "white", "ec": "none", "alpha": 0.75}
    for name, hop, point in zip(names, hops, points, strict=True):
        if hop == 1 or (hop and len(names) <= 20):
            text = axes.annotate(label(name, 16), point, (0, 6), textcoords="offset points", zorder=4)
            text.set(ha="center", size=7 if hop == 1 else 6, bbox=backing)
    axes.set(title=trial.title, xticks=[], yticks=[], frame_on=False, xmargin=0.15, ymargin=0.15)


_FIGURES = {  # Each with an observation that it needs.
    "homophily": ("homophily_before", "Homophily before and after", _homophily),
    "tsne": ("sample_counts", "Where the fake nodes lie", draw_tsne),
    "neighbourhood": ("drawn_names", "Around one fake node", _neighbourhood),
}
_CAPTIONS = {
    "homophily": "How much a node's features resemble its neighbours', for up to 1,000 nodes of each kind.",
    "tsne": "t-SNE of a sample's input features, in which fake nodes and their neighbours are "
    "over-represented. Blending in here does not mean escaping the detector.",
    "neighbourhood": "A fake node of median degree, with up to 8 real neighbours and 4 of each one's, by id.",
}
