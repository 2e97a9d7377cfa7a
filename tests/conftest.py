import gc
import os
from importlib.metadata import version

# Before JAX starts: several CPU devices, and quick compilation, which is where small tests spend their time.
os.environ["JAX_PLATFORMS"] = os.environ.get("JAX_PLATFORMS", "cpu")
os.environ["JAX_NUM_CPU_DEVICES"] = "4"
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"
# For JAX_PLATFORMS=cuda,cpu: full precision, no tuning, and room for the other test processes.
os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "float32"
os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false"
if version("jaxlib").startswith(
    "0.10."
):  # Its older code generator, which later releases lack, takes half the time.
    os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import hypothesis
import jax
import pytest

from jgraphatk import data
from jgraphatk.data.named.downloads import data_folder
from jgraphatk.errors import SettingError

gc.set_threshold(50_000)  # Tracing makes millions of lasting objects, which Python would search many times.
hypothesis.settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
hypothesis.settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption(
        "--require-data", action="store_true", help="fail, rather than skip, without the real graphs"
    )


def pytest_configure(config):
    # Named in pyproject.toml, this class would import JAX before the lines above have run.
    config.addinivalue_line("filterwarnings", "error::jax.experimental.sparse.SparseEfficiencyWarning")
    config.addinivalue_line("markers", "exact: compares two runs bit for bit, which only a CPU promises")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("exact") and jax.default_backend() != "cpu":
        pytest.skip("an accelerator adds in any order")
    return (yield from _skipping_for_lack_of_devices())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from _skipping_for_lack_of_devices())


def _skipping_for_lack_of_devices():
    try:
        return (yield)
    except SettingError as error:
        if jax.default_backend() != "cpu" and "devices were asked for" in str(error):
            pytest.skip(str(error))
        raise


@pytest.fixture(scope="session")
def small_graph():
    """The graph that most tests share, so that they also share compilations."""
    return data.synthetic(nodes=200, mean_degree=6.0, features=96, classes=3, words_per_node=12)


@pytest.fixture(scope="session")
def real_data(request):
    """The folder that holds the six benchmark graphs. Tests never download."""
    folder = data_folder()
    if not (folder / "ms_academic_phy.npz").exists():
        give_up = pytest.fail if request.config.getoption("--require-data") else pytest.skip
        give_up("the benchmark graphs are absent; set JGRAPHATK_DATA_DIR to their folder")
    return folder
