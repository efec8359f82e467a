"""BGWM with custom arrays, files, environments and losses."""

import math
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch

from core.bgwm.config import BGWMConfig
from core.bgwm.dataset import build_dataset
from core.bgwm.environment import GymnasiumSimulator
from core.bgwm.exported import Encoder
from core.bgwm.offline_dataset import OfflineDataset
from core.bgwm.relevance import RelevanceEstimator
from core.bgwm.trajectories import InvalidDataError
from sweeps.alpha_beta import sweep as alpha_beta
from sweeps.engine.storage.compatibility import list_differences
from sweeps.planning import make_plan
from trainables import BGWM, Member
from trainables.errors import BadInput


def generate_transitions(row_count=1000):
    """Return one long episode: a position that three actions control, and two noise columns."""
    rng = np.random.default_rng(0)
    actions = rng.integers(3, size=row_count)
    frames = np.zeros((row_count + 1, 3))
    for row, action in enumerate(actions):
        frames[row + 1] = 0.9 * frames[row] + [action - 1, *rng.normal(size=2)]
    return {
        "observations": frames[:-1].copy(),
        "actions": actions,
        "rewards": frames[:-1, 0] * 2,
        "next_observations": frames[1:].copy(),
    }


def train_member(trainer, seed=0, **settings):
    config = trainer.resolve({"method": "bgwm_plus", "epochs": 20} | settings)
    return trainer.prepared([config]).train([Member(config, seed)], "cpu")[0]


def load_encoder(outcome):
    return Encoder({name: torch.from_numpy(array) for name, array in outcome.weights.items()})


def test_relevant_column_is_learned_at_any_scale():
    data = generate_transitions()
    rescaled = data | {
        name: data[name] * [1e-4, 1e6, 1] + [1e3, 0, -5]
        for name in ("observations", "next_observations")
    }
    first = train_member(BGWM(data))
    second = train_member(BGWM(rescaled | {"rewards": data["rewards"] * 1e5}))
    assert first.metrics["estimated_selectivity"] > 0.9
    assert second.metrics == pytest.approx(first.metrics, abs=0.01)
    latents = load_encoder(second)(rescaled["observations"]).detach().numpy()
    assert abs(np.corrcoef(latents[:, latents.std(0).argmax()], data["rewards"])[0, 1]) > 0.98


def test_npz_with_other_names_and_layouts_matches_canonical_arrays(tmp_path):
    data = generate_transitions()
    with (tmp_path / "Walk.NPZ").open("wb") as file:
        np.savez_compressed(
            file,
            Obs=np.asfortranarray(data["observations"]),
            action=data["actions"][:, None].astype("float32"),
            REWARDS=data["rewards"][:, None],
            dones=np.zeros(1000, bool),
            notes=np.array([{}]),
            **{"next-obs": data["next_observations"]},
        )
    from_file = train_member(BGWM(), epochs=1, domain=str(tmp_path / "Walk.NPZ"))
    assert from_file.metrics == pytest.approx(train_member(BGWM(data), epochs=1).metrics)


def test_split_partitions_transitions_into_contiguous_segments():
    data = generate_transitions() | {"rewards": np.arange(1000)}
    splits = [build_dataset(BGWMConfig(domain="x"), seed, OfflineDataset(data)) for seed in (0, 1)]
    for split in splits:
        training, held_out = split.training, split.held_out
        assert sorted([*training.rewards, *held_out.rewards]) == list(range(1000))
        assert len(held_out.rewards) == 200 and held_out.lengths.min() >= 20
        mean, scale = split.normalization.values()
        after = held_out.observations[held_out.start_frames + 1] * scale + mean
        assert after == pytest.approx(data["next_observations"][held_out.rewards.astype(int)])
    assert set(splits[0].held_out.rewards) != set(splits[1].held_out.rewards)


def test_shuffled_transitions_reach_high_selectivity():
    order = np.random.default_rng(0).permutation(1000)
    outcome = train_member(
        BGWM({name: array[order] for name, array in generate_transitions().items()})
    )
    assert outcome.metrics["estimated_selectivity"] > 0.9
    assert all(map(math.isfinite, outcome.metrics.values()))


ARRAY_NAMES = ["observations", "actions", "rewards", "next_observations"]


@pytest.mark.parametrize("name", ARRAY_NAMES)
@pytest.mark.parametrize("value", [np.finfo("f4").max, -9999, 1e30, -np.finfo("f8").max, 32767])
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_sentinel_error_contains_the_row_index(name, value):
    data = {key: array.astype(float) for key, array in generate_transitions().items()}
    data[name][7] = value
    with pytest.raises(
        InvalidDataError, match=rf"^{name}\[7(, 0)?\] in the data is .* far outside"
    ):
        OfflineDataset(data)


@pytest.mark.parametrize("name", ARRAY_NAMES)
def test_an_outlier_row_that_is_no_sentinel_barely_changes_the_score(name):
    data = generate_transitions()
    data["actions"] = data["actions"] + 0.5  # continuous, so that it has a scale
    expected = train_member(BGWM(data)).metrics["estimated_selectivity"]
    data[name][7] = -500
    assert train_member(BGWM(data)).metrics["estimated_selectivity"] == pytest.approx(
        expected, abs=0.05
    )


def test_sparse_one_hot_and_heavy_tailed_columns_load():
    rng = np.random.default_rng(0)
    data = generate_transitions()
    rows = np.arange(1000)
    columns = [rows == 3, 1e9 * (rows % 400 == 5), 1.7e18 + 1e9 * rows, 9000 + rows]
    columns += [*1e3 * rng.standard_cauchy((20, 1000)), *rng.lognormal(0, 4, (20, 1000))]
    data["observations"] = data["next_observations"] = np.column_stack(columns)
    for rewards in 1e4 * (rows == 9), np.where(rows % 300 == 9, 1e4, rng.normal(0, 1e-3, 1000)):
        split = build_dataset(
            BGWMConfig(domain="x"), 0, OfflineDataset(data | {"rewards": rewards})
        )
        kept = np.concatenate([split.training.rewards, split.held_out.rewards])
        assert len(kept) >= 990 and (kept == 1e4).sum() == (rewards == 1e4).sum()


@pytest.mark.parametrize(("source", "expected"), [(0, r"observation\[1\]"), (1, "reward")])
def test_a_sentinel_from_an_environment_is_reported(monkeypatch, source, expected):
    class FaultySensor(gymnasium.Env):
        observation_space = action_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))

        def reset(self, seed=None, options=None):
            self.step_count = 0
            return np.zeros(2), {}

        def step(self, action):
            self.step_count += 1
            values = [action[1], action[0]]
            if self.step_count == 25:
                values[source] = -9999
            return np.array([action[0], values[0]]), values[1], False, False, {}

    spec = gymnasium.envs.registration.EnvSpec("FaultySensor", FaultySensor)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    message = f"FaultySensor returned {expected} = -9999 at step 25"
    with pytest.raises(InvalidDataError, match=message):
        GymnasiumSimulator(spec.id).collect_trajectories(4, 30, np.random.RandomState(0))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "uint64", "float16"])
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_any_numeric_dtype_trains_like_float64(dtype):
    rng = np.random.default_rng(0)
    frames = 120 * np.eye(8)[rng.integers(8, size=301)]
    arrays = frames[:-1], rng.integers(2, size=300), frames[1:, 0], frames[1:]
    data = {name: array.astype(dtype) for name, array in zip(ARRAY_NAMES, arrays, strict=True)}
    as_float = {name: array.astype(float) for name, array in data.items()}
    expected = train_member(BGWM(as_float), epochs=1).metrics
    assert train_member(BGWM(data), epochs=1).metrics == pytest.approx(expected, nan_ok=True)
    assert expected["estimated_selectivity"] >= 0
    assert OfflineDataset(data).digest == OfflineDataset(as_float).digest


def test_next_observations_are_not_cast_to_the_dtype_of_observations():
    data = generate_transitions()
    data["observations"] = data["observations"] > 0
    training, _ = OfflineDataset(data).split_data(0, 0, np.random.RandomState(0), None)
    assert np.isin(
        training.observations[training.start_frames + 1], data["next_observations"]
    ).all()


def test_the_digest_of_stored_data_is_stable():
    rows = np.arange(200)
    arrays = rows.astype("f4") / 4, rows % 3, rows % 2 == 0, rows + 1
    assert OfflineDataset(dict(zip(ARRAY_NAMES, arrays, strict=True))).digest == "2590db900b58b461"


def insert_nans(array):
    array[17, 2] = array[30, 0] = np.nan
    return array


@pytest.mark.parametrize(
    ("name", "corrupt", "message"),
    [
        ("rewards", lambda array: array[:-1], "actions has 1,000, rewards has 999"),
        (
            "next_observations",
            insert_nans,
            r"next_observations\[17, 2\] in .*x.npz is nan, and 1 more",
        ),
        ("next_observations", lambda array: array[:, :2], "3 columns, but next_observations has 2"),
        ("actions", None, "no array named 'actions' in .*x.npz, which contains: observations"),
        ("actions", lambda array: array.astype(str), "actions in .* non-numeric dtype <U"),
        ("actions", lambda array: array.astype(object), "actions in .* is not a numeric array"),
        ("observations", lambda array: array.reshape(10, 100, 3), r"has the shape \(10, 100, 3\)"),
    ],
)
def test_invalid_file_raises_bad_input_during_planning(tmp_path, name, corrupt, message):
    data = generate_transitions()
    array = data.pop(name)
    np.savez(tmp_path / "x.npz", **data | ({name: corrupt(array)} if corrupt else {}))
    with pytest.raises(BadInput, match=message):
        make_plan(alpha_beta, [f"domain={tmp_path}/x.npz"])


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["domain=missing.npz"], "missing.npz: No such file"),
        (["domain=Pendulm-v1"], "Did you mean 'Pendulum-v1'"),
        (["domain=MiniGrid-Empty-5x5-v0"], "must be vectors"),
        (["distractors=3"], "has distractors of its own"),
        (["domain=CartPole-v1", "transfer_to=grid"], "transfer_to needs"),
    ],
)
def test_invalid_domain_raises_bad_input(assignments, message):
    with pytest.raises(BadInput, match=message):
        make_plan(alpha_beta, assignments)


def test_custom_data_uses_estimated_selectivity_and_changes_are_detected(tmp_path):
    assignments = [f"domain={tmp_path}/x.npz"]
    plans = []
    for rows in 500, 500, 501:
        np.savez(tmp_path / "x.npz", **generate_transitions(rows))
        plans.append(make_plan(alpha_beta, assignments))
    assert str(*plans[0].description.objectives) == "maximize estimated_selectivity"
    assert [len(list_differences(plans[0].description, plan)) for plan in plans] == [0, 0, 1]
    with pytest.raises(BadInput, match="give no selectivity, only: estimated_selectivity"):
        make_plan(replace(alpha_beta, maximize="selectivity"), assignments)


@pytest.mark.parametrize("env_id", ["CartPole-v1", "FrozenLake-v1", "Blackjack-v1"])
def test_discrete_actions_and_early_termination_give_valid_transitions(env_id):
    source = GymnasiumSimulator(env_id)
    data = source.collect_trajectories(10, 30, np.random.RandomState(0))
    assert len(data.rewards) == 300 == data.lengths.sum() and len(data.lengths) > 10
    assert data.actions.shape == (300, gymnasium.make(env_id).action_space.n)
    if env_id == "CartPole-v1":
        before, after = (
            data.observations[data.start_frames],
            data.observations[data.start_frames + 1],
        )
        assert after[:, 0] == pytest.approx(before[:, 0] + 0.02 * before[:, 1], abs=1e-6)
    metrics = train_member(BGWM(), domain=env_id.lower(), epochs=2, trajectories=10).metrics
    assert 0 <= metrics["estimated_selectivity"] <= 1


@pytest.mark.parametrize(("distractors", "expected_score"), [(0, 1), (6, 0)])
def test_identity_encoder_scores_one_only_without_distractors(distractors, expected_score):
    config = BGWMConfig(domain="Pendulum-v1", distractors=distractors)
    data = build_dataset(config, 0, GymnasiumSimulator("Pendulum-v1"))
    relevance = RelevanceEstimator(data)
    frames = data.training.observations, data.held_out.observations
    scores = [
        relevance.compute_selectivity(*(array[:, :size] for array in frames)) for size in (1, 3, 9)
    ]
    assert scores == pytest.approx([1 / 3, 1, expected_score], abs=0.05)


def test_custom_loss_is_independent_of_other_members():
    def compute_variance_loss(step):
        return (1 - step.next_latent.std(0)).relu().mean()

    trainer = BGWM(variance=compute_variance_loss)
    settings = [
        {"variance_weight": weight, "latent_size": size}
        for weight, size in [(0, 4), (30, 4), (30, 9)]
    ]
    common = {"method": "forward_only", "epochs": 3}
    members = [Member(trainer.resolve(values | common), 0) for values in settings]
    unweighted, weighted, _ = trainer.train(members, "cpu")
    assert weighted.curves["loss/variance"][2] < unweighted.curves["loss/variance"][2] / 2
    assert weighted.metrics == pytest.approx(
        trainer.train(members[1:2], "cpu")[0].metrics, abs=1e-4
    )
    assert unweighted.metrics == pytest.approx(
        train_member(BGWM(), latent_size=4, **common).metrics, abs=1e-4
    )


def test_non_scalar_loss_raises_type_error():
    with pytest.raises(TypeError, match=r"loss rows must .* shape \[256\]"):
        train_member(BGWM(rows=lambda step: step.latent.mean(1)))


def test_custom_environment_is_deterministic_and_digest_covers_kwargs(
    monkeypatch,
):
    class NoisyEnv(gymnasium.Env):
        observation_space = action_space = gymnasium.spaces.Box(-1, 1, (2,))

        def __init__(self, noise):
            self.noise = noise

        def reset(self, seed=None, options=None):
            return np.zeros(2), {}

        def step(self, action):
            return action + self.noise * np.random.rand(2), 0, False, False, {}

    plans = []
    for noise in 1, 2:
        spec = gymnasium.envs.registration.EnvSpec("Grid", NoisyEnv, kwargs={"noise": noise})
        monkeypatch.setitem(gymnasium.registry, "Grid", spec)
        plans.append(make_plan(alpha_beta, ["domain=Grid"], script=["python", "mine.py"]))
    assert "digest of Grid" in list_differences(plans[0].description, plans[1])[0]
    assert plans[0].description.command[:2] == ("python", "mine.py")
    first, second = (
        GymnasiumSimulator("Grid").collect_trajectories(2, 5, np.random.RandomState(3))
        for _ in range(2)
    )
    np.testing.assert_array_equal(first.observations, second.observations)
