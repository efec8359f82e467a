"""Running a sweep's stages in the test process, without Ray."""

import json
import sqlite3
from contextlib import closing, contextmanager

from ray import tune

from sweeps import Sweep
from sweeps.engine.stages import create_confirmation_stage, create_search_stage
from sweeps.engine.storage.database import StudyDatabase
from sweeps.engine.storage.results import load_results
from sweeps.engine.storage.snapshot import read_database
from sweeps.engine.storage.store import Store
from sweeps.engine.tracking.publisher import Publisher
from sweeps.engine.trial_manager import TrialManager
from sweeps.planning import make_plan
from trainables.protocol import Member

NAME = "toy"


def train_parabola(config, seed, peak=0.5):
    return {"score": 1 - (config["x"] - peak) ** 2 + 0.001 * (seed % 3) * config["x"]}


def create_plan(**arguments):
    defaults = {
        "name": NAME,
        "trainable": train_parabola,
        "space": {"x": tune.grid_search([0.1, 0.3, 0.5, 0.8, 0.95])},
        "maximize": "score",
        "seeds": 1,
        "confirm_seeds": 3,
    }
    return make_plan(Sweep(**defaults | arguments))


@contextmanager
def open_database(root, name=NAME):
    directory = Store(root).prepare_directory(name)
    with directory.acquire_lock(), closing(StudyDatabase(directory)) as database:
        yield database


@contextmanager
def open_search(root, plan):
    with open_database(root, plan.description.name) as database:
        database.create_or_resume_sweep(plan)
        yield TrialManager(database, plan.description, create_search_stage(database, plan), {})


def train_trials(manager, plan, max_count=1000):
    for number, config in manager.assign_population(max_count).items():
        seeds = manager.stage.seeds
        outcomes = plan.trainer.train([Member(config, seed) for seed in seeds], "cpu")
        manager.record_outcomes(number, dict(zip(seeds, outcomes, strict=True)), 1, 2)


def run_stages(root, plan, max_confirmed_count=1000):
    """Return the results as the driver builds them."""
    with open_database(root, plan.description.name) as database:
        _, spec = database.create_or_resume_sweep(plan)
        search = TrialManager(database, spec, create_search_stage(database, plan), {})
        train_trials(search, plan)
        if stage := create_confirmation_stage(database, plan, search.records, plan.confirm_seeds):
            train_trials(TrialManager(database, spec, stage, {}), plan, max_confirmed_count)
        return load_results(database.directory, database.read_snapshot(), spec).results


def read_snapshot(root):
    return read_database(Store(root).get_directory(NAME))


def read_results(root):
    return load_results(Store(root).get_directory(NAME), read_snapshot(root)).results


def publish_results(root, tracking_uri=None, is_final=True):
    """Publish the spec, and also the results if `is_final`."""
    store = Store(root, tracking_uri)
    snapshot = read_snapshot(root)
    publisher = Publisher(store, snapshot.description, snapshot.definition["id"])
    if is_final:
        publisher.publish_results(load_results(store.get_directory(NAME), snapshot), {}, None)
    return publisher


def rewrite_as_legacy(root, **description_changes):
    """Remove what older releases did not store: the fingerprint and each record's `implied`."""
    with open_database(root) as database:
        definition = database.read_snapshot().definition
        del definition["fingerprint"]
        definition["description"] |= description_changes
        study_file = database.directory.study
    with closing(sqlite3.connect(study_file)) as connection, connection:
        connection.execute(
            "UPDATE study_user_attributes SET value_json = ? WHERE key = 'definition'",
            [json.dumps(definition)],
        )
        connection.execute(
            "UPDATE trial_user_attributes SET value_json = json_remove(value_json, '$.implied')"
        )
