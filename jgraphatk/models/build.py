"""From a config to its victim."""

import flax.linen as nn

from jgraphatk.models.autoencoder import Autoencoder
from jgraphatk.models.networks import NetworkFactory, RowNormalized
from jgraphatk.settings import BackdoorConfig, InjectConfig, TrialConfig


def link_model(config: BackdoorConfig) -> Autoencoder:
    """The autoencoder that a `backdoor` trial trains."""
    return config.bind("model")(_network(config, "encoder"), config.bind("decoder")())


def node_model(config: InjectConfig, num_classes: int) -> nn.Module:
    """The classifier that an `inject` trial trains."""
    return _network(config, "model")(num_classes)


def _network(config: TrialConfig, field: str) -> NetworkFactory:
    factory = config.bind(field)
    return (lambda outputs: RowNormalized(factory(outputs))) if config.normalize_features else factory
