"""Reads the KPI lines of continuous evaluation, and holds them against a baseline."""

from pathlib import Path

from metric_learning.errors import InputError

_LOWER_IS_BETTER = ("cost", "loss")


def read_kpis(path: Path) -> dict[str, float]:
    """The last value of each KPI, since a resumed run's log holds several."""
    kpis: dict[str, float] = {}
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as lines:
            for number, line in enumerate(lines, 1):
                match line.lower().split():
                    case ["kpis", *fields]:
                        kpis.update([_kpi(fields, f"{path}, line {number}")])
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    if not kpis:
        raise InputError(f"{path} has no `kpis` line. Train with --enable_ce, and save as UTF-8.")
    return kpis


def _kpi(fields: list[str], place: str) -> tuple[str, float]:
    try:
        name, value = fields
        return name, float(value)
    except ValueError:
        raise InputError(f"{place}: write a KPI as `kpis test_recall 0.95`.") from None


def regressions(
    measured: dict[str, float], baseline: dict[str, float], tolerance: float
) -> list[str]:
    """A KPI that is missing, or NaN, is a regression; one that has improved never is."""

    def holds(name: str, expected: float) -> bool:
        sign = -1 if name.endswith(_LOWER_IS_BETTER) else 1
        return name in measured and sign * (measured[name] - expected) >= -tolerance * abs(expected)

    return [name for name, expected in baseline.items() if not holds(name, expected)]
