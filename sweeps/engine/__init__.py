"""Runs a plan: search, execution on Ray Tune, storage and publishing. It imports no model."""
