"""The validated form of a sweep, which the engine runs."""

import time
from dataclasses import dataclass, field

import numpy as np

from analysis.schema import SweepSpec
from sweeps.engine.options import RunOptions
from trainables.protocol import Config, Trainer


@dataclass(frozen=True, kw_only=True)
class Plan(RunOptions):
    """What to train, with the resolved value of each run option."""

    description: SweepSpec
    trainer: Trainer
    starting_points: tuple[Config, ...]
    # The fields that the user fixed. Trainer.resolve derives the others for each trial.
    settings: Config = field(compare=False)
    start_time: float = field(default_factory=time.monotonic, compare=False)

    # Resolving narrows the types of these options. `field()` removes the inherited default.
    trials: int = field()
    sampler: str = field()
    timeout: float = field()  # In seconds; infinite if there is no limit.
    trial_timeout: float = field()  # Likewise, for one trial on all seeds of the search.
    include: tuple[str, ...] = field()

    def resolve_config(self, params: Config) -> Config:
        """Return the full config of the trial with these searched values, or raise BadInput."""
        config = self.trainer.resolve(self.settings | params)
        return {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in config.items()
        }
