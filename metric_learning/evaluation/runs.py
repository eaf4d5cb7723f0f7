"""Several runs in one table, with those that differ only in their seed as one row."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from metric_learning.checkpoint.format import METRICS
from metric_learning.config.files import read_options
from metric_learning.config.run import SavingOptions, TestingOptions
from metric_learning.config.training import NOT_PERSISTED, Config
from metric_learning.errors import InputError
from metric_learning.losses.table import loss_term
from metric_learning.messages import examples, printable
from metric_learning.metrics.scores import aligned, metric_title

log = logging.getLogger(__name__)
_METRICS = ("recall@1", "map@r", "ap50")
_LEAVE_THE_MODEL_ALONE = {
    *NOT_PERSISTED,
    *SavingOptions.model_fields,
    *TestingOptions.model_fields,
    *("final", "num_workers", "with_mem_opt", "image_cache_mb", "view_cache_mb"),
}


class Run(NamedTuple):
    folder: Path
    options: dict[str, Any]
    test: dict[str, Any]
    """The last test's row of metrics.jsonl."""


@dataclass(frozen=True)
class RunTable:
    rows: list[dict[str, Any]]
    """Best first: `options`, `seeds`, `runs`, `within_seeds_range`, and each metric's spread."""

    def __str__(self) -> str:
        metrics = [name for name in _METRICS if name in self.rows[0]]
        table = [[*self.rows[0]["options"], "seeds", *map(metric_title, metrics), "gap"]]
        for row in self.rows:
            gap = row[metrics[0]]["mean"] - self.rows[0][metrics[0]]["mean"]
            table.append(
                [
                    *("-" if x is None else printable(str(x)) for x in row["options"].values()),
                    str(len(row["seeds"])),
                    *(_spread_text(row[name], len(row["seeds"])) for name in metrics),
                    "" if row is self.rows[0] else f"{gap:+.4f}{' ~' * row['within_seeds_range']}",
                ]
            )
        lines = [aligned(table)]
        if any(row["within_seeds_range"] for row in self.rows):
            lines.append("~ The gap to the first row is within the range of their seeds.")
        if len(self.rows) > 1 and any(len(row["seeds"]) == 1 for row in self.rows):
            lines.append("One run shows no range. Train with other seeds before you trust a gap.")
        return "\n".join(lines)


def run_table(folders: Iterable[Path]) -> RunTable:
    """Of the finished runs under these folders, by their last tests."""
    runs = _runs_under(folders)
    by_images = {run.test["images"]: str(run.folder) for run in runs}
    if len(by_images) > 1:
        raise InputError(
            f"these runs were scored on different images, so they cannot be ranked: "
            f"{examples([*by_images.values()])}.\nName only runs with the same data, split and "
            "--max_test_count, or score them on the same images with `eval --compare`."
        )
    columns = [name for name in differing_options([run.options for run in runs]) if name != "seed"]
    groups: dict[str, list[Run]] = {}
    for run in sorted(runs, key=lambda run: run.options["seed"]):
        groups.setdefault(repr([run.options.get(name) for name in columns]), []).append(run)
    metrics = [name for name in _METRICS if name in runs[0].test]
    rows: list[dict[str, Any]] = [
        {
            "options": {name: group[0].options.get(name) for name in columns},
            "seeds": [run.options["seed"] for run in group],
            "runs": [str(run.folder) for run in group],
            **{name: _spread([run.test[name] for run in group]) for name in metrics},
        }
        for group in groups.values()
    ]
    rows.sort(key=lambda row: -row[metrics[0]]["mean"])
    top = rows[0][metrics[0]]
    for row in rows:
        own = row[metrics[0]]
        widest = max(each["max"] - each["min"] for each in (own, top))
        row["within_seeds_range"] = row is not rows[0] and top["mean"] - own["mean"] <= widest
    return RunTable(rows)


def options_that_count(config: Config) -> dict[str, Any]:
    """Those that shape the model, less the loss's own defaults, which its name stands for."""
    options = config.model_dump(mode="json", exclude=_LEAVE_THE_MODEL_ALONE, exclude_none=True)
    usual = loss_term(config.loss_name).arguments
    return {name: x for name, x in options.items() if name not in usual or x != usual[name]}


def differing_options(each: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """For each option that is not the same in all, every run's value."""
    names = sorted({name for own in each for name in own}, key=lambda x: (x != "loss_name", x))
    values = {name: [own.get(name) for own in each] for name in names}
    return {name: own for name, own in values.items() if own.count(own[0]) < len(own)}


def _runs_under(folders: Iterable[Path]) -> list[Run]:
    found: dict[Path, Path] = {}
    for folder in folders:
        own = [
            x.parent for x in sorted(folder.rglob("config.yaml")) if x.with_name(METRICS).exists()
        ]
        if not own:
            raise InputError(f"{folder} holds no run. Name folders that `train` wrote, as output.")
        found |= {run.resolve(): run for run in own}
    if runs := [run for run in map(_read_run, found.values()) if run]:
        return runs
    raise InputError("none of these runs has a final score. `eval --compare` scores checkpoints.")


def _read_run(folder: Path) -> Run | None:
    config = Config(**read_options(folder / "config.yaml"))
    stopped_early = config.patience and (folder / "report.html").exists()  # written at the end
    try:
        rows = [json.loads(line) for line in (folder / METRICS).read_bytes().splitlines()]
        last = next((row for row in reversed(rows) if row["part"] != "train"), None)
    except (ValueError, KeyError, TypeError):
        reason = f"its {METRICS} is damaged"
    else:
        if last is None or "images" not in last:
            reason = "it has no test, or one by an earlier release"
        elif last["iteration"] < config.total_iter_num and not stopped_early:
            reason = f"its last test is of iteration {last['iteration']} of {config.total_iter_num}"
        else:
            return Run(folder, options_that_count(config), last)
    log.warning("Leaving out %s: %s.", folder, reason)
    return None


def _spread(values: list[float]) -> dict[str, float]:
    return {"mean": fmean(values), "min": min(values), "max": max(values)}


def _spread_text(spread: dict[str, float], runs: int) -> str:
    return ("{mean:.4f} ({min:.4f} to {max:.4f})" if runs > 1 else "{mean:.4f}").format(**spread)
