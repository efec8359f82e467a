"""What a run prints: log messages, progress and the summary."""
