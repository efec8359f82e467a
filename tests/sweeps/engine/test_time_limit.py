from dataclasses import replace

from analysis.schema import TrialRecord
from sweeps.alpha_beta import sweep
from sweeps.engine.time_limit import TimeLimit
from sweeps.planning import make_plan


def create_time_limit(elapsed_seconds, seconds_per_seed, has_new_record=True):
    plan = make_plan(replace(sweep, timeout=600))
    time_limit = TimeLimit(replace(plan, start_time=plan.start_time - elapsed_seconds))
    time_limit.worker_count = 2
    stored_record = TrialRecord(trial=0, params={}, seeds={0: {}}, finished=seconds_per_seed)
    time_limit.add_records([stored_record])
    new_record = stored_record.model_copy(update={"started": 1, "finished": 1 + seconds_per_seed})
    time_limit.add_records([new_record] if has_new_record else [])
    return time_limit


def test_search_reserves_time_for_the_confirmation():
    # Four candidates on two workers need 1.25 × (6 s + 2 × 10 seeds × 4 s) = 107.5 s.
    assert not create_time_limit(470, seconds_per_seed=4).should_stop_search()
    assert create_time_limit(485, seconds_per_seed=4).should_stop_search()
    assert create_time_limit(485, seconds_per_seed=4).choose_confirmation_seed_count() == 10


def test_slow_confirmation_gets_fewer_seeds():
    assert not create_time_limit(380, seconds_per_seed=30).should_stop_search()
    assert create_time_limit(390, seconds_per_seed=30).should_stop_search()
    assert create_time_limit(390, seconds_per_seed=30).choose_confirmation_seed_count() == 3


def test_no_time_is_reserved_until_the_run_has_finished_a_trial():
    assert create_time_limit(100, seconds_per_seed=100).should_stop_search()
    assert not create_time_limit(100, 100, has_new_record=False).should_stop_search()


def test_no_time_is_reserved_for_a_confirmation_that_exceeds_the_timeout():
    assert not create_time_limit(100, seconds_per_seed=200).should_stop_search()
