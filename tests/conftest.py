import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which are not part of the project."""
    folder = os.environ.get("SVM_CVX_DATA")
    if not folder:
        pytest.skip("SVM_CVX_DATA does not name the folder of public data sets")
    return Path(folder)
