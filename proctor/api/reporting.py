"""`proctor report`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from proctor.api.wandb_runs import wandb_run
from proctor.scoring.report import Report, write_report
from proctor.study.folder import Study
from proctor.study.records import Amendment
from proctor.study.report_spec import ALL_TASKS

_SPREADSHEETS = ("summary", "comparisons", "results")
_FIGURES = {"success": "value", "low": "low", "high": "high", "n": "n"}
# A policy may be called 020000, or NA.
_AS_WRITTEN: dict[str, Any] = {"dtype": {"policy": str}, "keep_default_na": False, "na_values": [""]}


def report(
    study: str | Path,
    *others: str | Path,
    out: str | Path | None = None,
    unblind: bool = False,
    wandb: str | None = None,
) -> Report:
    """Write the report of one study, or of several together, to `out` or the first one's `report` folder.

    A blind study is refused until it is complete. `unblind` lifts that for good, and is recorded.
    `wandb` is the `[ENTITY/]PROJECT` to log the rates and the three spreadsheets to.
    """
    studies = [Study.open(Path(root)) for root in (study, *others)]
    for blind in [opened for opened in studies if unblind and opened.snapshot().blind]:
        with blind.writing() as store:
            store.add_amendment(Amendment(kind="unblind"))
    written = write_report(studies, Path(out) if out else studies[0].root / "report")
    if wandb is not None:
        _log(wandb, studies, written)
    return written


def _log(project: str, studies: Sequence[Study], written: Report) -> None:
    """The numbers are read back from the spreadsheets, so that they cannot differ from the report's."""
    folder, about = written.index.parent, {}
    for study in studies:
        snapshot = study.snapshot()
        about[study.root.resolve().name] = {
            "plan_hash": snapshot.manifest.plan_hash,
            "policies": {p.name: p.model_dump(exclude={"name", "config"}) for p in snapshot.policies},
        }
    name, notes = " + ".join(about), "\n".join(written.headline.conclusions)
    with wandb_run(project, folder, name=name, notes=notes, job_type="report", config=about) as run:
        from wandb import Table

        tables = {
            sheet: pd.read_csv(folder.absolute() / f"{sheet}.csv", **_AS_WRITTEN) for sheet in _SPREADSHEETS
        }
        summary = tables["summary"]
        headline = ["success", *studies[0].manifest.report.headline_metrics]
        totals = summary[(summary["task"] == ALL_TASKS) & summary["metric"].isin(headline)]
        for row in totals.to_dict("records"):
            prefix = f"{row['policy']}/{row['condition']}"
            if row["metric"] == "success":
                run.summary.update({f"{prefix}/{key}": row[column] for key, column in _FIGURES.items()})
            else:
                run.summary.update({f"{prefix}/{row['metric']}": row["value"]})
        run.log({sheet: Table(dataframe=table) for sheet, table in tables.items()})
