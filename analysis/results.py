"""The object that `Sweep.run()` and `analysis.load()` return."""

from __future__ import annotations  # inspect.signature() cannot resolve TYPE_CHECKING imports

from typing import TYPE_CHECKING

from analysis.base_results import BaseResults
from analysis.summary import format_verdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Results(BaseResults):
    """A sweep's tables, statistics and figures. `BaseResults` defines the first two."""

    def __repr__(self) -> str:
        return f"<Results of {self.description.name}: {' '.join(format_verdict(self))}>"

    def figures(self) -> dict[str, Figure]:
        """Draw every figure of the report.

        Returns:
            The matplotlib figures by their file names in the report, without the extension.
            The dictionary is empty if no trial is complete.
        """
        from analysis.figures import draw_all  # importing matplotlib is slow

        return {plot.name: plot.figure for plot in draw_all(self)}
