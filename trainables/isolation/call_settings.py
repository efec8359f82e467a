"""The settings that each call process applies first, because a fork resets or duplicates them."""

import multiprocessing
import os
import random
import signal
import sys
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from typing import Any, NoReturn, Self

import numpy as np

from trainables.isolation import script, unguarded_main

# torch's own initial seeds are random 53-bit or 64-bit numbers.
MAX_USER_SEED = 2**40


@dataclass(frozen=True)
class CallSettings:
    random_states: dict[str, Any]  # by library, for the global generators that the script seeded
    uses_spawn: bool
    can_import_script: bool  # without running its sweep again

    @classmethod
    def from_script(cls) -> Self:
        uses_spawn = multiprocessing.get_start_method(allow_none=True) == "spawn"
        return cls(_get_seeded_states(), uses_spawn, script.is_inside_main_guard())

    def apply_to_process(self) -> None:
        self._set_random_states()
        # Python's default start method imports the script again, which repeats its side effects.
        multiprocessing.set_start_method("spawn" if self.uses_spawn else "fork", force=True)
        if forkserver := sys.modules.get("multiprocessing.forkserver"):
            forkserver._forkserver.__init__()  # the driver's server is not this process's child
        if not self.can_import_script:
            sys.modules["__main__"].__spec__ = ModuleSpec(unguarded_main.__name__, None)
            os.environ[unguarded_main.CALL_PID_VARIABLE] = str(os.getpid())
            signal.signal(unguarded_main.ERROR_SIGNAL, _raise_missing_guard_error)

    def _set_random_states(self) -> None:
        """As in a new run of the script, a generator that it did not seed gets new entropy."""
        if "random" in self.random_states:
            random.setstate(self.random_states["random"])
        if "numpy" in self.random_states:
            np.random.set_state(self.random_states["numpy"])
        else:
            np.random.seed()
        if "torch" in self.random_states:
            torch = sys.modules["torch"]
            seed, state = self.random_states["torch"]
            torch.manual_seed(seed)  # also for CUDA
            torch.set_rng_state(torch.from_numpy(state))
        elif "torch" in sys.modules:
            sys.modules["torch"].default_generator.seed()


def _get_seeded_states() -> dict[str, Any]:
    states: dict[str, Any] = {}
    if np.random.get_bit_generator().seed_seq is None:  # np.random.seed clears it
        states["numpy"] = np.random.get_state()
    if (torch := sys.modules.get("torch")) and torch.initial_seed() < MAX_USER_SEED:
        states["torch"] = torch.initial_seed(), torch.get_rng_state().numpy()
    # The `random` module does not record whether it was seeded.
    modules = (
        sys.modules["__main__"],
        *filter(script.is_project_module, script.find_imported_modules()),
    )
    if states or any("random.seed(" in text for m in modules for text in script.read_source(m)):
        states["random"] = random.getstate()
    return states


def _raise_missing_guard_error(*_: object) -> NoReturn:
    raise RuntimeError(
        "A process started with 'spawn' or 'forkserver' needs a class or function of the script, "
        "but importing the script would run the sweep again. Start the sweep under "
        '`if __name__ == "__main__":`, move the definition to a module, or use the default start '
        "method."
    )
