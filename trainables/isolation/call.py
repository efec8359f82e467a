"""What runs in a call process: requests from the actor, applied to this process's trainer."""

import faulthandler
import os
import pickle
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, cast

import cloudpickle

from trainables.errors import CheckpointError, is_resource_error
from trainables.isolation.preloading import find_preloadable_modules
from trainables.protocol import LongTrainer, Member, Outcome, Run, Trainer


class Response(NamedTuple):
    value: Any
    imported_modules: list[str]  # for the template to import before it forks again
    traceback: str = ""
    error_type: str = ""
    is_resource_error: bool = False


class RunState(NamedTuple):
    outcome: Outcome | None  # None unless it was requested or the run has ended
    checkpoint: bytes
    has_ended: bool


class TrainerHost:
    """The methods that an actor can request."""

    def __init__(self, load_trainer: Callable[[], Trainer]) -> None:
        self._load_trainer = load_trainer
        self._run: Run | None = None

    def train_members(self, members: list[Member], device: str) -> list[Outcome]:
        outcomes = list(self._load_trainer().train(members, device))
        if len(outcomes) != len(members) or not all(isinstance(o, Outcome) for o in outcomes):
            raise TypeError(f"train must return one Outcome for each member: {outcomes!r:.200}")
        return outcomes

    def start_run(self, member: Member, device: str, checkpoint: bytes | None) -> None:
        trainer = cast(LongTrainer, self._load_trainer())
        try:
            self._run = trainer.start(member, device, checkpoint)
        except Exception as error:
            if checkpoint and not is_resource_error(error):
                raise CheckpointError from error
            raise

    def advance_run(self, fraction: float, needs_outcome: bool, needs_checkpoint: bool) -> RunState:
        assert self._run is not None
        self._run.advance(fraction)
        has_ended = fraction >= 1 or self._run.has_ended()
        outcome = self._run.outcome() if needs_outcome or has_ended else None
        return RunState(outcome, self._run.checkpoint() if needs_checkpoint else b"", has_ended)

    def close(self) -> None:
        if self._run is not None:
            self._run.close()


def serve_requests(descriptors: list[int], load_trainer: Callable[[], Trainer]) -> None:
    """Answer requests until the actor disconnects. `descriptors`: channel, stdout and stderr."""
    channel_descriptor, *output_descriptors = descriptors
    os.set_inheritable(channel_descriptor, False)
    redirect_output(*output_descriptors)
    faulthandler.enable()
    channel, host, module_count = (
        Connection(channel_descriptor),
        TrainerHost(load_trainer),
        len(sys.modules),
    )
    with suppress(EOFError, ConnectionError):
        variables, priority = channel.recv()
        os.environ.update(variables)
        with suppress(PermissionError):
            os.setpriority(os.PRIO_PROCESS, 0, priority)  # Ray's workers yield to the driver
        while True:
            channel.send_bytes(_handle_request(host, channel.recv_bytes(), module_count))
    host.close()


def redirect_output(stdout_descriptor: int, stderr_descriptor: int) -> None:
    """Move these descriptors to 1 and 2, and replace any streams that a notebook installed."""
    for source, target in (stdout_descriptor, 1), (stderr_descriptor, 2):
        os.dup2(source, target)
        os.close(source)
    sys.stdout, sys.stderr = (
        open(target, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
        for target in (1, 2)
    )


def _handle_request(host: TrainerHost, request: bytes, module_count: int) -> bytes:
    try:
        name, args = pickle.loads(request)
        value = getattr(host, name)(*args)
        response = Response(value, find_preloadable_modules(list(sys.modules)[module_count:]))
        return bytes(cloudpickle.dumps(response))
    except BaseException as error:  # also SystemExit and KeyboardInterrupt
        details = traceback.format_exc(), type(error).__name__, is_resource_error(error)
        return pickle.dumps(Response(None, [], *details))
