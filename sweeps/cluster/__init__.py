"""Run a sweep on a cluster that was launched with `ray up`, and download its results."""
