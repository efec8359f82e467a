"""Suggesting each trial's parameters, reporting its result to Optuna, and pruning."""
