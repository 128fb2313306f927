"""index.html: a page that needs no server or network, in which every number links to its trials."""

import os
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from proctor.scoring.analysis import Analysis, Group
from proctor.scoring.policy_results import TrialResult
from proctor.scoring.report.document import Document, LinkedTrials, MatrixFigure, ReportTable, RoutesFigure
from proctor.scoring.report.figures import shade
from proctor.scoring.report.replays import FOLDER, Replays
from proctor.scoring.report.wording import in_percent, judge_name
from proctor.study.measures import Metric
from proctor.study.stages import stages_completed


class TrialBrowser:
    """The data behind the page's links. Each attempt is stored once, and referred to by its number."""

    def __init__(self, analysis: Analysis, folder: Path) -> None:
        self._analysis = analysis
        self._roots = {
            s: Path(os.path.relpath(s.study.root.resolve(), folder.resolve())) for s in analysis.sources
        }
        self._links: dict[LinkedTrials, str] = {}
        self._uses: Counter[int] = Counter()

    def link(self, evidence: LinkedTrials) -> str:
        """A list's address. It comes from the title, so that a later report gives it to the same list."""
        if (address := self._links.get(evidence)) is None:
            self._uses[code := zlib.crc32(evidence.title.encode())] += 1
            repeat = f"-{self._uses[code]}" if self._uses[code] > 1 else ""
            address = self._links[evidence] = f"#trials-{code:08x}{repeat}"
        return address

    def data(self, replays: Replays) -> dict[str, object]:
        """Call this once every link has been made."""
        attempts: dict[TrialResult, int] = {}
        lists: dict[tuple[Group, ...], int] = {}  # Many numbers count the same attempts.
        metrics = {m: n for n, m in enumerate(dict.fromkeys(m for e in self._links for m in e.metrics))}
        links = {
            address: [e.title, lists.setdefault(e.groups, len(lists)), [metrics[m] for m in e.metrics]]
            for e, address in self._links.items()
        }
        members = [
            [[attempts.setdefault(o, len(attempts)) for o in group] for group in found] for found in lists
        ]
        trials = {(o.source, o.trial.id): o for o in attempts}
        numbers = {key: number for number, key in enumerate(trials)}
        return {
            "links": links,
            "lists": members,
            "metrics": [_column(metric, attempts) for metric in metrics],
            "trials": [self._trial(outcome) for outcome in trials.values()],
            "attempts": [
                {"trial": numbers[o.source, o.trial.id], **self._describe(o), **_replay(o, replays)}
                for o in attempts
            ],
            "maps": {o.map.picture: o.map.model_dump() for o in trials.values() if o.map},
            "replays": FOLDER if self._analysis.sources[0].has_trajectories else "",
        }

    def _trial(self, outcome: TrialResult) -> dict[str, object]:
        trial = outcome.trial
        return {
            "id": trial.id,
            "task": self._analysis.tasks[trial.task] if len(self._analysis.tasks) > 1 else "",
            "condition": self._analysis.conditions[trial.condition],
            "instruction": trial.instruction,
            "facts": list(({"family": trial.family} | trial.tags).items()),
            **({"map": outcome.map.picture} if outcome.map else {}),
        }

    def _describe(self, outcome: TrialResult) -> dict[str, object]:
        attempt, modes = outcome.attempt, self._analysis.failure_modes
        verdict, recording = attempt.verdict, attempt.recording
        facts: dict[str, object] = {"attempt": attempt.id or None}
        if verdict:
            facts["judge"] = judge_name(verdict)
            if (stages := outcome.stages) and (count := stages_completed(verdict, stages)) is not None:
                facts["stages completed"] = ", ".join(stages[:count]) or "none"
            if outcome.source.has_trajectories:  # Its metrics are stored once, as columns.
                facts["flags"] = ", ".join(verdict.flags)
            else:
                facts["also seen"] = ", ".join(verdict.flags)
                facts |= {name: f"{value:.4g}" for name, value in verdict.metrics.items()}
        if attempt.label:
            facts |= {
                "labelled by": f"{attempt.label.author} ({attempt.label.author_kind})",
                "label's note": attempt.label.note,
                "label's flags": ", ".join(attempt.label.flags),
                "confidence": attempt.label.confidence,
                "decisive moment": "" if (at_s := attempt.label.moment_s) is None else f"{at_s:.1f} s",
            }
        if (consensus := outcome.source.consensus.get(attempt.id)) and consensus.disputed:
            ratings = (
                f"{name}: {label.failure_mode or 'success'}" for name, label in consensus.ratings.items()
            )
            facts["ratings"] = "; ".join(ratings)
        if recording:
            facts |= {"episode": recording.episode_index, "duration": f"{recording.duration_s:.1f} s"}
        videos = recording.videos if recording else {}
        described = {
            "policy": outcome.policy,
            "result": outcome.result,
            "why": attempt.void.reason if attempt.void else modes.get(attempt.failure_mode, ""),
            "note": verdict and verdict.note,
            "unsure": verdict and verdict.unsure,
            "facts": [(name, value) for name, value in facts.items() if value not in ("", None)],
            "videos": [
                (camera, f"./{quote((self._roots[outcome.source] / file).as_posix())}")
                for camera, file in videos.items()
            ],
        }
        return {name: value for name, value in described.items() if value}


def _column(metric: Metric, attempts: Iterable[TrialResult]) -> dict[str, object]:
    factor, unit = (100, "%") if in_percent(metric) and metric.kind != "rate" else (1, metric.unit.strip("%"))
    values = (
        o.value(metric) if o.attempt.scored or metric.unfinished_as_zero else o.stored(metric.id)
        for o in attempts
    )
    rounded = (None if v is None else round(factor * v, 4 if abs(factor * v) < 1 else 2) for v in values)
    return {
        "title": metric.title,
        "unit": unit,
        "binary": metric.kind == "rate",
        "values": [int(value) if value is not None and value.is_integer() else value for value in rounded],
    }


def _replay(outcome: TrialResult, replays: Replays) -> dict[str, object]:
    if outcome not in replays.keys:
        return {"unreadable": 1} if outcome in replays.unreadable else {}
    return {"replay": replays.keys[outcome], **({"copied": 1} if outcome in replays.with_pictures else {})}


def render_page(
    document: Document, drawings: Mapping[str, Sequence[str]], browser: TrialBrowser, replays: Replays
) -> str:
    """`drawings` holds each figure's SVG by name and, after it, any that is drawn for a phone."""
    environment = Environment(
        loader=PackageLoader("proctor.scoring.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals |= {"browser": browser, "drawings": drawings, "shade": shade}
    environment.tests |= {
        "table": lambda block: isinstance(block, ReportTable),
        "matrix": lambda block: isinstance(block, MatrixFigure),
        "routes": lambda block: isinstance(block, RoutesFigure),
    }
    return environment.get_template("page.html").render(document=document, replays=replays)
