"""Adapts a generator with a known step count to a trainer that can be pruned and resumed."""

import math
import pickle
from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any, Self

import cloudpickle

from trainables.errors import BadInput, CheckpointError
from trainables.function import Call, FunctionTrainer, TrainFunction, get_signature
from trainables.protocol import Config, LongTrainer, Member, Outcome, Run

CHECKPOINT_KEY = "checkpoint"  # the name of the function's parameter, and of the key in its reports
GRACE_FRACTION = 0.3


def takes_checkpoint(function: TrainFunction) -> bool:
    """Return whether `function` has a `checkpoint` parameter for resuming.

    A parameter with a default other than None, such as a pretrained model's name, does not count.
    """
    parameter = get_signature(function).parameters.get(CHECKPOINT_KEY)
    return parameter is not None and (
        parameter.default is None or parameter.default is parameter.empty
    )


class GeneratorTrainer(FunctionTrainer, LongTrainer):
    learns_suddenly = False

    def __init__(
        self, function: TrainFunction, defaults: Mapping[str, Any], steps: int | str
    ) -> None:
        """`steps` is the number of reports that it yields, or the field that holds that number."""
        self.resumes = takes_checkpoint(function)
        kwargs = {CHECKPOINT_KEY: None} if self.resumes else {}
        super().__init__(function, defaults, **kwargs)
        self._steps = steps

    def prepared(self, configs: Sequence[Config]) -> Self:
        for config in configs:
            steps = self._get_step_count(config)
            if not isinstance(steps, Real) or steps < 1 or steps % 1:
                raise BadInput(
                    "`steps` takes a whole number above 0, or the name of a field that holds one, "
                    f"not {self._steps if steps is None else steps!r}."
                )
        return self

    def grace(self, config: Config) -> float:
        return GRACE_FRACTION

    def start(self, member: Member, device: str, checkpoint: bytes | None = None) -> Run:
        step_count = self._get_step_count(member.config)
        return _GeneratorRun(self._function, member, step_count, self._kwargs, checkpoint)

    def _get_step_count(self, config: Config) -> Any:
        return config.get(self._steps) if isinstance(self._steps, str) else self._steps


class _GeneratorRun(Run):
    def __init__(
        self,
        function: TrainFunction,
        member: Member,
        step_count: int,
        kwargs: Mapping[str, Any],
        checkpoint: bytes | None,
    ) -> None:
        self._step_count = step_count
        self._segment_start = 0
        self._create_call = partial(_CheckpointingCall, function, member, **kwargs)
        self._call = self._create_call()
        # True from a restore until the restored call has completed a step.
        self._is_restore_unverified = False
        if checkpoint:
            self._restore_checkpoint(*pickle.loads(checkpoint))

    def _restore_checkpoint(self, progress: dict[str, Any], state: bytes | None) -> None:
        kwargs = {CHECKPOINT_KEY: pickle.loads(state)} if state else {}
        self._call = self._create_call(**kwargs)
        # Older checkpoints also have a "python" key, which becomes an unused attribute.
        vars(self._call).update(progress, state=state, saved_steps=progress["steps"])
        self._is_restore_unverified = True

    def advance(self, share: float) -> None:
        target_steps = math.ceil(share * self._step_count - 1e-9) if share < 1 else math.inf
        self._segment_start = self._call.steps
        self._call.advance(target_steps)
        if self._call.steps > self._segment_start:
            self._is_restore_unverified = False
        # An error before the first step suggests a checkpoint from different code.
        if self._is_restore_unverified and self._call.error:
            raise CheckpointError(self._call.error)

    def has_ended(self) -> bool:
        return self._call.ended

    def close(self) -> None:
        self._call.close()

    def checkpoint(self) -> bytes:
        return self._call.checkpoint()

    def outcome(self) -> Outcome:
        outcome = self._call.outcome()
        # To the pruner, a stale score from an earlier segment would look like a plateau.
        if not self._call.ended:
            for name, curve in outcome.curves.items():
                if max(curve, default=-1) < self._segment_start:
                    outcome.metrics.pop(name, None)
        return outcome


class _CheckpointingCall(Call):
    """A call that keeps the latest checkpoint that the function has yielded."""

    def __init__(self, function: TrainFunction, member: Member, **kwargs: Any) -> None:
        super().__init__(function, member, **kwargs)
        self.resumes = CHECKPOINT_KEY in kwargs
        self.state: bytes | None = None  # the latest checkpoint that the function yielded
        self.saved_steps = 0

    def record_report(self, report: Any) -> None:
        if not (self.resumes and isinstance(report, Mapping) and CHECKPOINT_KEY in report):
            super().record_report(report)
            return
        super().record_report(
            {name: value for name, value in report.items() if name != CHECKPOINT_KEY}
        )
        if report[CHECKPOINT_KEY] is not None:
            # Pickle it now, because the next step mutates its tensors.
            self.state = cloudpickle.dumps(report[CHECKPOINT_KEY])
            self.saved_steps = self.steps

    def checkpoint(self) -> bytes:
        if self.ended:
            names = "steps", "last", "curves", "error", "ended"
            return pickle.dumps(({name: getattr(self, name) for name in names}, None))
        if self.state is None:
            return b""  # the training restarts from the beginning
        curves = self.curves.copy()
        for name, curve in self.curves.items():
            curves[name] = {step: value for step, value in curve.items() if step < self.saved_steps}
        last = {name: curve[max(curve)] for name, curve in curves.items() if curve}
        progress = {"steps": self.saved_steps, "last": last, "curves": curves}
        return pickle.dumps((progress, self.state))
