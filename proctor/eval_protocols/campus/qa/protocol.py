"""The `campus_qa` protocol: multiple-choice questions about a splat scene."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import Field

from proctor.agents.admission import RequestSize, TokenEstimate, admit_agent, without_a_rig
from proctor.agents.prompts import PromptConfig
from proctor.core import registry
from proctor.core.errors import ProctorError, unknown
from proctor.core.values import parse
from proctor.engine.config import Component, StudyConfig
from proctor.engine.protocol import ExportedTrial, Plan, Traits
from proctor.eval_protocols.campus.qa.baselines import BASELINES, admit_baseline
from proctor.eval_protocols.campus.qa.design import QuestionDesign
from proctor.eval_protocols.campus.qa.drawing import draw
from proctor.eval_protocols.campus.qa.question_file import QuestionFile, sizes_px, trial_of
from proctor.eval_protocols.campus.qa.question_set import counts, generate_questions
from proctor.eval_protocols.campus.qa.questions import Question
from proctor.eval_protocols.campus.qa.runner import (
    DEFAULT_PROMPTS,
    PROMPTS_WITHOUT_A_SCENE,
    QuestionRunner,
    score_reply,
    wording,
)
from proctor.eval_protocols.campus.qa.templates import TEMPLATES
from proctor.eval_protocols.campus.qa.visibility import UnsuitablePlaceError, VisibilityChecker
from proctor.eval_protocols.campus.scene_settings import INCIDENTAL, SCENE_TAG, SceneViewers, in_scene
from proctor.eval_protocols.campus.trial_file import FileSettings
from proctor.scoring.importing.answers import AnswerScorer
from proctor.sim.splat.walking.viewing import Viewer
from proctor.study.records import PolicyEntry, Trial
from proctor.study.report_spec import MainTableSection, ReportSpec, TasksSection

_OF_THE_PAPER = (
    "Only the six capabilities and their chance levels follow that paper. "
    "The scene, questions and prompts do not."
)
_OF_ONE_SCENE = "The questions share one scene, and the intervals speak of that scene alone."
_OF_SEVERAL_SCENES = "The intervals speak of these scenes alone, and not of scenes in general."
_INTRODUCTION_OF_A_FILE = (
    "The multiple-choice questions and their answers come from a file. "
    "A reply that names no one option is wrong."
)
_REPLY_CHARACTERS, _LONGEST_QUESTION_CHARACTERS = 600, 1500
# The views and the maps in a question of each template. The others have one view.
FIGURES = {
    "which_action": (2, 0),
    "two_actions": (3, 0),
    **dict.fromkeys(("marker_bearing", "marker_distance", "marker_gap", "reach_marker"), (2, 0)),
    "next_view": (5, 0),
    "distance_walked": (2, 0),
    "detour": (0, 1),
    "where_am_i": (1, 1),
    "which_way": (1, 1),
    "view_from_map": (4, 1),
    "frame_order": (4, 0),
    "same_spot": (3, 0),
}


class QuestionSettings(FileSettings):
    """All the settings of `protocol=campus_qa`."""

    questions: int = Field(ge=1, le=10_000)
    """How many questions to ask for each capability."""
    templates: tuple[str, ...] = Field(min_length=1)
    design: QuestionDesign
    report: dict[str, Any]


class CampusQuestions:
    """The protocol for spatial questions, which are generated from a scene's geometry or read from a file."""

    def __init__(self, config: StudyConfig) -> None:
        settings = parse(QuestionSettings, config.protocol.settings, "protocol")
        for name in settings.templates:
            if name not in TEMPLATES:
                raise unknown("template", name, TEMPLATES)
        self._file: QuestionFile | None = None
        if settings.file and not settings.file_summary:
            self._file = QuestionFile(settings.file, settings)
            settings = settings.model_copy(update={"file_summary": self._file.summary})
        if settings.file_summary and not settings.file_summary.uses_a_scene:
            settings = settings.model_copy(update={"scene": None})
        elif not settings.scenes:
            raise ProctorError(
                "protocol.scene is null. Give a scene, or a protocol.file of questions with images."
            )
        self._settings = settings = settings.pinned()
        frozen = Component(name=config.protocol.name, **settings.model_dump(mode="json"))
        self.config = without_a_rig(config).model_copy(update={"protocol": frozen})
        self.traits = Traits(
            simulated=bool(settings.scene), concurrency="threads", incidental=INCIDENTAL, judges_itself=True
        )

    def report_spec(self) -> ReportSpec:
        settings = self._settings
        spec, caveats = parse(ReportSpec, settings.report, "protocol.report"), []
        if not settings.file:
            caveats.append(_OF_THE_PAPER)
        if scenes := settings.scenes:
            caveats.append(_OF_SEVERAL_SCENES if scenes[1:] else _OF_ONE_SCENE)
        return spec.model_copy(update={"caveats": (*spec.caveats, *caveats)})

    def plan(self) -> Plan:
        settings, viewers = self._settings, self._settings.viewers()
        plan = self._read_plan(settings.file, viewers) if settings.file else self._generated_plan(viewers)
        names = [
            name if settings.scenes[1:] else v.site.scene.source.name for name, v in viewers.by_name.items()
        ]
        report = plan.report.model_copy(
            update={"methods": {"Scene": ", ".join(names), **plan.report.methods}}
        )
        return replace(plan, report=_with_chance(report, plan.trials))

    def trial_count(self) -> int:
        settings = self._settings
        settings.check()
        self.report_spec()
        if settings.file:
            return len(self.plan().trials)  # Nothing is sampled, and the file's poses are checked.
        return len(settings.scenes) * sum(counts(settings.templates, settings.questions).values())

    def _generated_plan(self, viewers: SceneViewers) -> Plan:
        settings, report = self._settings, self.report_spec()
        advice = "Check the scene's scale and its map.png, or ease protocol.design."
        trials, caveats, has_several = [], [], len(viewers.by_name) > 1
        for scene in settings.scenes:
            asked, unsuitable = self._generated(viewers.by_name[scene.name])
            if not asked:
                raise ProctorError(
                    f"{scene.location} has no place where a fair question can be asked. {advice}"
                )
            trials += [in_scene(trial, scene.name) for trial in asked] if has_several else asked
            if unsuitable:
                caveats.append(
                    f"The scene {f'{scene.name} ' if has_several else ''}has too few places fit for these "
                    f"templates, which are left out: {', '.join(unsuitable)}."
                )
        report = report.model_copy(update={"caveats": (*report.caveats, *caveats)})
        return Plan(trials, report, tuple(f"{note} {advice}" for note in caveats))

    def _generated(self, viewer: Viewer) -> tuple[list[Trial], list[str]]:
        """One scene's questions, and the templates for which it has no place."""
        settings, trials, unsuitable = self._settings, [], []
        checker = VisibilityChecker(viewer, settings.view_test, settings.design)
        for template, count in counts(settings.templates, settings.questions).items():
            try:
                questions = generate_questions(checker, template, count, self.config.seed)
            except UnsuitablePlaceError:
                unsuitable.append(template)
            else:
                task = TEMPLATES[template].capability
                trials += [
                    trial_of(f"{template}-{n:04d}", task, template, q) for n, q in enumerate(questions)
                ]
        return trials, unsuitable

    def _read_plan(self, setting: str, viewers: SceneViewers) -> Plan:
        file, report = self._file or QuestionFile(setting, self._settings), self.report_spec()
        trials = file.trials(self._settings, viewers, report.vocabulary.tasks)
        has_templates = any("template" in trial.tags for trial in trials)
        own = {
            "introduction": _INTRODUCTION_OF_A_FILE,
            "methods": file.methods | report.methods,
            "sections": tuple(s for s in report.sections if has_templates or s.id != "templates"),
        }
        notes = f"Every question comes from {setting}, and none is generated.", *file.notes
        return Plan(trials, report.model_copy(update=own), notes, pictures=file.pictures())

    def notes_on_its_file(self) -> list[str]:
        return self._settings.notes_on_its_file()

    def admit(self, name: str, kind: str, settings: Mapping[str, Any]) -> tuple[PolicyEntry, list[str]]:
        if kind in BASELINES and registry.is_built_in("policy", kind):
            return admit_baseline(name, kind, settings), []
        prompts = DEFAULT_PROMPTS if self._settings.scene else PROMPTS_WITHOUT_A_SCENE
        entry, notes = admit_agent(name, kind, settings, prompts, own_agents=True)
        if entry.provenance.get("history", "0") != "0":
            notes.append(f"Policy {name} has a history, which is unused: each question is asked by itself.")
        return entry, notes

    def files(self) -> list[Path]:
        return self._settings.files()

    def demand(self, trial: Trial, brief: PromptConfig) -> TokenEstimate:
        question, optics = Question.model_validate(trial.setup), self._settings.optics
        captions = map(question.caption_of, dict(question.figures) or trial.pictures)
        return TokenEstimate(
            calls=1,
            most_calls=1,
            characters=sum(map(len, [*brief.prompt.values(), *captions, wording(question, optics)])),
            pictures=sizes_px(question, optics),
            reply_characters=_REPLY_CHARACTERS,
        )

    def largest_request(self, prompt_config: PromptConfig) -> RequestSize:
        optics, characters = self._settings.optics, sum(map(len, prompt_config.prompt.values()))
        if summary := self._settings.file_summary:
            return RequestSize(characters + summary.characters, summary.pictures_px)
        figures = (FIGURES.get(template, (1, 0)) for template in self._settings.templates)
        views, maps = max(figures, key=lambda counts: (sum(counts), counts[1]))
        return RequestSize(
            characters + _LONGEST_QUESTION_CHARACTERS,
            ((optics.width, optics.height),) * views + ((optics.width, optics.width),) * maps,
        )

    def open_runner(self, policies: Sequence[PolicyEntry], operator: object) -> QuestionRunner:
        return QuestionRunner(self._settings, policies, record=self.config.record, operator=operator)

    def answer_scorer(self) -> AbstractContextManager[AnswerScorer]:
        return nullcontext(score_reply)

    def exhibits(self, trials: Sequence[Trial]) -> Iterator[ExportedTrial]:
        settings, viewers = self._settings, self._settings.viewers()
        for trial in trials:
            question = Question.model_validate(trial.setup)
            fields = {
                "template": trial.tags.get("template", ""),
                "captions": {
                    name: question.caption_of(name) for name in dict(question.figures) or trial.pictures
                },
                "text": wording(question, settings.optics),
                "options": question.lettered,
                "answer": question.answer,
                "poses": {name: figure.model_dump(mode="json") for name, figure in question.figures},
            }
            if question.figures:
                scene = settings.exported_scene(viewers.name_of(trial))
                yield ExportedTrial(fields | scene, draw(viewers.of(trial), question))
            else:
                yield ExportedTrial(fields | {"scene": trial.tags.get(SCENE_TAG, "")}, {})


def _with_chance(report: ReportSpec, trials: Sequence[Trial]) -> ReportSpec:
    levels = defaultdict(list)
    for trial in trials:
        levels[trial.task].append(1 / len(trial.setup["options"]))
    chance = {"chance": {task: fmean(found) for task, found in levels.items()}}
    sections = tuple(
        section.model_copy(update=chance) if isinstance(section, TasksSection | MainTableSection) else section
        for section in report.sections
    )
    return report.model_copy(update={"sections": sections})
