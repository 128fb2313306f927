"""The README.md of a release, which the Hugging Face Hub shows as its dataset card."""

import re
from collections.abc import Iterable, Sequence

import yaml

from proctor.core.utils.words import counted
from proctor.datasets.tools.cameras import short_name
from proctor.datasets.tools.metadata import Info
from proctor.scoring.report import Headline
from proctor.scoring.report.writer import table_to_show
from proctor.study.snapshot import Snapshot
from proctor.study.vocabulary import titles

_METADATA = {
    "task_categories": ["robotics"],
    "tags": ["LeRobot", "evaluation", "proctor"],
    "configs": [{"config_name": "default", "data_files": "data/*/*.parquet"}],
}
_COLUMNS = (
    ("`policy`", "The policy that drove the arm"),
    ("`trial`, `task_id`, `condition`", "What it was asked to do, and in which setting"),
    ("`success`", "Whether it succeeded"),
    ("`progress`", "From 0 to 1. It is 1 only for a success"),
    ("`failure_mode`", "How it failed, if anyone said"),
    ("`judge`", "Who gave the verdict: `person`, `simulator`, `model` or `guard`"),
)
_USE = """\
Failed rollouts are included, so filter by `success` before training on these episodes.
`report/index.html` is the full report, and `report/results.csv` has a row for each result.
With this folder downloaded, Proctor computes the report again:

```sh
proctor import study FOLDER
proctor report study
```"""
_MARKUP = re.compile(r"[\\`*_\[\]<>|&#~$]|(?<=\w):(?=//)|(?<=www)\.|(?<=\d)\.(?= )")


def dataset_card(name: str, study: Snapshot, info: Info, headline: Headline) -> str:
    spec = study.manifest.report
    tasks = titles(spec.vocabulary.tasks, (trial.task for trial in study.trials))
    used = {attempt.failure_mode for attempt in study.scored.values()}
    meanings = {mode.id: mode.meaning for mode in spec.vocabulary.failure_modes}
    modes = [(m.id, m.title, meanings.get(m.id, "")) for m in spec.vocabulary.reported_modes if m.id in used]
    cameras = [f"{short_name(key)} ({'x'.join(map(str, info.features[key].size))})" for key in info.videos]
    facts = {
        "Robot": f"{info.robot_type or 'not recorded'}{', simulated' if study.manifest.simulated else ''}",
        "Episodes": f"{info.total_episodes:,}, of {counted(info.total_frames, 'frame')} at {info.fps:g} fps",
        "Cameras": ", ".join(cameras),
        "Policies": ", ".join(policy.name for policy in study.policies),
        "Tasks": "; ".join(tasks.values()),
        "Stages": "; ".join(", ".join(names) for names in dict.fromkeys(spec.stages.values())),
    }
    header, rows = table_to_show(headline)
    parts = [
        f"---\n{yaml.safe_dump({'pretty_name': name} | _METADATA, sort_keys=False, allow_unicode=True)}---",
        f"# {_plain(name)}",
        "Rollouts from an evaluation of robot policies, each with its result, in LeRobot's v3.0 format.",
        "\n".join(f"- **{fact}:** {_plain(text)}" for fact, text in facts.items() if text),
        "## Results",
        _table(header, (map(_plain, row) for row in rows)),
        "\n".join(f"- {_plain(sentence)}" for sentence in headline.conclusions),
        "## Each episode's result",
        "These are columns of `meta/episodes`.",
        _table(("Column", "Meaning"), _COLUMNS),
        _table(("Failure mode", "Name", "Meaning"), (map(_plain, mode) for mode in modes)) if modes else "",
        "## Using it",
        _USE,
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _table(header: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _plain(text: str) -> str:
    """Users' text, escaped so that Markdown shows it as it is."""
    return _MARKUP.sub(lambda found: f"\\{found[0]}", " ".join(text.split()))
