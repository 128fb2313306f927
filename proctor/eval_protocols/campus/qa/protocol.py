"""The `campus_qa` protocol: multiple-choice questions about a splat scene."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import Field

from proctor.agents.admission import RequestSize, TokenEstimate, admit_agent, without_a_rig
from proctor.agents.prompts import PromptConfig
from proctor.core.errors import ProctorError, unknown
from proctor.core.values import parse
from proctor.engine.config import Component, StudyConfig
from proctor.engine.protocol import ExportedTrial, Plan, Traits
from proctor.eval_protocols.campus.qa.design import QuestionDesign
from proctor.eval_protocols.campus.qa.drawing import draw, size
from proctor.eval_protocols.campus.qa.question_set import counts, generate_questions
from proctor.eval_protocols.campus.qa.questions import Question, caption
from proctor.eval_protocols.campus.qa.runner import DEFAULT_PROMPTS, QuestionRunner, wording
from proctor.eval_protocols.campus.qa.templates import TEMPLATES
from proctor.eval_protocols.campus.qa.visibility import UnsuitablePlaceError, VisibilityChecker
from proctor.eval_protocols.campus.scene_settings import INCIDENTAL, SceneSettings
from proctor.study.records import PolicyEntry, Trial
from proctor.study.report_spec import ReportSpec, TasksSection

_CONDITION = "question"
_REPLY_CHARACTERS, _LONGEST_QUESTION_CHARACTERS = 600, 1500
# The views and the maps in a question of each template. The others have one view.
FIGURES = {
    "which_action": (2, 0),
    "two_actions": (3, 0),
    "next_view": (5, 0),
    "distance_walked": (2, 0),
    "detour": (0, 1),
    "where_am_i": (1, 1),
    "which_way": (1, 1),
    "view_from_map": (4, 1),
    "frame_order": (4, 0),
    "same_spot": (3, 0),
}


class QuestionSettings(SceneSettings):
    """All the settings of `protocol=campus_qa`."""

    questions: int = Field(ge=1, le=10_000)
    """How many questions to ask for each capability."""
    templates: tuple[str, ...] = Field(min_length=1)
    design: QuestionDesign
    report: dict[str, Any]


class CampusQuestions:
    """The protocol for spatial questions, which are generated from a scene's geometry."""

    traits = Traits(simulated=True, concurrency="threads", incidental=INCIDENTAL, judges_itself=True)

    def __init__(self, config: StudyConfig) -> None:
        self._settings = settings = parse(QuestionSettings, config.protocol.settings, "protocol").pinned()
        for name in settings.templates:
            if name not in TEMPLATES:
                raise unknown("template", name, TEMPLATES)
        frozen = Component(name=config.protocol.name, **settings.model_dump(mode="json"))
        self.config = without_a_rig(config).model_copy(update={"protocol": frozen})

    def report_spec(self) -> ReportSpec:
        return parse(ReportSpec, self._settings.report, "protocol.report")

    def plan(self) -> Plan:
        settings, report = self._settings, self.report_spec()
        checker = VisibilityChecker(settings.viewer(), settings.view_test, settings.design)
        trials, unsuitable = [], []
        for template, count in counts(settings.templates, settings.questions).items():
            try:
                questions = generate_questions(checker, template, count, self.config.seed)
            except UnsuitablePlaceError:
                unsuitable.append(template)
            else:
                trials += [_trial(template, number, question) for number, question in enumerate(questions)]
        advice = "Check the scene's scale and its map.png, or ease protocol.design."
        if not trials:
            raise ProctorError(f"{settings.scene} has no place where a fair question can be asked. {advice}")
        left_out = [
            "The scene has too few places fit for these templates, which are left out: "
            f"{', '.join(unsuitable)}."
        ]
        caveats = left_out if unsuitable else []
        report = report.model_copy(
            update={
                "caveats": (*report.caveats, *caveats),
                "methods": {"Scene": checker.site.scene.source.name, **report.methods},
            }
        )
        return Plan(trials, _with_chance(report, trials), tuple(f"{note} {advice}" for note in caveats))

    def admit(self, name: str, kind: str, settings: Mapping[str, Any]) -> tuple[PolicyEntry, list[str]]:
        entry, notes = admit_agent(name, kind, settings, DEFAULT_PROMPTS, own_agents=True)
        if entry.provenance.get("history", "0") != "0":
            notes.append(f"Policy {name} has a history, which is unused: each question is asked by itself.")
        return entry, notes

    def files(self) -> list[Path]:
        return self._settings.files()

    def demand(self, trial: Trial, brief: PromptConfig) -> TokenEstimate:
        question, optics = Question.model_validate(trial.setup), self._settings.optics
        captions = [caption(name) for name, _ in question.figures]
        return TokenEstimate(
            calls=1,
            most_calls=1,
            characters=sum(map(len, [*brief.prompt.values(), *captions, wording(question, optics)])),
            pictures=tuple(size(figure, optics) for _, figure in question.figures),
            reply_characters=_REPLY_CHARACTERS,
        )

    def largest_request(self, prompt_config: PromptConfig) -> RequestSize:
        optics = self._settings.optics
        figures = (FIGURES.get(template, (1, 0)) for template in self._settings.templates)
        views, maps = max(figures, key=lambda counts: (sum(counts), counts[1]))
        return RequestSize(
            sum(map(len, prompt_config.prompt.values())) + _LONGEST_QUESTION_CHARACTERS,
            ((optics.width, optics.height),) * views + ((optics.width, optics.width),) * maps,
        )

    def open_runner(self, policies: Sequence[PolicyEntry], operator: object) -> QuestionRunner:
        return QuestionRunner(self._settings.viewer(), policies, record=self.config.record)

    def exhibits(self, trials: Sequence[Trial]) -> Iterator[ExportedTrial]:
        viewer = self._settings.viewer()
        for trial in trials:
            question = Question.model_validate(trial.setup)
            fields = {
                "template": trial.tags["template"],
                "captions": {name: caption(name) for name, _ in question.figures},
                "text": wording(question, viewer.optics),
                "options": question.lettered,
                "answer": question.answer,
                "poses": {name: figure.model_dump(mode="json") for name, figure in question.figures},
            }
            yield ExportedTrial(fields, draw(viewer, question))


def _trial(template: str, number: int, question: Question) -> Trial:
    trial_id = f"{template}-{number:04d}"
    return Trial(
        id=trial_id,
        task=TEMPLATES[template].capability,
        condition=_CONDITION,
        family=trial_id,
        instruction=question.text,
        tags={"template": template, "options": " | ".join(question.options), "answer": question.answer},
        setup=question.model_dump(mode="json"),
    )


def _with_chance(report: ReportSpec, trials: Sequence[Trial]) -> ReportSpec:
    chance = {
        task: fmean(1 / len(trial.setup["options"]) for trial in trials if trial.task == task)
        for task in dict.fromkeys(trial.task for trial in trials)
    }
    sections = tuple(
        section.model_copy(update={"chance": chance}) if isinstance(section, TasksSection) else section
        for section in report.sections
    )
    return report.model_copy(update={"sections": sections})
