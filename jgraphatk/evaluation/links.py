"""What the trials of link predictors share: how the victim is trained, scored and replayed."""

import numpy as np

from jgraphatk.defenses import Pipeline
from jgraphatk.evaluation.link_scores import LinkScores
from jgraphatk.evaluation.metrics import finite
from jgraphatk.evaluation.trial import Fitter
from jgraphatk.graph import GraphArrays, LinkSplit
from jgraphatk.models.build import link_model
from jgraphatk.settings.links import LinkConfig
from jgraphatk.training import fit_links


def fitter(config: LinkConfig, split: LinkSplit) -> Fitter:
    """Trains the config's victim on a graph, which takes the place of the split's."""
    model, fresh = link_model(config), config.negatives == "fresh"
    return lambda key, seen: fit_links(
        key, model, split.replace(train_graph=seen), config.schedule, fresh_negatives=fresh
    )


def held_out_scores(graph: GraphArrays, split: LinkSplit, pipeline: Pipeline) -> LinkScores:
    """The logits of the test and calibration pairs when messages pass over that graph."""
    parts = split.test_edges, split.test_negatives, split.calibration_negatives
    logits = finite(pipeline.score(graph, np.concatenate(parts)))
    return LinkScores(*np.split(logits, np.cumsum([len(part) for part in parts[:2]])))


def split_arrays(split: LinkSplit) -> dict[str, np.ndarray]:
    """The split's sets of pairs by name."""
    return {name: pairs for name, pairs in vars(split).items() if name != "train_graph"}
