"""Models, environments and metrics. This package does not import Ray, Optuna or MLflow."""
