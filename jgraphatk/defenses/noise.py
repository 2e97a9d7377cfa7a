"""Feature noise, the second defence against which HGB was tested (its section 5.8)."""

import functools

import numpy as np
import scipy.sparse as sp
from jaxtyping import PRNGKeyArray

from jgraphatk.defenses.defense import Defense
from jgraphatk.defenses.similarity import quotient, row_lengths
from jgraphatk.errors import SettingError
from jgraphatk.graph import Graph
from jgraphatk.keys import host_rng
from jgraphatk.settings.defenses import DEFENSES

MAX_NOISY_ENTRIES = 100_000_000

_GAPS_AT_ONCE = 2**16


def perturb_features(key: PRNGKeyArray, graph: Graph, rate: float) -> Graph:
    """Perturbs each entry of X, zero or not, with probability `rate`.

    A binary entry is flipped. A continuous one gains N(0, σ²), where σ is the root mean square of its
    node's non-zero values. Draws go row by row, so appending nodes leaves the others' noise as it is.
    """
    features = graph.features
    if (expected := rate * graph.num_nodes * graph.num_features) > MAX_NOISY_ENTRIES:
        raise SettingError(
            f"--defense=noise would perturb {expected:,.0f} feature entries and can hold "
            f"{MAX_NOISY_ENTRIES:,}; lower --defense_rate"
        )
    if rate == 0:
        return graph
    place_rng, value_rng = host_rng(key).spawn(2)
    chosen = _bernoulli_matrix(place_rng, features.shape, rate)
    if graph.has_binary_features:
        noisy = chosen - features
        np.abs(noisy.data, out=noisy.data)
        return graph.replace(features=noisy)
    scales = quotient(row_lengths(features), np.sqrt(graph.feature_counts))
    chosen.data = value_rng.standard_normal(chosen.nnz, np.float32)
    chosen.data *= np.repeat(scales.astype(np.float32), np.diff(chosen.indptr))
    return graph.replace(features=features + chosen)


def noise(*, defense_rate: float = DEFENSES["noise"].defaults["defense_rate"]) -> Defense:
    """Perturbs a share of all feature entries at inference. Training is unchanged."""
    return Defense(inference=functools.partial(perturb_features, rate=defense_rate))


def _bernoulli_matrix(rng: np.random.Generator, shape: tuple[int, int], rate: float) -> sp.csr_array:
    """Independent 0/1 entries. Drawing the gaps between the ones takes time for those alone."""
    size = int(shape[0]) * int(shape[1])
    counts, columns, last = np.zeros(shape[0] + 1, np.int32), [], -1
    while last < size:
        # At a tiny rate one gap can pass the whole matrix, and their sum would overflow.
        places = last + np.cumsum(rng.geometric(rate, _GAPS_AT_ONCE).clip(max=size + 1))
        last = places[-1]
        rows, within = np.divmod(places[places < size], shape[1])
        np.add.at(counts, rows + 1, np.int32(1))
        columns.append(within.astype(np.int32))
    indices = np.concatenate(columns)
    return sp.csr_array((np.ones(len(indices), np.float32), indices, counts.cumsum(dtype=np.int32)), shape)
