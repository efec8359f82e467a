"""A saved MLflow view that opens on the ranked trials, with charts. Its format is undocumented."""

import json
from typing import TYPE_CHECKING, Any

from analysis.schema import SweepSpec
from analysis.tracking import keys

if TYPE_CHECKING:  # importing the reader would import MLflow, which is slow
    from analysis.tracking.reader import PublishedSweep

VIEW_KEY = "latentsweep"
SECTION = "sweep"


def build_view_link(server: str, sweep: PublishedSweep) -> str:
    # Without workflowType the experiment opens in GenAI mode, which shows no runs.
    query = f"workflowType=machine_learning&viewStateShareKey={VIEW_KEY}&compareRunsMode=CHART"
    return f"{server.rstrip('/')}/#/experiments/{sweep.experiment_id}/runs?{query}"


def build_saved_view(sweep: PublishedSweep, description: SweepSpec) -> tuple[str, str]:
    """Return the key and value of the experiment tag that stores the view."""
    metrics = [keys.encode_key(objective.metric) for objective in description.objectives]
    dimensions = description.dimensions[:8]
    axes = [keys.encode_key(keys.get_log10_key(d.name) if d.log else d.name) for d in dimensions]
    numeric = [axis for axis, d in zip(axes, dimensions, strict=True) if d.is_numeric]

    def build_param_axis(key: str) -> dict[str, str]:
        return {"key": key, "type": "PARAM"}

    score = {"key": metrics[0], "type": "METRIC"}
    charts: list[dict[str, Any]] = []
    if axes:
        charts.append({"type": "PARALLEL", "selectedParams": axes, "selectedMetrics": metrics})
    if len(numeric) > 1:
        x, y = map(build_param_axis, numeric[:2])
        charts.append({"type": "CONTOUR", "xaxis": x, "yaxis": y, "zaxis": score})
    if len(metrics) > 1:
        second_score = {"key": metrics[1], "type": "METRIC"}
        charts.append({"type": "SCATTER", "xaxis": score, "yaxis": second_score})
    charts += [
        {"type": "SCATTER", "xaxis": build_param_axis(axis), "yaxis": score} for axis in numeric[:4]
    ]
    charts.append({"type": "BAR", "metricKey": metrics[0]})

    state = {
        "orderByKey": f"metrics.`{metrics[0]}`",
        "orderByAsc": description.objectives[0].direction == "minimize",
        # Filtering out the parent run keeps the trials from being collapsed under it.
        "searchFilter": f"tags.`{keys.PARENT_TAG}` = '{sweep.run_id}'",
        "selectedColumns": [
            *(f"metrics.`{metric}`" for metric in metrics),
            *(f"params.`{keys.encode_key(dimension.name)}`" for dimension in dimensions),
        ],
        "runsHiddenMode": "SHOWALL",
        "isAccordionReordered": True,  # otherwise MLflow sorts all sections by name
        "compareRunSections": [{"uuid": SECTION, "name": "Sweep", "display": True}],
        "compareRunCharts": [
            {"uuid": f"chart-{index}", "metricSectionId": SECTION, **chart}
            for index, chart in enumerate(charts)
        ],
    }
    view = {"name": "Ranked trials", "createdAt": 1, "updatedAt": 1, "state": json.dumps(state)}
    return f"mlflow.sharedViewState.{VIEW_KEY}", json.dumps(view)
