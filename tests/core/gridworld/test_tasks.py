import numpy as np
import pytest

from core.gridworld import rules
from core.gridworld.drawing import pixels, tiles
from core.gridworld.factors import FACTOR_NAMES, factors
from core.gridworld.scatter import novel_starts, shared_states
from core.gridworld.tasks import TASKS
from core.gridworld.world import World

DOOR_KEY = TASKS["MiniGrid-DoorKey-6x6-v0"]


def columns(states):
    return dict(zip(FACTOR_NAMES, factors(states).T.astype(int), strict=True))


@pytest.mark.parametrize(
    "env_id",
    ["latentsweep/BlockedDoorKey-6x6-v0", "MiniGrid-BlockedUnlockPickup-v0", DOOR_KEY.id],
)
def test_a_solution_completes_each_subgoal_on_its_way(env_id):
    whole = TASKS[env_id]
    for seed in range(10):
        script = rules.solution(World(whole, seed).state, whole.aim)
        lengths = []
        for task in [*whole.subgoals, whole]:
            world = World(task, seed)
            assert not rules.ACHIEVED[task.aim](world.state)
            reward = next(r for r, solved, _ in map(world.step, script) if solved)
            assert reward == pytest.approx(1 - 0.9 * world.steps / world.max_steps)
            lengths.append(world.steps)
        assert lengths == sorted(set(lengths))


def test_padding_is_black_and_moves_nothing():
    states = shared_states(DOOR_KEY, 20)
    padded = pixels(tiles(states, (8, 11)))
    assert padded.shape == (20, 64, 88, 3)
    np.testing.assert_array_equal(padded[:, :48, :48], pixels(tiles(states, (6, 6))))
    assert not padded[:, 48:].any() and not padded[:, :, 48:].any()


def test_shared_states_cover_every_stage_and_are_reachable():
    seen = columns(shared_states(DOOR_KEY, 500))
    locked = seen["door_locked"] == 1
    assert 0.4 < locked.mean() < 0.6
    assert (seen["agent_x"] < seen["door_x"])[locked].all()
    assert (seen["key_x"] < seen["door_x"])[locked].all()
    assert (seen["agent_x"] > seen["door_x"]).any()
    assert set(seen["target_x"]) == {4}


def test_novel_starts_are_solvable_and_unlike_trainings():
    starts = novel_starts(DOOR_KEY, 100)
    seen = columns(starts)
    assert all(rules.solution(start, "ReachGoal") for start in starts)
    assert ((seen["target_x"] != 4) | (seen["target_y"] != 4)).mean() > 0.8
    assert ((seen["agent_x"] > seen["door_x"]) & (seen["door_locked"] == 1)).any()


def test_the_gaps_of_four_rooms_are_its_openings():
    for state in shared_states(TASKS["MiniGrid-FourRooms-v0"], 50):
        kinds = np.frombuffer(state.cells.translate(rules.KIND), np.uint8).reshape(19, 19)
        seen = {name: value[0] for name, value in columns([state]).items()}
        assert seen["north_gap"] < 9 < seen["south_gap"] and seen["west_gap"] < 9 < seen["east_gap"]
        assert (kinds[[seen["north_gap"], seen["south_gap"]], 9] != rules.WALL).all()
        assert (kinds[9, [seen["west_gap"], seen["east_gap"]]] != rules.WALL).all()
