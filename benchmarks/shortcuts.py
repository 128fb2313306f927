"""How often baselines that see only a part of each spatial question answer it rightly, beside chance."""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

from proctor.core.seeds import stream
from proctor.engine.overrides import resolve
from proctor.engine.protocol import open_protocol
from proctor.eval_protocols.campus.qa.baselines import BASELINES, baseline_answer
from proctor.eval_protocols.campus.qa.questions import Question
from proctor.sim.splat.walking.site import open_site
from proctor.sim.splat.walking.viewing import Optics, Viewer
from proctor.study.folder import Study
from tests.eval_protocols.campus.qa.guesser import guesses

DEFAULTS = "protocol=campus_qa", "protocol.questions=200", "seed=7351"
MARGIN_POINTS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "overrides", nargs="*", help="Changes to the settings, such as protocol=campus_qa_hard."
    )
    parser.add_argument("--study", type=Path, help="Use the questions of this study, which has one scene.")
    arguments = parser.parse_args()
    if arguments.study:
        snapshot = Study.open(arguments.study).snapshot()
        config, trials = resolve(frozen=snapshot.manifest.config), snapshot.trials
    else:
        config = resolve([*DEFAULTS, *arguments.overrides])
        trials = open_protocol(config).plan().trials
    settings = config.protocol.settings
    viewer = Viewer(open_site(settings["scene"]), Optics(**settings["optics"]))
    questions = [Question.model_validate(trial.setup) for trial in trials]
    columns = {"Chance": np.array([1 / len(question.options) for question in questions])}
    for kind in BASELINES:
        rng = stream(config.seed, kind)
        columns[f"`{kind}`"] = np.array(
            [baseline_answer(kind, viewer, q, rng) == q.answer for q in questions]
        )
    columns["Classifier"] = guesses(trials, viewer)

    _table("Template", [trial.tags["template"] for trial in trials], columns)
    furthest = _table("Capability", [trial.task.replace("_", " ").capitalize() for trial in trials], columns)
    print(
        f"On a capability, the furthest from chance is {furthest:.1f} points. The target is {MARGIN_POINTS}."
    )
    raise SystemExit(int(furthest > MARGIN_POINTS))


def _table(heading: str, groups: list[str], columns: dict[str, np.ndarray]) -> float:
    """Prints each group's percentages, and returns the largest distance of one from chance."""
    members, furthest = defaultdict(list), 0.0
    for number, group in enumerate(groups):
        members[group].append(number)
    print(f"| {heading} | Questions | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 2)}")
    for group, numbers in members.items():
        row = np.array([100 * column[numbers].mean() for column in columns.values()])
        print(f"| {group} | {len(numbers)} | {' | '.join(f'{percent:.1f}' for percent in row)} |")
        furthest = max(furthest, abs(row - row[0]).max())
    print()
    return furthest


if __name__ == "__main__":
    main()
