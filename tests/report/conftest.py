"""Result folders with figures that a test chooses, written through the real store."""

import io

import numpy as np
import pytest

from jgraphatk.sweeps.jobs import Job, Outcome
from jgraphatk.sweeps.store import Store

SIZE = {"injected_nodes": 15, "injected_edges": 30, "injected_features": 260, "defense_cost": 0.0}
SEEN = {"detect_auroc": 0.97, "detect_recall": 0.6, "detect_auroc_feature_count": 0.99}
CLEAN = {"backdoor": {"auc_clean": 0.9, "ap_clean": 0.91}, "inject": {"accuracy_clean": 0.8}}
ATTACKED = {
    "backdoor": {
        "auc_backdoored": 0.89,
        "ap_backdoored": 0.9,
        "poisoned_pairs": 15,
        "asr": 0.9,
        "asr_no_trigger": 0.4,
        "asr_clean_model": 0.7,
        "asr_clean_model_no_trigger": 0.4,
        "asr_at_fpr5": 0.5,
        "asr_at_fpr5_clean_model": 0.3,
        "realised_fpr": 0.05,
    },
    "inject": {"accuracy_attacked": 0.7, "accuracy_random": 0.79, "homophily_shift": 0.002},
}
CLEAN["flip"], ATTACKED["flip"] = CLEAN["inject"], ATTACKED["inject"]


def add_trials(folder, config, seeds=(0, 1, 2), error="", observations=None, origin=None, **figures):
    """Stores one trial per seed. A figure is one value for all seeds, or one for each."""
    store, file = Store(folder), io.BytesIO()
    store.create()
    np.savez(file, **observations or {})
    record = CLEAN[config.task] | (
        dict.fromkeys(SIZE, 0) if config.attack == "none" else SIZE | SEEN | ATTACKED[config.task]
    )
    for index, seed in enumerate(seeds):
        own = {name: np.broadcast_to(value, len(seeds))[index].item() for name, value in figures.items()}
        job = Job(config, seed, **origin or {})
        store.save(Outcome(job, {} if error else record | own, error, observations=file.getvalue()))


@pytest.fixture(scope="session")
def add():
    return add_trials
