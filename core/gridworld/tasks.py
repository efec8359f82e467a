"""The tasks by id. Importing them imports no library."""

from dataclasses import dataclass, replace
from typing import Literal

Family = Literal["DoorKey", "FourRooms", "BlockedUnlockPickup", "BlockedDoorKey"]
Aim = Literal["UnblockDoor", "PickUpKey", "OpenDoor", "ReachGoal", "PickUpBox"]

# In the order of a solution. The last is the family's own task.
AIMS: dict[Family, tuple[Aim, ...]] = {
    "DoorKey": ("PickUpKey", "OpenDoor", "ReachGoal"),
    "FourRooms": ("ReachGoal",),
    "BlockedUnlockPickup": ("UnblockDoor", "PickUpKey", "OpenDoor", "PickUpBox"),
    "BlockedDoorKey": ("UnblockDoor", "PickUpKey", "OpenDoor", "ReachGoal"),
}


@dataclass(frozen=True)
class Task:
    family: Family
    height: int
    width: int
    aim: Aim
    actions = 7

    @property
    def name(self) -> str:
        size = f"-{self.width}x{self.height}" if self.family.endswith("DoorKey") else ""
        aim = "" if self.aim == AIMS[self.family][-1] else f"-{self.aim}"
        return f"{self.family}{size}{aim}"

    @property
    def id(self) -> str:
        stock = self.family != "BlockedDoorKey" and self.aim == AIMS[self.family][-1]
        return f"MiniGrid-{self.name}-v0" if stock else f"latentsweep/{self.name}-v0"

    @property
    def subgoals(self) -> list["Task"]:
        """The tasks that a solution of this one completes on its way."""
        aims = AIMS[self.family]
        return [replace(self, aim=aim) for aim in aims[: aims.index(self.aim)]]


@dataclass(frozen=True)
class FaramaTask:
    """Any other registered task, which runs on Farama's own environment."""

    id: str
    height: int
    width: int
    actions: int


AnyTask = Task | FaramaTask

_WHOLE_TASKS = [
    *(Task("DoorKey", size, size, "ReachGoal") for size in (5, 6, 8, 16)),
    Task("FourRooms", 19, 19, "ReachGoal"),
    Task("BlockedUnlockPickup", 6, 11, "PickUpBox"),
    *(Task("BlockedDoorKey", size, size, "ReachGoal") for size in (6, 8)),
]
TASKS = {task.id: task for whole in _WHOLE_TASKS for task in [whole, *whole.subgoals]}
