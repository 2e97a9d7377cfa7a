"""Which graph to read."""

import dataclasses

from jgraphatk.settings.config import Config, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class DataConfig(Config):
    """The arguments of `data.load`."""

    dataset: str = setting("synthetic", "synthetic, cora, citeseer, pubmed, cora_ml, cs or physics", "data")
    largest_component: bool = setting(False, "keep only the largest connected component", "data")
