import optuna
import pytest
from optuna.distributions import FloatDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from sweeps.engine.search.samplers import ClippedGPSampler, SubsetTPESampler

SPACE = {"x": FloatDistribution(0, 1)}


def create_study(sampler, results):
    """`results` holds (x, loss) pairs. A loss of None makes a pruned trial."""
    study = optuna.create_study(sampler=sampler, direction="minimize")
    for x, loss in results:
        state = TrialState.PRUNED if loss is None else TrialState.COMPLETE
        study.add_trial(create_trial(state=state, value=loss, params={"x": x}, distributions=SPACE))
    return study


@pytest.mark.parametrize("sampler_class", [SubsetTPESampler, ClippedGPSampler])
def test_sampler_reads_only_the_first_best_and_latest_trials(sampler_class, monkeypatch):
    early_results = [(x / 1000, (x / 1000 - 0.2) ** 2) for x in range(1000)]
    late_results = [(0.5 + x / 4000, 1.0) for x in range(2000)]
    study = create_study(sampler_class(seed=0), early_results + late_results)
    assert study.ask(SPACE).params["x"] == pytest.approx(0.2, abs=0.1)

    read_numbers = set()
    get_constraints = FrozenTrial.constraints.fget

    def record_read(trial):
        read_numbers.add(trial.number)
        return get_constraints(trial)

    monkeypatch.setattr(FrozenTrial, "constraints", property(record_read))
    study.ask(SPACE)
    assert 0 < len(read_numbers) < 700


def test_tpe_equals_optunas_while_the_subset_holds_every_trial():
    def sample_points(sampler):
        study = optuna.create_study(sampler=sampler)
        for _ in range(10):
            for trial in [study.ask(SPACE) for _ in range(3)]:
                study.tell(trial, (trial.params["x"] - 0.2) ** 2)
        return [trial.params for trial in study.trials]

    expected = sample_points(optuna.samplers.TPESampler(seed=0))
    assert sample_points(SubsetTPESampler(seed=0)) == expected


def test_gaussian_process_avoids_the_region_of_pruned_trials():
    improving_results = [(x / 10, -x / 10) for x in range(6)]
    pruned_results = [(x / 10, None) for x in range(7, 11)]
    study = create_study(ClippedGPSampler(seed=0), improving_results + pruned_results)
    assert study.ask(SPACE).params["x"] < 0.7
