import gc
import os
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits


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
def public_data():
    """The folder of public data sets, which are not part of the project."""
    folder = os.environ.get("SVM_CVX_DATA")
    if not folder:
        pytest.skip("SVM_CVX_DATA does not name the folder of public data sets")
    return Path(folder)
