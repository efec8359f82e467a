"""What a call's spawned children import in place of a notebook or a script without a main guard."""

import os
import signal
import sys

CALL_PID_VARIABLE = "LATENTSWEEP_CALL_PID"
ERROR_SIGNAL = signal.SIGUSR2
_UNPICKLERS = "multiprocessing", "concurrent"  # other callers only probe for an attribute


def __getattr__(name: str) -> object:
    # A pool would replace its failed worker forever, so the call itself has to raise the error.
    caller = sys._getframemodulename(1) or ""
    if __name__ == "__mp_main__" and not name.startswith("__") and caller.startswith(_UNPICKLERS):
        os.kill(int(os.environ[CALL_PID_VARIABLE]), ERROR_SIGNAL)
    raise AttributeError(f"{name!r} of the script is not available in a spawned process")
