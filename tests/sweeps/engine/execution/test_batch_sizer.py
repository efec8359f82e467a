import pytest

from sweeps.engine.execution.batch_sizer import BatchSizer


@pytest.mark.parametrize("worker_count", [1, 2, 7, 256])
def test_adaptive_search_runs_at_most_a_quarter_of_the_trials_concurrently(worker_count):
    sizer = BatchSizer(
        worker_count, member_capacity=512, seed_count=3, trial_count=64, adaptive=True
    )
    sizer.record_duration(trial_count=100, seconds=0.01)
    assert 8 <= sizer.slot_count * sizer.choose_population_size(available_trial_count=64) <= 16


def test_member_limit_halves_after_out_of_memory_but_not_after_an_isolated_crash():
    sizer = BatchSizer(1, member_capacity=48, seed_count=3, trial_count=640, adaptive=False)
    member_limits = []
    for outcome in "crash", "crash", "out of memory", "complete", "crash":
        sizer.record_start("population", 16, sizer.members_at_once)
        if outcome == "complete":
            sizer.record_completion("population")
        else:
            sizer.record_crash("population", out_of_memory=outcome == "out of memory")
        member_limits.append(sizer.members_at_once)
    assert member_limits == [48, 24, 12, 12, 12]

    sizer.record_start("single trial", 1, 12)
    sizer.record_crash("single trial", out_of_memory=True)
    assert sizer.members_at_once == 12
