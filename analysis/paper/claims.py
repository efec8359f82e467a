"""The paper's claims, each expressed as bounds on a quantity's mean over seeds."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from analysis.paper.published import ALL_METHODS, DOMAINS, TARGETS
from analysis.paper.runs import Experiments, Runs
from analysis.paper.tables import format_mean_interval
from analysis.stats.axes import Array
from analysis.stats.confirmation import compute_t_interval
from analysis.tables import Table

EQUIVALENCE_MARGIN = 0.1  # between two values that the paper calls comparable
RATIO, RELEVANT, IRRELEVANT = "abstraction_ratio", "r2_relevant", "r2_irrelevant"
BGWM, RECONSTRUCTION, FORWARD, FORWARD_KL, NO_KL = ALL_METHODS
NONLINEAR = "pendulum", "grid"


class Check(NamedTuple):
    """The hypothesis that the mean of `values` lies between `low` and `high`."""

    domain: str
    quantity: str
    values: Array  # [seed]
    low: float = -math.inf
    high: float = math.inf

    @property
    def verdict(self) -> Literal["holds", "does not hold", "within noise"]:
        _, low, high = compute_t_interval(self.values)
        if self.low < low and high < self.high:
            return "holds"
        return "does not hold" if high < self.low or self.high < low else "within noise"


class _Comparisons:
    """Builds checks of one metric, one per domain. Differences are paired by seed."""

    def __init__(self, runs: Runs, field: str, metric: str, domains: Sequence[str]) -> None:
        self._runs = runs
        self._field = field
        self._metric = metric
        self._domains = domains

    def check_lower(self, method: str, *comparators: str) -> list[Check]:
        """Check that `method` is below the lowest of `comparators`."""
        checks = []
        for domain in self._domains:
            candidates = [self._build_difference_check(domain, method, c) for c in comparators]
            checks.append(max(candidates, key=_get_mean)._replace(high=0))
        return checks

    def check_higher(self, method: str, *comparators: str) -> list[Check]:
        """Check that `method` is above the highest of `comparators`."""
        checks = []
        for domain in self._domains:
            candidates = [self._build_difference_check(domain, method, c) for c in comparators]
            checks.append(min(candidates, key=_get_mean)._replace(low=0))
        return checks

    def check_equivalent(self, method: str, comparator: str) -> list[Check]:
        checks = (
            self._build_difference_check(domain, method, comparator) for domain in self._domains
        )
        return [
            check._replace(low=-EQUIVALENCE_MARGIN, high=EQUIVALENCE_MARGIN) for check in checks
        ]

    def check_above(self, method: str, low: float) -> list[Check]:
        return [
            Check(domain, method, self._get_values(domain, method), low) for domain in self._domains
        ]

    def _build_difference_check(self, domain: str, method: str, comparator: str) -> Check:
        values = self._get_values(domain, method) - self._get_values(domain, comparator)
        return Check(domain, f"{method} − {comparator}", values)

    def _get_values(self, domain: str, method: str) -> Array:
        return self._runs.get_values(self._metric, method=method, **{self._field: domain})


def generate_claims(experiments: Experiments) -> Iterator[tuple[str, str, list[Check]]]:
    """Yield (section of the paper, claim, checks)."""

    def compare_methods(metric: str, *domains: str) -> _Comparisons:
        return _Comparisons(experiments.methods, "domain", metric, domains or DOMAINS)

    def compare_transfer(metric: str) -> _Comparisons:
        return _Comparisons(experiments.transfer, "transfer_to", f"transfer_{metric}", TARGETS)

    def check_trend(field: str, metric: str, **bound: float) -> list[Check]:
        runs: Runs = getattr(experiments, field)
        first, *_, last = sorted(runs.get_levels(field))
        change = runs.get_values(metric, **{field: last}) - runs.get_values(
            metric, **{field: first}
        )
        domain = "linear" if field == "latent_size" else "grid"
        return [Check(domain, f"at {last:g} − at {first:g}", change, **bound)]

    baselines = RECONSTRUCTION, FORWARD
    yield (
        "4.1",
        "BGWM's ratio is below Reconstruction's",
        compare_methods(RATIO, *NONLINEAR).check_lower(BGWM, RECONSTRUCTION),
    )
    yield (
        "4.1",
        "BGWM has the lowest ratio",
        compare_methods(RATIO, "grid").check_lower(BGWM, *baselines),
    )
    yield (
        "4.1",
        "BGWM has the highest ratio",
        compare_methods(RATIO, "linear").check_higher(BGWM, *baselines),
    )

    irrelevant = compare_methods(IRRELEVANT)
    relevant = compare_methods(RELEVANT, "linear")
    yield (
        "4.2",
        "BGWM has less irrelevant R² than Reconstruction",
        irrelevant.check_lower(BGWM, RECONSTRUCTION),
    )
    yield (
        "4.2",
        "Reconstruction's irrelevant R² is above 0.83",
        irrelevant.check_above(RECONSTRUCTION, 0.83),
    )
    yield "4.2", "BGWM has the lowest relevant R²", relevant.check_lower(BGWM, *baselines)

    irrelevant = compare_methods(IRRELEVANT, *NONLINEAR)
    relevant = compare_methods(RELEVANT, "grid")
    yield (
        "4.3",
        "Forward-Only matches BGWM's irrelevant R²",
        irrelevant.check_equivalent(FORWARD, BGWM),
    )
    yield "4.3", "Forward-Only has more relevant R² than BGWM", relevant.check_higher(FORWARD, BGWM)
    sensitivity = compare_methods("relevant_sensitivity")
    yield "4.3", "Forward-Only is less sensitive than BGWM", sensitivity.check_lower(FORWARD, BGWM)

    error = compare_methods("prediction_error", *NONLINEAR)
    yield "4.4", "Forward-Only predicts as well as BGWM", error.check_equivalent(FORWARD, BGWM)
    yield "4.4", "Reconstruction predicts best", error.check_lower(RECONSTRUCTION, BGWM, FORWARD)

    rank = compare_methods("effective_rank")
    yield "4.5", "BGWM has the lowest effective rank", rank.check_lower(BGWM, *baselines)
    yield "4.5", "Reconstruction uses over 7 of 8 dimensions", rank.check_above(RECONSTRUCTION, 7)

    ratio = compare_transfer("ratio")
    normalised = compare_transfer("normalised_error")
    yield "4.6", "Adapting cuts BGWM's error at least fourfold", ratio.check_above(BGWM, 4)
    yield (
        "4.6",
        "Adapting cuts BGWM's error by more than Reconstruction's",
        ratio.check_higher(BGWM, RECONSTRUCTION),
    )
    yield (
        "4.6",
        "BGWM ends with less error than Reconstruction",
        compare_transfer("final_error").check_lower(BGWM, RECONSTRUCTION),
    )
    yield (
        "4.6",
        "BGWM ends with less normalised error than Reconstruction",
        normalised.check_lower(BGWM, RECONSTRUCTION),
    )
    initial_error_checks = compare_transfer("initial_error").check_higher(
        BGWM, FORWARD, "untrained"
    )
    yield "4.6", "Forward-Only and untrained encoders start below BGWM", initial_error_checks

    yield "4.7", "A larger latent lowers the ratio", check_trend("latent_size", RATIO, high=0)
    yield "4.7", "A larger latent raises relevant R²", check_trend("latent_size", RELEVANT, low=0)
    yield (
        "4.7",
        "A larger latent raises irrelevant R²",
        check_trend("latent_size", IRRELEVANT, low=0),
    )

    grid = compare_methods(RATIO, "grid")
    linear = compare_methods(RATIO, "linear")
    yield (
        "4.8",
        "Without KL the ratio is lowest of all",
        grid.check_lower(NO_KL, BGWM, *baselines, FORWARD_KL),
    )
    yield "4.8", "Without KL the ratio is worse", linear.check_higher(NO_KL, BGWM)
    yield (
        "4.8",
        "KL alone leaves Forward-Only's ratio as it is",
        compare_methods(RATIO).check_equivalent(FORWARD_KL, FORWARD),
    )
    for weight in "alpha", "beta":
        yield "4.8", f"A higher {weight} lowers the ratio", check_trend(weight, RATIO, high=0)
        yield "4.8", f"A higher {weight} lowers relevant R²", check_trend(weight, RELEVANT, high=0)

    distributional_checks = compare_methods(RELEVANT, "linear").check_higher(
        "bgwm_distributional", BGWM
    )
    yield "4.9", "A distributional target would raise relevant R²", distributional_checks


def build_claims_table(experiments: Experiments) -> Table:
    rows = []
    for section, claim, checks in generate_claims(experiments):
        for check in checks:
            claim_cells = [section, claim] if check is checks[0] else ["", ""]
            measured = format_mean_interval(check.values)
            rows.append([*claim_cells, check.domain, check.quantity, measured, check.verdict])
    return Table(["section", "claim", "on", "quantity", "ours", "verdict"], rows)


def _get_mean(check: Check) -> float:
    return float(check.values.mean())
