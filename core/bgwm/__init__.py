"""The bisimulation-grounded world model (BGWM) and its baselines, trained in populations."""
