"""Writes and uploads the report: a self-contained HTML page, with its figures and tables."""

import base64
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from analysis import summary
from analysis.assembly import escape_results
from analysis.escaping import escape_text
from analysis.figures import draw_all
from analysis.figures.representations import render_episode_gif
from analysis.figures.style import build_file_name
from analysis.output_directory import (
    MANIFEST_FILE,
    lock_output_directory,
    read_manifest,
    update_output_directory,
)
from analysis.report.reproduction import format_reproduce_command
from analysis.results import Results
from analysis.schema import format_value
from analysis.stats.surrogate import MAX_MODELLED_TRIALS
from analysis.tables import Table, escape_markdown
from analysis.tracking import keys
from analysis.tracking.client import Run, RunArtifacts, RunTag
from analysis.tracking.reader import PublishedSweep

ARTIFACT_DIRECTORY = "report"
MAX_VERDICT_LENGTH = 4000


def publish_report(sweep: PublishedSweep, output_directory: Path) -> Results:
    """Build the report from MLflow, write it to `output_directory` and upload it."""
    with update_output_directory(output_directory) as staging:
        results = escape_results(sweep.load_results())
        write_report(results, staging)
    upload_report(sweep, results, output_directory)
    return results


def upload_report(sweep: PublishedSweep, results: Results, directory: Path) -> None:
    """Upload the generated files in `directory`, and delete those of the previous upload."""
    run = sweep.client.get_run(sweep.run_id)
    artifacts = RunArtifacts(sweep.client, run)
    with lock_output_directory(directory):
        manifest = read_manifest(directory)
        with suppress(ValueError):  # a truncated manifest identifies no file
            previous_manifest = artifacts.read_json(f"{ARTIFACT_DIRECTORY}/{MANIFEST_FILE}") or {}
            stale = {f"{ARTIFACT_DIRECTORY}/{name}" for name in previous_manifest.keys() - manifest}
            for path in stale & artifacts.list_paths(ARTIFACT_DIRECTORY):
                artifacts.delete_file(path)
        for name in MANIFEST_FILE, *manifest:
            artifacts.upload_file(directory / name, ARTIFACT_DIRECTORY)
    _update_note(sweep, run, " ".join(summary.format_verdict(results)))


def _update_note(sweep: PublishedSweep, run: Run, verdict: str) -> None:
    """Put `verdict` first in the run's description, keeping any text that the user added."""
    verdict = escape_markdown(escape_text(verdict))[:MAX_VERDICT_LENGTH]
    tags = {keys.VERDICT_TAG: verdict}
    note = run.data.tags.get(keys.NOTE_TAG, "")
    previous_verdict = run.data.tags.get(keys.VERDICT_TAG, verdict)
    if previous_verdict in note:
        user_text = note.replace(previous_verdict, "", 1).strip()
    else:  # edited, or written by an older release: its outdated verdict cannot be separated
        user_text = ""
        tags |= {keys.PREVIOUS_NOTE_TAG: note} if note else {}
    tags[keys.NOTE_TAG] = f"{verdict}\n\n{user_text}".strip()
    sweep.client.log_batch(sweep.run_id, tags=[RunTag(*tag) for tag in tags.items()])


def write_report(results: Results, output_directory: Path) -> Path:
    """Write report.html, each figure as PNG and PDF, and each table as Markdown, CSV and LaTeX."""
    output_directory.mkdir(parents=True, exist_ok=True)
    results = escape_results(results)
    description = results.description
    figures: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for plot in draw_all(results):
        plot.save_files(output_directory)
        image = base64.b64encode((output_directory / f"{plot.name}.png").read_bytes()).decode()
        figures[plot.section].append((plot.caption, image))

    if episode := render_episode_gif(results):
        (output_directory / "episode.gif").write_bytes(episode)

    tables = _write_tables(results, output_directory)

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("analysis.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html.jinja").render(
        description=description,
        results=results,
        format_count=summary.format_count,
        verdict=summary.format_verdict(results),
        findings=[
            line
            for objective in description.objectives
            for line in summary.format_findings(results, objective)
        ],
        command=format_reproduce_command(results),
        figures=figures,
        episode=base64.b64encode(episode or b"").decode(),
        tables=tables,
        trials=_build_trials_table(results),
        max_modelled_trials=MAX_MODELLED_TRIALS,
    )
    path = output_directory / "report.html"
    path.write_text(escape_text(page), encoding="utf-8")
    return path


def _write_tables(results: Results, output_directory: Path) -> dict[str, list[tuple[str, Table]]]:
    """Write each table's files, and return the (title, table) pairs of each report section."""
    tables: dict[str, list[tuple[str, Table]]] = defaultdict(list)
    used_stems: set[str] = set()

    def add_table(section: str, title: str, table: Table, *name_parts: str) -> None:
        tables[section].append((title, table))
        stem = build_file_name(*name_parts)
        while stem in used_stems:  # different field names may map to the same file name
            stem += "_"
        used_stems.add(stem)
        table.save_files(output_directory, stem)

    if (standings := summary.build_standings_table(results)).rows:
        add_table("confirmation", "", standings, "standings")
    objectives = results.description.objectives
    for objective in objectives:
        metric = objective.metric if len(objectives) > 1 else ""
        if sensitivity := results.sensitivity(objective.metric):
            add_table("sensitivity", metric, sensitivity.table(), "variance_shares", metric)
        for ablation in results.ablations(objective.metric):
            seeds = summary.format_count(ablation.seed_count, "seed")
            title = f"{seeds} in each of {ablation.stratum_count} matched settings."
            if ablation.excluded_levels:
                levels = ", ".join(map(format_value, ablation.excluded_levels))
                title += f" Excluded, because no trial is complete: {levels}."
            add_table("ablation", title, ablation.table(), "ablation", ablation.factor, metric)
    return tables


def _build_trials_table(results: Results) -> Table:
    """Return a table of the ranked trials, followed by the pruned and failed ones."""
    trials = results.trials
    ordered = pd.concat([results.ranked, trials[trials["state"] != "complete"]])
    reasons = {r.trial: r.failure.headline for r in results.search if r.failure}
    rows: list[list[Any]] = [
        [*row, *([reasons.get(row[0])] if reasons else [])] for row in ordered.itertuples(name=None)
    ]
    return Table(["trial", *trials.columns, *(["failure"] if reasons else [])], rows)
