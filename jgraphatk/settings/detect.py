"""The settings of `detect`."""

import dataclasses

from jgraphatk.settings.classifiers import CLASSIFIERS, ModelConfig, is_trained_model
from jgraphatk.settings.config import method_setting, setting
from jgraphatk.settings.data import DataConfig
from jgraphatk.settings.methods import NONE, Method

_MODELS = CLASSIFIERS | {NONE: Method("", "ignore the labels")}


@dataclasses.dataclass(frozen=True, kw_only=True)
class DetectConfig(ModelConfig, DataConfig):
    """The graph to search, the model that helps, and when a node is flagged."""

    model: str = method_setting(
        _MODELS, "the classifier that is trained if there are labels, or given", "model"
    )
    classes: int | None = setting(
        None,
        "a trained model's number of outputs, if the graph has no labels",
        "model",
        low=2,
        high=10_000,
        when=is_trained_model,
    )
    false_alarm_rate: float = setting(
        0.01, "the share of real nodes that may be flagged", "verdict", low=0, high=0.5
    )
    trusted: str | None = setting(None, "an earlier state of the graph without fake nodes", "verdict")

    @property
    def trusted_data(self) -> DataConfig | None:
        """How the trusted graph is read: its edges as this one's are, and nothing else."""
        if self.trusted is None:
            return None
        given = {name: getattr(self, name) for name in DataConfig.settings()}
        given |= dict.fromkeys(("features", "labels", "label_column", "node_split", "edge_split"))
        given |= {"dataset": self.trusted, "largest_component": False}
        return DataConfig(**{name: given[name] for name in DataConfig.applicable(given)})
