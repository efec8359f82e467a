"""The paper's tables with measured values next to the published ones, and two on bgwm_plus."""

from collections.abc import Iterator, Sequence

from analysis.paper import published
from analysis.paper.published import ALL_METHODS, DOMAINS, TARGETS, Cells
from analysis.paper.runs import Experiments, Runs
from analysis.stats.axes import Array
from analysis.stats.confirmation import compute_t_interval
from analysis.tables import Table

PLUS = "bgwm_plus"


def build_tables(experiments: Experiments) -> Iterator[tuple[str, str, Table]]:
    """Yield (file name, title, table)."""

    def build_main_table(*metrics: str) -> Table:
        return _build_comparison_table(
            experiments.methods, {m: published.TABLES_1_TO_3[m] for m in metrics}
        )

    yield "table_1", "Table 1: abstraction ratio", build_main_table("abstraction_ratio")
    yield "table_2", "Table 2: linear probes", build_main_table("r2_relevant", "r2_irrelevant")
    yield "table_3", "Table 3: effective rank", build_main_table("effective_rank")
    extra_metrics = "transfer_normalised_error", "transfer_r2"
    transfer = _build_comparison_table(
        experiments.transfer, published.TABLE_4, "transfer_to", TARGETS, extra_metrics
    )
    yield "table_4", "Table 4: transfer from the linear domain", transfer
    yield (
        "table_5",
        "Table 5: ablation",
        _build_comparison_table(experiments.methods, published.TABLE_5),
    )
    plus_variants = [
        m for m in experiments.methods.get_levels("method") if m not in (PLUS, *ALL_METHODS)
    ]
    yield (
        PLUS,
        "Selectivity: bgwm_plus and the paper's methods",
        _build_selectivity_table(experiments, ALL_METHODS),
    )
    yield (
        f"{PLUS}_parts",
        "Selectivity: the parts of bgwm_plus",
        _build_selectivity_table(experiments, plus_variants),
    )


def _build_comparison_table(
    runs: Runs,
    published_cells: Cells,
    field: str = "domain",
    domains: Sequence[str] = DOMAINS,
    extra_metrics: Sequence[str] = (),
) -> Table:
    """Tabulate measured and published values. `extra_metrics` have no published value."""
    header = [field, "method", *(text for metric in published_cells for text in (metric, "paper"))]
    rows = []
    for index, domain in enumerate(domains):
        for method in next(iter(published_cells.values())):
            row = [domain, method]
            for metric in *published_cells, *extra_metrics:
                values = runs.get_values(metric, method=method, **{field: domain})
                row.append(f"{values.mean():.3f} ± {values.std(ddof=1):.3f}")
                if metric in published_cells:
                    row.append(published_cells[metric][method][index])
            rows.append(row)
    return Table([*header, *extra_metrics], rows)


def _build_selectivity_table(experiments: Experiments, methods: Sequence[str]) -> Table:
    def get_selectivity(method: str, domain: str) -> Array:
        return experiments.methods.get_values("selectivity", method=method, domain=domain)

    header = ["method", *(text for domain in DOMAINS for text in (domain, f"− {PLUS}"))]
    rows = [
        [
            PLUS,
            *(
                text
                for d in DOMAINS
                for text in (format_mean_interval(get_selectivity(PLUS, d)), "")
            ),
        ]
    ]
    for method in methods:
        rows.append([method])
        for domain in DOMAINS:
            values = get_selectivity(method, domain)
            rows[-1] += (
                f"{values.mean():.3f}",
                format_mean_interval(values - get_selectivity(PLUS, domain)),
            )
    return Table(header, rows)


def format_mean_interval(values: Array) -> str:
    return "{:.3f} [{:.3f}, {:.3f}]".format(*compute_t_interval(values))
