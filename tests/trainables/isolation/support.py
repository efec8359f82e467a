"""Calls a script's function through a template, without Ray."""

import json
import os
import sys
from contextlib import ExitStack

from trainables.function import FunctionTrainer
from trainables.isolation.client import CallProcess, TimeBudget
from trainables.isolation.template import Snapshot, fork_template, restore_template
from trainables.protocol import Member, Trainer


def open_template(stack, mode, function, thread_count=1):
    trainer = function if isinstance(function, Trainer) else FunctionTrainer(function, {})
    if mode == "fork":
        return stack.enter_context(fork_template(trainer, thread_count))[0]
    snapshot = Snapshot.from_script(trainer, thread_count, dict(os.environ))
    return stack.enter_context(restore_template(snapshot))


def call_function(address, config=None, timeout=60):
    """Return the call's metrics, or the traceback of the function's error."""
    with CallProcess(address, TimeBudget(timeout)) as process:
        (outcome,) = process.call_method("train_members", [Member(config or {}, 0)], "cpu")
    return outcome.error or outcome.metrics


def write_results(function, configs, thread_count=1):
    """Call `function` on each config, in the mode that the script's first argument names."""
    with ExitStack() as stack, open("results.json", "w") as file:  # noqa: PTH123
        address = open_template(stack, sys.argv[1], function, thread_count)
        json.dump([call_function(address, config) for config in configs], file)
