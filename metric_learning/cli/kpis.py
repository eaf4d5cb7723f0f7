"""Compares the KPI lines of a log with those of a baseline, and fails on a regression."""

from pathlib import Path

from pydantic import NonNegativeFloat

from metric_learning.config.base import Options
from metric_learning.errors import RunError
from metric_learning.evaluation.kpis import read_kpis, regressions


class KpiOptions(Options):
    """KPIs"""

    log: Path
    """The output, or the train.log, of a run with --enable_ce."""
    baseline: Path
    """A file with the `kpis` lines to hold it against, such as an earlier log."""
    tolerance: NonNegativeFloat = 0.02
    """How much worse a KPI may be, as a share of its baseline."""


Arguments = KpiOptions


def run(arguments: Arguments) -> None:
    measured, baseline = read_kpis(arguments.log), read_kpis(arguments.baseline)
    worse = regressions(measured, baseline, arguments.tolerance)
    for name, expected in baseline.items():
        value = f"{measured[name]:g}" if name in measured else "missing"
        verdict = "REGRESSION" if name in worse else "ok"
        print(f"{name}: {value}, baseline {expected:g}: {verdict}", flush=True)
    if worse:
        raise RunError(f"{', '.join(worse)} fell behind {arguments.baseline}.")
