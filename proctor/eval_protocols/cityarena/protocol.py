"""The `cityarena` protocol: its plan, its token estimate and its runner."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import cached_property, partial
from typing import Any

from proctor.agents.admission import (
    ORACLE,
    RANDOM,
    Agents,
    RequestSize,
    TokenEstimate,
    admit_agent,
    admit_judge,
    prompt_config_of,
    without_a_rig,
)
from proctor.agents.prompts import PromptConfig
from proctor.core.errors import ProctorError
from proctor.core.navigation import NavEnv
from proctor.core.utils.words import counted
from proctor.core.values import parse
from proctor.engine.config import Component, StudyConfig
from proctor.engine.protocol import Plan, Traits
from proctor.eval_protocols.cityarena.answers import score_answer
from proctor.eval_protocols.cityarena.backends import CityBackend, KnownCity, TaskSource
from proctor.eval_protocols.cityarena.catalogue import Catalogue, open_catalogue
from proctor.eval_protocols.cityarena.judging import ExactJudge, ModelJudge, NameJudge
from proctor.eval_protocols.cityarena.prompts import (
    check_prompt_config,
    default_prompt_config,
    system_text,
    task_text,
)
from proctor.eval_protocols.cityarena.reporting import report_spec
from proctor.eval_protocols.cityarena.runner import CityRunner
from proctor.eval_protocols.cityarena.selection import select
from proctor.eval_protocols.cityarena.settings import INCIDENTAL, TOWN, CitySettings
from proctor.eval_protocols.cityarena.tasks import CityTask
from proctor.scoring.importing.answers import AnswerScorer
from proctor.sim.city.actions import Move
from proctor.sim.city.unity import UnityBridge, UnitySettings
from proctor.sim.splat.extra import require_splat_extra
from proctor.study.records import PolicyEntry, Trial
from proctor.study.report_spec import ReportSpec

_PUBLISHED_TASKS = 175
_UNITY_FRAME_PX, _MAP_PX = (1280, 720), (640, 640)
_TYPICAL_CALLS, _TYPICAL_MEMORY_CHARACTERS, _TYPICAL_THOUGHT_CHARACTERS = 30, 400, 300


class CityArena:
    """The protocol for 360CityArena, in its Unity project or in the embedded town."""

    def __init__(self, config: StudyConfig) -> None:
        self._seed = config.seed
        self.settings = settings = parse(CitySettings, config.protocol.settings, "protocol").resolved()
        if settings.has_town_tasks:
            self.settings = settings.model_copy(
                update={"town": _town_settings(settings).model_dump(mode="json")}
            )
        elif settings.tasks and settings.read is None:
            self.settings = settings.model_copy(update={"read": self._catalogue.contents()})
        protocol = Component(name=config.protocol.name, **self.settings.model_dump(mode="json"))
        self.config = without_a_rig(config).model_copy(update={"protocol": protocol})
        self.traits = Traits(
            judges_itself=True,
            simulated=True,
            concurrency="threads" if settings.world == TOWN else "serial",
            incidental=INCIDENTAL,
        )

    @property
    def source(self) -> TaskSource:
        return self._town or self._catalogue

    @property
    def model_judge(self) -> Mapping[str, Any] | None:
        return admit_judge(self.settings.judge) if self.settings.judge else None

    def report_spec(self) -> ReportSpec:
        return report_spec(self.settings, (), None, self._world_name)

    def plan(self) -> Plan:
        self._require_a_judge()
        settings, prompt_config = self.settings, self._default_prompt_config
        trials = [
            task.trial(settings.condition, task_text(prompt_config, task, settings.limits.steps))
            for task in self._tasks
        ]
        shown, picture = self._town.map() if self._town else (None, None)
        spec = report_spec(settings, self.source.tasks(), shown, self._world_name)
        return Plan(trials, spec, self._notes(), (picture,) if picture else ())

    def admit(self, name: str, kind: str, settings: Mapping[str, Any]) -> tuple[PolicyEntry, list[str]]:
        if kind == ORACLE and not self._town:
            raise ProctorError(
                "The oracle needs the streets, which Unity does not reveal. Use `random` as a baseline."
            )
        entry, notes = admit_agent(name, kind, settings, self._default_prompt_config, own_agents=True)
        if kind not in (ORACLE, RANDOM):
            check_prompt_config(prompt_config_of(entry), self._tasks, f"Policy {name}")
            if "{memory}" not in prompt_config_of(entry).prompt["step"]:
                notes.append(f"Policy {name} never sees its memory: its prompt's `step` has no {{memory}}.")
        return entry, notes

    def demand(self, trial: Trial, brief: PromptConfig) -> TokenEstimate:
        return self._token_estimate(CityTask.of(trial), brief)

    def largest_request(self, prompt_config: PromptConfig) -> RequestSize:
        estimates = [self._token_estimate(task, prompt_config) for task in self._tasks]
        return RequestSize(
            round(max(each.characters for each in estimates)),
            max((each.pictures for each in estimates), key=len),
        )

    def _token_estimate(self, task: CityTask, brief: PromptConfig) -> TokenEstimate:
        steps, town = self.settings.limits.steps, self.settings.town
        frame_px = (town["width"], town["height"]) if self.settings.world == TOWN else _UNITY_FRAME_PX
        history = brief.history * _TYPICAL_THOUGHT_CHARACTERS * (1 + self.settings.repeat_history)
        text = len(system_text(brief, task, steps) + brief.prompt["step"]) + _TYPICAL_MEMORY_CHARACTERS
        return TokenEstimate(
            calls=min(_TYPICAL_CALLS, steps),
            most_calls=steps,
            characters=text + history,
            pictures=(frame_px, *[_MAP_PX] * (task.shows_map + bool(task.reference))),
            reply_characters=_TYPICAL_THOUGHT_CHARACTERS + _TYPICAL_MEMORY_CHARACTERS,
        )

    def open_runner(self, policies: Sequence[PolicyEntry], operator: object) -> CityRunner:
        settings = self.settings
        if settings.read:
            self._catalogue.refuse_changes(settings.read)
        self._require_a_judge()
        needs_pictures = self.config.record or any(entry.kind not in (ORACLE, RANDOM) for entry in policies)
        if settings.world == TOWN and needs_pictures:
            require_splat_extra()
        with ExitStack() as stack:
            backend = stack.enter_context(closing(self._open_backend()))
            name_judge = stack.enter_context(closing(self._open_judge(key_is_checked=True)))
            agents = stack.enter_context(closing(Agents(policies, operator)))
            close = stack.pop_all().close
        return CityRunner(
            settings, self.source, backend, agents, name_judge, close, record=self.config.record
        )

    @contextmanager
    def answer_scorer(self) -> Iterator[AnswerScorer]:
        with closing(self._open_judge(key_is_checked=False)) as judge:
            yield partial(score_answer, judge=judge, corrected_rules=self.settings.corrected)

    @cached_property
    def _town(self) -> KnownCity | None:
        if not self.settings.has_town_tasks:
            return None
        from proctor.eval_protocols.cityarena.town.backend import TownBackend

        return TownBackend(_town_settings(self.settings), self._seed)

    @cached_property
    def _catalogue(self) -> Catalogue:
        if self.settings.tasks is None:
            raise ProctorError(
                "Unity has no tasks of its own. Add protocol.tasks=FOLDER for the benchmark's CSV files, "
                "or protocol.tasks=hub for its dataset."
            )
        return open_catalogue(self.settings.tasks, self.settings.assets, self.settings.hub)

    @cached_property
    def _tasks(self) -> list[CityTask]:
        return select(self.source.tasks(), self.settings.ids, self.settings.families)

    @property
    def _world_name(self) -> str:
        """The town's name, or empty for Unity's Akihabara."""
        return self._town.name if self._town else self.settings.read.world if self.settings.read else ""

    @property
    def _default_prompt_config(self) -> PromptConfig:
        return default_prompt_config(tasks_are_worded=bool(self.settings.read and self.settings.read.worded))

    def _require_a_judge(self) -> None:
        if not (self.settings.judge or self.settings.in_town) and any(task.name for task in self._tasks):
            raise ProctorError(
                "A model must judge the answers to relational tasks. Name one, as in "
                "protocol.judge=openai:MODEL, or leave those tasks out with protocol.families."
            )

    def _open_judge(self, *, key_is_checked: bool) -> NameJudge:
        settings = self.settings
        if settings.judge:
            return ModelJudge(
                settings.judge, settings.judge_prompt_config["prompt"], key_is_checked=key_is_checked
            )
        return ExactJudge(names_are_real=not settings.in_town)

    def _open_backend(self) -> CityBackend:
        if self.settings.world == TOWN and self._town:
            return self._town
        return _UnityBackend(self.settings.unity, self._world_name)

    def _notes(self) -> tuple[str, ...]:
        notes = []
        if self.settings.in_town and not self.settings.judge and any(task.name for task in self._tasks):
            notes.append("No judge is named, so a relational answer must be the shop's exact name.")
        if self._town:
            return tuple(notes)
        catalogue = self._catalogue
        if not self.settings.in_town and len(catalogue.tasks()) != _PUBLISHED_TASKS:
            notes.append(
                f"The benchmark has {_PUBLISHED_TASKS} tasks, and this copy {len(catalogue.tasks())}."
            )
        if lacking := [task for task in self._tasks if task.reference and not catalogue.reference(task)]:
            notes.append(
                f"The reference image of {counted(len(lacking), 'task')} is missing, such as "
                f"{lacking[0].reference}. They will run without it and be flagged, and can hardly be solved. "
                "Plan a new study with protocol.assets=FOLDER, the benchmark's `assets`."
            )
        return tuple(notes)


class _UnityBackend:
    """A `CityBackend` that runs tasks over Unity's wire protocol."""

    def __init__(self, settings: UnitySettings, world: str) -> None:
        self._bridge, self._world = UnityBridge(settings), world or None

    def enter(self, task: CityTask, *, drawn: bool) -> AbstractContextManager[NavEnv[Move]]:
        return self._bridge.episode(task.start_index, show_map=task.shows_map, world=self._world)

    def close(self) -> None:
        self._bridge.close()


def _town_settings(settings: CitySettings) -> Any:
    # The town needs the splat renderer, which a Unity study does not.
    from proctor.eval_protocols.cityarena.town.backend import TownSettings

    return parse(TownSettings, settings.town, "protocol.town")
