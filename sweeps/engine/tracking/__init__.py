"""Publishing a sweep's records and provenance to MLflow."""
