import gymnasium
import minigrid.wrappers as wrappers
import numpy as np
import pytest

from core.gridworld import make_vector_env, rules
from core.gridworld.catalogue import find_task, make_world
from core.gridworld.drawing import pixels, tiles
from core.gridworld.factors import FACTOR_NAMES
from core.gridworld.tasks import TASKS
from core.gridworld.world import World

STOCK = [env_id for env_id in TASKS if env_id.startswith("MiniGrid")]


def farama(env_id):
    return wrappers.ImgObsWrapper(wrappers.RGBImgObsWrapper(gymnasium.make(env_id), tile_size=8))


def assert_same(ours, theirs):
    for mine, reference in zip(ours[:-1], theirs[:-1], strict=True):
        np.testing.assert_array_equal(mine, reference)


@pytest.mark.parametrize("env_id", STOCK)
def test_random_episodes_and_their_resets_are_faramas(env_id):
    ours = make_vector_env(env_id, 2)
    theirs = gymnasium.vector.SyncVectorEnv([lambda: farama(env_id)] * 2)
    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space
    assert_same(ours.reset(seed=[11, 4]), theirs.reset(seed=[11, 4]))
    rng = np.random.default_rng(0)
    for _ in range(min(700, 2 * World(TASKS[env_id], 0).max_steps + 5)):
        actions = rng.integers(7, size=2)
        assert_same(ours.step(actions), theirs.step(actions))
    assert_same(ours.reset(), theirs.reset())
    assert_same(ours.reset(seed=7), theirs.reset(seed=7))


@pytest.mark.parametrize("env_id", [env_id for env_id in STOCK if "16x16" not in env_id])
@pytest.mark.parametrize("seed", range(4))
def test_solving_episodes_are_faramas(env_id, seed):
    script = rules.solution(World(TASKS[env_id], seed).state, TASKS[env_id].aim)
    ours, theirs = make_vector_env(env_id, 1), farama(env_id)
    np.testing.assert_array_equal(ours.reset(seed=seed)[0][0], theirs.reset(seed=seed)[0])
    for action in script:
        result = theirs.step(action)
        assert_same([part[0] for part in ours.step([action])[:-1]] + [None], result)
    assert result[1] > 0 and result[2]


@pytest.mark.parametrize("seed", range(6))
def test_random_play_beyond_the_door_is_faramas(seed):
    """There the door closes and opens again, and the box can be destroyed."""
    env_id = "MiniGrid-BlockedUnlockPickup-v0"
    script = rules.solution(World(TASKS[env_id], seed).state, "PickUpBox")[:-1]
    ours, theirs = make_vector_env(env_id, 1), farama(env_id)
    ours.reset(seed=seed), theirs.reset(seed=seed)
    wandering = np.random.default_rng(seed).choice([0, 1, 2, 2, 2, 3, 4, 5], 200)
    for action in [*script, rules.TOGGLE, *wandering]:
        *parts, info = ours.step([action])
        assert_same([part[0] for part in parts] + [None], theirs.step(action))
    world, seen = theirs.unwrapped, dict(zip(FACTOR_NAMES, info["factors"][0], strict=True))
    door = world.grid.get(seen["door_x"], seen["door_y"])
    assert (seen["agent_x"], seen["agent_y"]) == tuple(world.agent_pos)
    assert (seen["direction"], seen["door_open"]) == (world.agent_dir, door.is_open)
    assert seen["holding_key"] == (getattr(world.carrying, "type", None) == "key")
    assert seen["target_x"] == seen["door_locked"] == 0


@pytest.mark.parametrize(
    "name",
    ["Empty-5x5", "Dynamic-Obstacles-6x6", "LavaGapS5", "KeyCorridorS3R1", "GoToDoor-5x5"],
)
def test_any_other_task_is_drawn_as_farama_draws_it(name):
    task = find_task(f"MiniGrid-{name}-v0")
    world, canvas = make_world(task, 1), (task.height, task.width)
    for action in np.random.default_rng(0).integers(task.actions, size=150):
        if any(world.step(action)[1:]):
            world.reset()
        (frame,) = pixels(tiles([world.state], canvas))
        np.testing.assert_array_equal(frame, world.inner.get_frame(tile_size=8))
    assert make_vector_env(task.id, 2).reset(seed=0)[0].shape == (2, *frame.shape)


def test_misuse_is_named():
    with pytest.raises(ValueError, match="cannot make Pong"):
        make_vector_env("Pong", 1)
    env = make_vector_env(STOCK[0], 2)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step([0, 0])
    with pytest.raises(ValueError, match="3 seeds"):
        env.reset(seed=[1, 2, 3])
    env.reset()
    for actions in [0], [0, 7], [-1, 0], [0.5, 1]:
        with pytest.raises(ValueError, match="2 actions from 0 to 6"):
            env.step(actions)
