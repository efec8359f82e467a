"""The built-in trainers by name."""

from trainables.bgwm import BGWM
from trainables.factored import Factored
from trainables.protocol import Trainer

BUILT_IN_TRAINERS: dict[str, Trainer] = {trainer.name: trainer for trainer in [BGWM(), Factored()]}
