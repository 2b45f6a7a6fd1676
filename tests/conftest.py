import gc
import os
import random
from collections import defaultdict
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits


def pytest_addoption(parser):
    parser.addoption("--all-cases", action="store_true", help="take no samples of generated cases")


def pytest_collection_modifyitems(config, items):
    """Keep a seeded sample of n cases of each test that is marked `sampled(n)`."""
    grids = defaultdict(list)
    for item in [] if config.getoption("--all-cases") else items:
        if marker := item.get_closest_marker("sampled"):
            grids[item.nodeid.partition("[")[0], *marker.args].append(item)
    dropped = set()
    for (name, n), cases in grids.items():
        dropped.update(random.Random(name).sample(cases, max(len(cases) - n, 0)))
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]


def pytest_collection_finish():
    """Spare the garbage collector the modules and test cases, which last for the whole run."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session", autouse=True)
def _one_thread_in_each_worker():
    """Workers that each start BLAS's threads fight for the cores. Tests of threads ask for more."""
    with threadpool_limits(1 if "PYTEST_XDIST_WORKER" in os.environ else None):
        yield


@pytest.fixture(scope="session")
def all_cases(pytestconfig):
    """Whether a test that loops over seeds should take all of them."""
    return pytestconfig.getoption("--all-cases")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which are not part of the project."""
    folder = os.environ.get("SVM_CVX_DATA")
    if not folder:
        pytest.skip("SVM_CVX_DATA does not name the folder of public data sets")
    return Path(folder)
