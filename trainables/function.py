"""Adapts a user's `train(config, seed)` function to the trainer protocol."""

import copy
import inspect
import math
import traceback
from annotationlib import Format
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, cast

from trainables.errors import BadInput, is_resource_error
from trainables.protocol import Member, Outcome, Trainer, extract_numbers

TrainFunction = Callable[..., Any]  # takes config, seed and optionally checkpoint


def get_signature(function: TrainFunction) -> inspect.Signature:
    """Return the signature, allowing annotations that are imported only for type checking."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def get_function_name(function: TrainFunction) -> str:
    """Return the name of a function, of a partial's wrapped function, or of a callable's class."""
    while isinstance(function, partial) and not hasattr(function, "__name__"):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


class Call:
    """One call of the training function, with the metrics that it has reported so far.

    Checkpoints store `steps`, `last`, `curves`, `error` and `ended` by name.
    """

    def __init__(self, function: TrainFunction, member: Member, **kwargs: Any) -> None:
        self.steps = 0  # the number of reports yielded
        self.last: dict[str, float] = {}  # the latest value of each metric
        self.curves: dict[str, dict[int, float]] = defaultdict(dict)
        self.error: str | None = None
        self.ended = False
        self._reports = self._generate_reports(function, member, kwargs)

    def advance(self, target_steps: float = math.inf) -> None:
        """Run until the function ends or has yielded `target_steps` reports in total."""
        try:
            while not self.ended and self.steps < target_steps:
                self.record_report(next(self._reports))
        except (Exception, SystemExit) as error:
            if is_resource_error(error):
                raise
            self.error = traceback.format_exc()
            self.ended = True
        finally:
            if self.ended:
                self.close()

    def record_report(self, report: Any) -> None:
        if not isinstance(report, Mapping):
            raise TypeError(
                f"expected a dict of metrics such as {{'score': 0.5}}, not {report!r:.80}"
            )
        numbers = extract_numbers(report)
        for name in report.keys() - numbers.keys():
            self.last.pop(name, None)  # do not report a stale value from an earlier step
        self.last |= numbers
        if not self.ended:
            for name, value in numbers.items():
                self.curves[name][self.steps] = value
            self.steps += 1

    def close(self) -> None:
        self._reports.close()

    def outcome(self) -> Outcome:
        return Outcome({} if self.error else self.last, self.curves, error=self.error)

    def _generate_reports(
        self, function: TrainFunction, member: Member, kwargs: dict[str, Any]
    ) -> Generator[Any]:
        """Yield each report, then set `ended` and yield the return value."""
        return_value = function(copy.deepcopy(member.config), member.seed, **kwargs)
        if isinstance(return_value, Iterator):
            return_value = yield from cast(Generator[Any, None, Any], return_value)
            return_value = {} if return_value is None else return_value
        self.ended = True
        yield return_value


class FunctionTrainer(Trainer):
    def __init__(self, function: TrainFunction, defaults: Mapping[str, Any], **kwargs: Any) -> None:
        """`kwargs` are passed to `function` after the config and the seed."""
        self.name = get_function_name(function)
        self.defaults = dict(defaults)
        self._function = function
        self._kwargs = kwargs
        try:
            get_signature(function).bind({}, 0, **kwargs)
        except TypeError as error:
            raise BadInput(f"{self.name} must be callable as f(config, seed): {error}.") from None

    def train(self, members: Sequence[Member], device: str) -> list[Outcome]:
        calls = [Call(self._function, member, **self._kwargs) for member in members]
        for call in calls:
            call.advance()
        return [call.outcome() for call in calls]
