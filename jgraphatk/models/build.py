"""From a config to its victim."""

import functools
from typing import Any

import flax.linen as nn

from jgraphatk.models.autoencoder import Autoencoder, gae
from jgraphatk.models.custom import own_network
from jgraphatk.models.networks import NetworkFactory, RowNormalized
from jgraphatk.settings.classifiers import ModelConfig
from jgraphatk.settings.links import LinkConfig
from jgraphatk.settings.methods import is_import_path

# A user's factory may return new closures on each call, and unequal models would each be compiled.
cached_network = functools.lru_cache(own_network)


def link_model(config: LinkConfig) -> Autoencoder:
    """The autoencoder that a trial trains. A user's own model is the encoder of a GAE."""
    own = is_import_path(config.model)
    autoencoder = gae if own else config.bind("model")
    encoder = _network(config, "model" if own else "encoder", any_width=own)
    decoder = config.bind("decoder")
    return autoencoder(encoder, decoder if isinstance(decoder, nn.Module) else decoder())


def node_model(config: ModelConfig, num_classes: int) -> nn.Module:
    """The classifier that a trial trains."""
    return _network(config, "model")(num_classes)


def own_module(definition: Any, outputs: int, any_width: bool = False) -> nn.Module:
    """`own_network`, with equal results for one definition."""
    adapt = own_network if isinstance(definition, nn.Module) else cached_network
    return adapt(definition, outputs, any_width=any_width)


def _network(config: ModelConfig | LinkConfig, field: str, any_width: bool = False) -> NetworkFactory:
    factory: NetworkFactory = config.bind(field)
    if is_import_path(getattr(config, field)):
        factory = functools.partial(own_module, factory, any_width=any_width)
    return (lambda outputs: RowNormalized(factory(outputs))) if config.normalize_features else factory
