"""Learning factored representations of MiniGrid from pixels, beside PPO."""
