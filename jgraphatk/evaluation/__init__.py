"""Metrics, and one function per task from (graph, config, seed) to a `Trial`."""

from jgraphatk.evaluation.backdoor import backdoor_trial
from jgraphatk.evaluation.certify import certify_trial
from jgraphatk.evaluation.flip import flip_links_trial, flip_trial
from jgraphatk.evaluation.inject import inject_trial
from jgraphatk.evaluation.node_backdoor import node_backdoor_trial
from jgraphatk.evaluation.stages import Stages
from jgraphatk.evaluation.trial import Trial

__all__ = [
    "Stages",
    "Trial",
    "backdoor_trial",
    "certify_trial",
    "flip_links_trial",
    "flip_trial",
    "inject_trial",
    "node_backdoor_trial",
]
