"""Turns navigation cases into a plan's trials, whether they were sampled or read from a user's file."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

from proctor.core.errors import ProctorError, unknown
from proctor.core.navigation import Pose2D
from proctor.core.utils.spreadsheets import normalise
from proctor.core.utils.words import counted
from proctor.eval_protocols.campus.nav.cases import CaseMaker, NavCase
from proctor.eval_protocols.campus.nav.directions import describe
from proctor.eval_protocols.campus.nav.metrics import NavMetrics
from proctor.eval_protocols.campus.nav.pictures import WITH_A_MAP
from proctor.eval_protocols.campus.nav.settings import (
    BIRDS_EYE,
    GENERAL,
    IMAGE,
    LANGUAGE,
    NEAR_M,
    ROUTE_MAP,
    WIDE_M,
    NavSettings,
)
from proctor.eval_protocols.campus.planning_threads import numbered
from proctor.eval_protocols.campus.scene_settings import SCENE_TAG, SceneViewers
from proctor.eval_protocols.campus.trial_file import (
    FileSummary,
    TrialFile,
    TrialLine,
    check_pose,
    read_trial_file,
    scene_of,
    stop_at_problems,
)
from proctor.scoring.importing.messages import ImportMessages
from proctor.sim.splat.walking.site import Site
from proctor.study.records import Trial

CONDITIONS = (GENERAL, IMAGE, LANGUAGE, BIRDS_EYE, ROUTE_MAP)
_TASK = "navigation"
_GO = "Go to where the goal image was taken"
_INSTRUCTIONS = {
    GENERAL: f"{_GO}.",
    IMAGE: f"{_GO}.",
    BIRDS_EYE: f"{_GO}, which the map marks.",
    ROUTE_MAP: f"{_GO}, by the route on the map.",
}


def trial_of(family: str, condition: str, case: NavCase, instruction: str = "") -> Trial:
    return Trial(
        id=family if condition == GENERAL else f"{family}-{condition}",
        task=_TASK,
        condition=condition,
        family=family,
        instruction=instruction or _INSTRUCTIONS[condition],
        tags={"shortest_m": f"{case.shortest_m:.1f}"},
        setup=case.model_dump(mode="json"),
    )


def matched_trials(family: str, case: NavCase, site: Site, settings: NavSettings) -> list[Trial]:
    """One case in each of the four matched conditions."""
    alone = trial_of(family, IMAGE, case)
    words = describe(site, site.area.route(case.start, case.goal), settings.language)
    aided = [trial_of(family, LANGUAGE, case, words), *(trial_of(family, aid, case) for aid in WITH_A_MAP)]
    return [alone, *(trial.model_copy(update={"paired_with": alone.id}) for trial in aided)]


def sampled_trials(maker: CaseMaker, settings: NavSettings, seed: int) -> list[Trial]:
    """One scene's general trials, and then its matched ones."""

    def general(number: int) -> Trial:
        return trial_of(f"case-{number:04d}", GENERAL, maker.numbered(seed, number, matched=False))

    def matched(number: int) -> list[Trial]:
        case = maker.numbered(seed, number, matched=True)
        return matched_trials(f"matched-{number:04d}", case, maker.viewer.site, settings)

    return [*numbered(general, settings.cases.count), *chain(*numbered(matched, settings.cases.matched))]


class CaseLine(TrialLine):
    """One line of a file of cases."""

    other_protocol = "campus_qa"
    derived = ("images", "shortest_m", "shortest_route")

    start: Pose2D
    goal: Pose2D
    paired_with: str = ""
    instruction: str = ""

    @property
    def condition_id(self) -> str:
        """A line that names no condition is in `language` if it has directions."""
        has_directions = self.instruction not in ("", *_INSTRUCTIONS.values())
        return normalise(self.condition) or (LANGUAGE if has_directions else GENERAL)


def read_case_file(setting: str) -> TrialFile[CaseLine]:
    return read_trial_file(setting, CaseLine, "case")


def summary_of(file: TrialFile[CaseLine]) -> FileSummary:
    used = {line.condition_id for _, line in file.lines}
    return FileSummary(
        fingerprint=file.fingerprint,
        trials=len(file.lines),
        conditions=tuple(condition for condition in CONDITIONS if condition in used),
        characters=max(len(line.instruction) for _, line in file.lines),
    )


def trials_from(
    file: TrialFile[CaseLine], settings: NavSettings, viewers: SceneViewers
) -> tuple[list[Trial], list[str]]:
    """The file's trials, with their poses checked, and what the user should know about them."""
    messages, scenes, trials = ImportMessages(), settings.scenes, []
    families: dict[tuple[str, Pose2D, Pose2D], str] = {}
    for where, line in file.lines:
        with messages.at(where):
            scene = scene_of(line, scenes)
            trial = _checked_trial(line, viewers.by_name[scene].site, settings)
            # The same walk is not independent evidence, whatever aid comes with it.
            family = families.setdefault((scene, line.start, line.goal), line.family or line.trial)
            tags = trial.tags | ({SCENE_TAG: scene} if scenes[1:] else {})
            own = {"id": line.trial, "family": line.family or family, "paired_with": line.paired_with}
            trials.append(trial.model_copy(update={**own, "tags": tags}))
    stop_at_problems(messages)
    alone = defaultdict(list)
    for trial in trials:
        if trial.condition == IMAGE:
            alone[_walk(trial)].append(trial.id)
    paired: list[Trial] = []
    taken: set[tuple[str, str]] = set()
    for (where, _), trial in zip(file.lines, trials, strict=True):
        with messages.at(where):
            paired.append(_paired(trial, alone[_walk(trial)], taken))
    stop_at_problems(messages)
    return paired, [*file.notes, *_notes(paired, settings, viewers)]


def _checked_trial(line: CaseLine, site: Site, settings: NavSettings) -> Trial:
    if (condition := line.condition_id) not in CONDITIONS:
        raise unknown("condition", line.condition, CONDITIONS)
    if normalise(line.task) not in ("", _TASK):
        raise ProctorError(f"Its task is {line.task!r}, and the only one is {_TASK}. Remove `task`.")
    words = "" if line.instruction in _INSTRUCTIONS.values() else line.instruction
    if words and condition != LANGUAGE:
        raise ProctorError(
            f"It has an instruction of its own, which no agent is shown in the condition {condition}. "
            f"Give it the condition {LANGUAGE}, or remove `instruction`."
        )
    check_pose(site, line.start, "The start")
    check_pose(site, line.goal, "The goal")
    if (apart_m := NavMetrics(site.area, line.goal, settings.judging).to_goal_m(line.start)) < NEAR_M:
        raise ProctorError(
            f"The start is {apart_m:.1f} m from the goal, so stopping at once would succeed. "
            f"Put them at least {NEAR_M:g} m apart."
        )
    if condition == LANGUAGE and not words:
        words = describe(site, site.area.route(line.start, line.goal), settings.language)
    shortest_m = round(site.area.distance_m(line.start, line.goal), 3)
    return trial_of(
        line.trial, condition, NavCase(start=line.start, goal=line.goal, shortest_m=shortest_m), words
    )


def _walk(trial: Trial) -> tuple[str, NavCase]:
    return trial.tags.get(SCENE_TAG, ""), NavCase.model_validate(trial.setup)


def _paired(trial: Trial, alone: Sequence[str], taken: set[tuple[str, str]]) -> Trial:
    """Pairs a trial that has an aid with one of the `image` trials of its walk, which `alone` lists."""
    has_an_aid = trial.condition not in (GENERAL, IMAGE)
    free = [name for name in alone if has_an_aid and (trial.condition, name) not in taken]
    if trial.paired_with and trial.paired_with not in free:
        raise ProctorError(
            f"It cannot be paired with {trial.paired_with!r}. A case with an aid is paired with one in the "
            f"condition {IMAGE} that has the same start and goal, once for each aid. Remove `paired_with`."
        )
    partner = trial.paired_with or next(iter(free), "")
    taken.add((trial.condition, partner))
    return trial.model_copy(update={"paired_with": partner})


def _notes(trials: Sequence[Trial], settings: NavSettings, viewers: SceneViewers) -> Iterator[str]:
    short, untrusted = [], []
    for trial in trials:
        site, case = viewers.of(trial).site, NavCase.model_validate(trial.setup)
        straight = settings.judging.distance == "straight"
        if (
            NavMetrics(site.area, case.goal, settings.judging).to_goal_m(case.start)
            if straight
            else case.shortest_m
        ) < WIDE_M:
            short.append(trial.id)
        if not (site.is_trusted(case.start) and site.is_trusted(case.goal)):
            untrusted.append(trial.id)
    unpaired = [t.id for t in trials if t.condition not in (GENERAL, IMAGE) and not t.paired_with]
    for ids, words in (
        (short, f"an agent that stops at once succeeds at {WIDE_M:g} m"),
        (untrusted, "the start or the goal is on ground that is poorly reconstructed"),
        (unpaired, f"the aid is compared with nothing, for want of the same walk in the condition {IMAGE}"),
    ):
        if ids:
            others = f" and {counted(len(ids) - 1, 'other case')}" if ids[1:] else ""
            yield f"In {ids[0]}{others}, {words}."
