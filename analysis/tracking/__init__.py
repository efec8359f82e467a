"""Reading sweeps from MLflow, and the keys under which they are stored there."""
