from contextlib import ExitStack
from unittest import mock

import pytest


@pytest.fixture(scope="module")
def plan_from_argv():
    """Return a function that runs Sweep.main in this process and returns its Plan."""

    def run_main(sweep, argv):
        with (
            mock.patch("sweeps.cluster.routing.run_plan", return_value=0) as run_plan,
            mock.patch("sys.argv", ["script.py"]),
            mock.patch("__main__.__spec__", None),
            pytest.raises(SystemExit) as exit_info,
        ):
            sweep.main(argv)
        if exit_info.value.code:
            raise exit_info.value
        return run_plan.call_args.args[0]

    # A command would change this process-wide state.
    with ExitStack() as stack:
        for target in "signal.signal", "gc.freeze", "gc.set_threshold", "sys.unraisablehook":
            stack.enter_context(mock.patch(target))
        yield run_main
