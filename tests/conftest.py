import os

import pytest

# For the MLflow clients and servers that tests create themselves.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


@pytest.fixture(autouse=True, scope="session")
def clear_inherited_targets():
    """Keep the tests' sweeps off any cluster or tracking server that the environment names."""
    os.environ["RAY_ADDRESS"] = "local"
    os.environ.pop("MLFLOW_TRACKING_URI", None)
