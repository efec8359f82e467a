import shutil

import pytest

from analysis.tracking.locations import build_sqlite_uri
from analysis.tracking.reader import create_client


@pytest.fixture(scope="session")
def empty_mlflow_database(tmp_path_factory):
    path = tmp_path_factory.mktemp("mlflow") / "mlflow.db"
    create_client(build_sqlite_uri(path))
    return path


@pytest.fixture
def tracked_root(tmp_path, empty_mlflow_database):
    """A store with a copy of an empty MLflow database, because creating one takes seconds."""
    shutil.copy(empty_mlflow_database, tmp_path)
    return tmp_path
